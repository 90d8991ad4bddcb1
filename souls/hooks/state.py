"""One turn, as the hooks see it."""

import time
from dataclasses import dataclass, field
from typing import Any

from souls.context import Message
from souls.untrusted import defuse, quote
from zoolib.errors import ZooError

LESSON = "lesson:"


@dataclass
class TurnState:
    """A note is text that follows a user's message on its way to the model. The message itself is kept clean.

    A lasting note is stored beside its message, under `notes`, and is sent again with it until a hook withdraws
    it. A passing note is sent with this turn alone, and so cannot pile up.
    """

    known: dict[str, Any]  # Prime's briefing.
    history: list[Message]
    lasting: dict[str, str] = field(default_factory=dict)
    passing: list[str] = field(default_factory=list)
    report: dict[str, Any] = field(default_factory=dict)
    started: float = field(default_factory=time.monotonic)
    reply: str = ""
    added: list[Message] = field(default_factory=list)
    failure: ZooError | None = None

    def count(self, what: str, step: int = 1) -> None:
        self.report[what] = self.report.get(what, 0) + step

    def earlier_notes(self) -> dict[str, str]:
        return {key: text for message in self.history for key, text in message.get("notes", {}).items()}

    def withdraw(self, key: str) -> None:
        for message in self.history:
            message.get("notes", {}).pop(key, None)


def lesson_note(lesson: dict[str, Any]) -> str:
    """Only the operator's own lessons speak with the operator's voice."""
    heading = defuse(f"Lesson from {lesson['source']}:")
    text = defuse(lesson["text"]) if lesson["own"] else quote("another fleet", lesson["text"])
    return f"{heading} {text}"
