"""Forger, the builder."""
