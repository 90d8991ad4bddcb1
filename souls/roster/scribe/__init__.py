"""Scribe, the chronicler."""
