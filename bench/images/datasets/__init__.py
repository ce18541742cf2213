"""Sources of image data, one file each."""
