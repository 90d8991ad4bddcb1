"""The skills that a soul may read."""
