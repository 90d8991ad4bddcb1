"""Holds the console: a page whose vat runs in the browser."""
