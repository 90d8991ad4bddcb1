"""Markdown as Obsidian and Foam write it: its `syntax`, a `page`, the `resolver` of links, its form for `readers`."""
