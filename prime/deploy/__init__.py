"""Installs the Zoo as a service. What to write is decided first, as data, and then written or undone."""
