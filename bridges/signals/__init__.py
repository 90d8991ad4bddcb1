"""Lets a soul signal other souls."""
