"""Turns signals into runs, and keeps what came of them."""
