"""Sentry, the watchman."""
