"""Chooses the entries that a soul is shown in every conversation with its operator. No I/O."""

from collections.abc import Mapping

from bridges.memory.edits import entries_of, flat

MAX_KNOWN_CHARS = 3000  # Of each file. Hermes allows 1,375 and 2,200 by default.
# The memories in which Hermes' `memory` tool keeps its entries, with their headings in a prompt.
KNOWN = {"USER": "About your operator", "MEMORY": "Your own notes"}


def fitting(text: str) -> list[str]:
    """Give a memory's entries as far as they fit. The first ones stay, so a new entry never pushes an old one out."""
    shown, room = list[str](), MAX_KNOWN_CHARS
    for entry in map(flat, entries_of(text)):
        if len(entry) > room:
            return shown or [entry[:room] + "…"]
        shown.append(entry)
        room -= len(entry) + 1
    return shown


def known_text(texts: Mapping[str, str]) -> str:
    """Write what a soul is shown of its memories, given their texts by name."""
    sections = []
    for name, heading in KNOWN.items():
        if shown := fitting(text := texts.get(name, "")):
            left = len(entries_of(text)) - len(shown)
            sections.append("\n".join([f"{heading}:", *shown, *([f"[{left:,} more did not fit]"] if left else [])]))
    return "\n\n".join(sections)
