"""Runs commands and build recipes, each in a fresh sandbox."""
