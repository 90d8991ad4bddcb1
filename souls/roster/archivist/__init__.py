"""Archivist, the librarian."""
