"""Runs a soul's commands and build recipes in sandboxes, and keeps its home for them."""
