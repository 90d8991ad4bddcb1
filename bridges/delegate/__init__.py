"""Lets a soul hand a task to a helper that holds part of its grants."""
