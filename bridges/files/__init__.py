"""Lets a soul read and write files. A path starts with a granted folder's name and never leaves it."""
