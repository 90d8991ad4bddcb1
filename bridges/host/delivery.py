"""What is said to the operator, and the channels that carry it to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from bridges.host.messages import RunSummary
from zoolib.errors import ZooError

INBOX, NOSTR = "inbox", "nostr"


@dataclass(frozen=True)
class ReplyTo:
    """Where the response to a request goes. It is stored with the request."""

    channel: str  # A chat platform, "nostr" or "inbox".
    receiver: str = ""  # Empty for everyone who is paired on the channel.
    details: Mapping[str, object] = field(default_factory=dict)  # What else the channel needs. Only it reads them.
    job: str = ""  # The title of the job that made the request. Its result goes to the inbox, and a copy to `channel`.


@dataclass(frozen=True)
class Attachment:
    """A file that a message carries. Its soul was allowed to read it, and it holds no secret."""

    name: str  # With no folder.
    content: bytes = field(repr=False)
    is_forwarded: bool = False  # The operator has only passed it on, so a stranger may have written it.
    has_known_links: bool = False  # No soul can have worded its links, so they count as the operator's.


@dataclass(frozen=True)
class OperatorMessage:
    """What a soul tells the operator unasked: a message, a question or a job's result."""

    soul: str
    heading: str  # One line of Prime's that names the sender. It opens every piece, so none can pass for Prime's own.
    text: str  # The soul's Markdown. It may be empty if there are files.
    files: Sequence[Attachment] = ()


class TaskCancelled(ZooError):
    """The reply to a request that was cancelled before any run could answer it."""


class ReplyChannel(Protocol):
    """A way to the operator. Each method only fills an outbox, in the transaction that commits what is said."""

    def reply(self, to: ReplyTo, result: RunSummary | ZooError, files: Sequence[Attachment] = ()) -> None:
        """Queue the reply to what the operator asked here."""

    def tell(self, to: ReplyTo, message: OperatorMessage) -> bool:
        """Queue a copy of a message of the inbox, and say whether anyone is there to get it."""


class ProgressChannel(Protocol):
    """Shows how the work on a request goes, where it was asked for. What it cannot show is lost."""

    def edits(self, to: ReplyTo) -> bool:
        """Whether a message there can be changed once it is sent."""

    async def show_typing(self, to: ReplyTo) -> None: ...

    async def show_steps(self, to: ReplyTo, text: str, shown: str | None) -> str | None:
        """Show plain text, in place of the message `shown` if there is one. Give the id by which to change it."""
