"""Cartographer, the mapmaker."""
