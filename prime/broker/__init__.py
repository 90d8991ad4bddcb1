"""Routes signals between souls, the operator and the shared folder."""
