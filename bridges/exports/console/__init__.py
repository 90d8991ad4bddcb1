"""The vat that runs in a browser."""
