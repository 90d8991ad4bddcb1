"""Markdown as Obsidian and Foam write it: `syntax` parses it, `page` reads a page, and `resolver` follows its links."""
