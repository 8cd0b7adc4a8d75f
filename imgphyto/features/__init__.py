"""An image and its mask turned into named numbers, one family a file."""
