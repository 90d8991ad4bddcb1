"""The whole Zoo's status, history, upkeep and settings."""
