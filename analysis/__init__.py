"""Analyses of poisons and victims, one file each."""
