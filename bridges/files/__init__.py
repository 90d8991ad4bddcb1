"""Files, by folder. A path starts with a granted folder's name and never leaves it."""
