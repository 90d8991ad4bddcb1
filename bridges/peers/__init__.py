"""Links to other Zoos."""
