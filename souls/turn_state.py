"""One turn, as the hooks see it."""

import time
from dataclasses import dataclass, field

from bridges.host.turn_report import TurnReport
from souls.messages import Message
from zoolib.errors import ZooError


@dataclass
class TurnState:
    """Holds a turn's notes, messages and report. A note is text that follows a user's message to the model.

    A lasting note is stored beside its message, under `notes`, and is sent again with it until a hook withdraws
    it. A passing note is sent with this turn alone, and so cannot pile up.
    """

    history: list[Message]
    operator_text: str = ""  # The prompt, if the operator wrote it.
    lasting: dict[str, str] = field(default_factory=dict)
    passing: list[str] = field(default_factory=list)
    report: TurnReport = field(default_factory=TurnReport)
    started: float = field(default_factory=time.monotonic)
    reply: str = ""
    added: list[Message] = field(default_factory=list)
    failure: ZooError | None = None

    def earlier_notes(self) -> dict[str, str]:
        return {key: text for message in self.history for key, text in message.get("notes", {}).items()}

    def withdraw(self, key: str) -> None:
        for message in self.history:
            message.get("notes", {}).pop(key, None)
