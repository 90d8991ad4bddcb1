"""Installs skills, and lets souls read them."""
