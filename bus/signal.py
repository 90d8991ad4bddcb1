"""A signal, and its signed form: a Nostr event that any Nostr library can verify."""

import re
import secrets
from dataclasses import dataclass
from typing import Any

from bus.labels import NONE, Labels
from bus.signal_json import SignalJson
from identities.keys import Key
from identities.nostr.events import Event, sign_event, tag, verify_event
from zoolib.errors import ZooError, suggestion
from zoolib.text import check_plain, parse_json, to_json

TYPES = (
    "heartbeat",
    "task_complete",
    "alert",
    "request",
    "response",
    "publish",
    "store_update",
    "config_change",
)
EVENT_KIND = 7420
MAX_DATA_BYTES = 64 * 1024

BROADCAST = "broadcast"
OPERATOR, PRIME, LOCAL = "operator", "prime", "local"
NAME = re.compile(r"[a-z][a-z0-9_-]{0,31}")
ADDRESS = re.compile(rf"{NAME.pattern}(@{NAME.pattern})?")


@dataclass(frozen=True, slots=True)
class Signal:
    id: str
    type: str
    sender: str  # As claimed. Authority follows `principal`.
    to: str
    timestamp: int
    data: dict[str, Any]
    event: Event | None = None  # None for a dropped file.

    # Prime stamps these; no sender can.
    principal: str = LOCAL  # Who really handed it in.
    origin: str = ""  # Who began this chain of requests, and so whose grant bounds it.
    thread: str = ""
    hops: int = 0
    serves: str = ""  # The request for which it was sent. That one is not answered while this one waits or runs.
    answers: str = ""  # The request of which it is the one response.
    labels: Labels = NONE  # Those of the conversation that sent it.
    private: bool = False  # It follows from what a person said to a soul, and so stays out of the shared folder.
    urgent: bool = False  # The operator waits. So it waits out no outage, and a peer refuses what it cannot start.

    @property
    def text(self) -> str:
        text = self.data.get("text")
        return text if isinstance(text, str) else ""

    @property
    def is_talk(self) -> bool:
        """Whether it is a request in words, and not only for a duty."""
        return self.type == "request" and ("text" in self.data or self.data.get("duty") is not True)

    def as_json(self) -> SignalJson:
        """Give the form that signal files, `zoo signals --json` and duties have."""
        return {
            "signal": self.type,
            "from": self.sender,
            "to": self.to,
            "timestamp": self.timestamp,
            "data": self.data,
            "id": self.id,
            "thread": self.thread,
            "hops": self.hops,
            "private": self.private,
            "verified": self.event is not None,
            "event": self.event,
        }


def sign_signal(key: Key, type: str, sender: str, to: str, data: dict[str, Any], now: float) -> Signal:
    content = check_content(type, to, data)
    tags = [["t", type], ["from", sender], ["to", to], ["salt", secrets.token_hex(8)]]
    event = sign_event(key, EVENT_KIND, content, tags, int(now))
    return Signal(event["id"], type, sender, to, int(now), data, event)


def parse_signal(untrusted_event: object) -> Signal:
    """Check an event's signature and form. Whose key it should bear is for the caller to check."""
    event = verify_event(untrusted_event)
    type, sender, to = (tag(event, name) or "" for name in ("t", "from", "to"))
    if event["kind"] != EVENT_KIND or not NAME.fullmatch(sender) or len(to_json(event["tags"])) > 1024:
        raise ZooError(f"a signal is an event of kind {EVENT_KIND} with short t, from and to tags")
    _check_size(event["content"])
    data = parse_json(event["content"])
    check_content(type, to, data)
    return Signal(event["id"], type, sender, to, event["created_at"], data, event)


def check_content(type: str, to: str, data: object) -> str:
    """Refuse what no receiver could use, and return `data` as JSON."""
    if type not in TYPES:
        raise ZooError(f"{type[:40]!r} is no type of signal. {suggestion(type[:40], TYPES)}")
    if not ADDRESS.fullmatch(to):
        raise ZooError(f"{to[:40]!r} is no address; use a soul's name or {BROADCAST!r}")
    if not isinstance(data, dict):
        raise ZooError('a signal\'s data must be an object, such as {"text": "…"}')
    check_plain(data)
    content = to_json(data)
    _check_size(content)
    return content


def _check_size(content: str) -> None:
    if len(content.encode()) > MAX_DATA_BYTES:
        raise ZooError(f"a signal's data may have {MAX_DATA_BYTES:,} bytes; put the rest in a file and name it")
