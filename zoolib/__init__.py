"""Plumbing that knows nothing of the Zoo."""
