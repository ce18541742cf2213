"""Doing tasks: in this process, in local workers or on Slurm, all through `worker.perform`."""
