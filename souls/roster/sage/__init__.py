"""Sage, the advisor."""
