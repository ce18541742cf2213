"""Networks for images, one file a family."""
