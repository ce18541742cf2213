"""Methods that make a training set unlearnable, one file each."""
