"""Runs the servers that `npx` and `uvx` name: each is downloaded once, and then started without its launcher."""
