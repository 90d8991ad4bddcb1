"""Serves grants to other OCapN vats."""
