"""Keeps what a soul remembers between conversations."""
