"""Keeps the plan by which a soul works through a task."""
