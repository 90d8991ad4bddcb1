"""Lets the holder of an export talk with a soul."""
