"""Lets a soul call objects in other OCapN vats."""
