"""Signals as files in the shared folder."""
