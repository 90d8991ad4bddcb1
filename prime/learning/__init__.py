"""What the fleet learns and remembers: the bank of lessons, each soul's memories, and the skills."""
