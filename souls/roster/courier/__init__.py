"""Courier, the messenger."""
