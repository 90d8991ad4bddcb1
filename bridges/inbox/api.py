"""The inbox's messages as `zoo inbox --json` gives them, and its control methods."""

from typing import Literal, Protocol, TypedDict

from bridges.host.control import ControlApi

MessageKind = Literal["message", "question", "result", "failure"]


class CarriedFile(TypedDict):
    id: int
    name: str
    size: int
    kept: bool  # Newer files push the content of older ones out.


class Message(TypedDict):
    id: int
    at: float
    kind: MessageKind
    soul: str  # Who really sent it. `local` is a dropped file.
    origin: str  # The guest, peer or dropped file on whose request it was sent, if any.
    task: str
    job: str  # The title of the job whose result or failure it is.
    text: str
    choices: list[str]  # Of a question.
    files: list[CarriedFile]
    read: bool
    open: bool  # It is a question that waits for an answer.
    copied_to: str  # The chat platform, or "nostr", whose outbox took a copy.


class InboxApi(ControlApi, Protocol):
    async def mark_read(self, ids: list[int]) -> None:
        """Note that the operator has seen these messages."""
