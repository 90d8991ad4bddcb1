"""Herald, the ambassador."""
