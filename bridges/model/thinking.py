"""Tells the reasoning that a model writes between think tags from its answer, which may speak of those tags."""

import re

MAX_THOUGHTS = 32  # In a row, each between its own tags.
_TAGS = ("think", "thinking", "thought", "reasoning")
_OPENING = re.compile(rf"\s*<({'|'.join(_TAGS)})>")
_CLOSING = re.compile(rf"</(?:{'|'.join(_TAGS)})>")
# A chat template may open the tag itself. The closing one then starts a line, or ends a word or a sentence.
_UNOPENED = re.compile(r"(?:^[ \t]*|(?<=[\w.!?。])|(?<=[.!?] ))</think>", re.MULTILINE)


def split(text: str) -> tuple[str, str]:
    """Split a reply into reasoning and answer. A tag that is opened and never closed leaves no answer."""
    if opening := _OPENING.match(text):
        thoughts = []
        while opening:
            thought, _, text = text[opening.end() :].partition(f"</{opening[1]}>")
            thoughts.append(thought.strip())
            opening = _OPENING.match(text) if len(thoughts) < MAX_THOUGHTS else None
        return "\n".join(thoughts), text.lstrip()
    closing = _UNOPENED.search(text) if "</think>" in text else None
    if closing and not _is_quoted(before := text[: closing.start()]):
        return before.strip(), text[closing.end() :].lstrip()
    return "", text


def has_closing(text: str) -> bool:
    return bool(_CLOSING.search(text))


def is_opened(text: str) -> bool:
    return bool(_OPENING.match(text))


def may_open(text: str) -> bool:
    """Whether the start of a reply could still turn out to be an opening tag."""
    return any(f"<{tag}>".startswith(text.lstrip()) for tag in _TAGS)


def _is_quoted(before: str) -> bool:
    is_in_code = before.count("```") % 2 or before.rpartition("\n")[2].count("`") % 2
    return bool(is_in_code) or "<think>" in before
