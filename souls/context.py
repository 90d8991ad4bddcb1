"""What of a conversation the model gets to see. It calls no model, so it costs nothing and replays exactly."""

from typing import Any

from identities.text import one_line, to_json
from souls.untrusted import quote

Message = dict[str, Any]
CHARS_PER_TOKEN = 4
EXCERPT_CHARS = 240
MAX_FACTS_CHARS = 3000
_CUT = " [cut, to save room]"


def size(messages: list[Message]) -> int:
    """In tokens, roughly."""
    return (
        sum(len(str(m.get("content") or "")) + len(str(m.get("tool_calls", ""))) for m in messages) // CHARS_PER_TOKEN
    )


def shorten_results(messages: list[Message], tokens: int) -> list[Message]:
    """Cut tool results short, oldest first, until the whole fits. Those that the model has not yet read stay."""
    shortened, excess = list(messages), (size(messages) - tokens) * CHARS_PER_TOKEN
    read = max((index for index, message in enumerate(messages) if message["role"] == "assistant"), default=0)
    for index, message in enumerate(messages[:read]):
        if excess > 0 and message["role"] == "tool" and len(message["content"]) > EXCERPT_CHARS + len(_CUT):
            shortened[index] = message | {"content": message["content"][:EXCERPT_CHARS] + _CUT}
            excess -= len(message["content"]) - EXCERPT_CHARS - len(_CUT)
    return shortened


def compact(history: list[Message], tokens: int) -> list[Message]:
    """Fold the oldest turns into a digest, which inherits their notes. It leaves room, so that this is seldom."""
    if size(history) <= tokens:
        return history
    history = shorten_results(history, tokens // 2)
    starts = [index for index, message in enumerate(history) if message["role"] == "user"]
    cut = next((start for start in starts if size(history[start:]) <= tokens // 2), len(history))
    return [*_digest(history[:cut], tokens // 4), *history[cut:]] if cut else history


def observed(facts: list[dict[str, Any]]) -> str:
    """The note that shows the facts which a soul observes. They come newest first."""
    lines, room = [], MAX_FACTS_CHARS
    for fact in facts:
        if len(line := to_json(fact)) <= room:
            lines.append(line)
            room -= len(line)
    return "Facts that you observe, newest first:\n" + quote("the dataspace", "\n".join(lines)) if lines else ""


def _digest(old: list[Message], tokens: int) -> list[Message]:
    first, *rest = [line for message in old for line in message.get("digest", _excerpt(message))] or [""]
    while rest and len(first) + sum(map(len, rest)) > tokens * CHARS_PER_TOKEN:
        del rest[0]  # The first line stays: it is the task.
    text = "This conversation was compacted. Excerpts of its start:\n" + quote("excerpts", "\n".join([first, *rest]))
    notes = {key: note for message in old for key, note in message.get("notes", {}).items()}
    return [
        {"role": "user", "content": text, "digest": [first, *rest], "notes": notes},
        {"role": "assistant", "content": "Noted.", "digest": []},
    ]


def _excerpt(message: Message) -> list[str]:
    speaker = {"user": "Asked", "assistant": "You"}.get(message["role"])
    return [f"{speaker}: {one_line(str(message['content']), EXCERPT_CHARS)}"] if speaker and message["content"] else []
