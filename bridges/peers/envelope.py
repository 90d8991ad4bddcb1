"""Turns a signal into the body of a letter and back.

The body holds the sender's own event untouched, beside the stamps of the sender's Prime.
"""

from dataclasses import replace

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from bridges.peers.letters import Body
from bus.signal import LOCAL, Signal, check_content, parse_signal
from zoolib.errors import ZooError
from zoolib.text import parse_json, to_json
from zoolib.validation import first_fault

_ID = r"^[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}$"


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


class _Dropped(_Strict):
    id: str = Field(pattern=_ID)
    type: str
    to: str
    timestamp: int = Field(ge=0, lt=10**11)
    data: str


class _Envelope(_Strict):
    event: Body | None = None
    dropped: _Dropped | None = None  # A dropped file has no signature of its own.
    thread: str = Field(pattern=_ID)
    hops: int = Field(ge=0, le=1000)
    urgent: bool = False
    private: bool = False


def holder(peer: str) -> str:
    """Give the name under which a peer holds its grant, and is the principal of all that it sends."""
    return f"@{peer}"


def peer_of(address: str) -> str:
    """Give the peer that an address names. It is empty for an address in this Zoo."""
    return address.partition("@")[2]


def enclose(signal: Signal) -> Body:
    stamps = {"thread": signal.thread, "hops": signal.hops, "urgent": signal.urgent, "private": signal.private}
    if signal.event:
        return {"signal": stamps | {"event": signal.event}}
    plain = {name: getattr(signal, name) for name in ("id", "type", "to", "timestamp")}
    return {"signal": stamps | {"dropped": plain | {"data": to_json(signal.data)}}}


def open_envelope(peer: str, untrusted: object) -> Signal:
    """Give the signal as this side sees it: from `soul@peer`, to a name here, with only the peer's authority."""
    try:
        envelope = _Envelope.model_validate(untrusted)
    except ValidationError as error:
        raise ZooError(f"the envelope is malformed at {first_fault(error)}") from None
    signal = _unsigned(envelope.dropped) if envelope.dropped else parse_signal(envelope.event)
    if signal.timestamp >= 10**11:
        raise ZooError("the signal's date is thousands of years away")
    signal = replace(signal, sender=f"{signal.sender}@{peer}", to=signal.to.partition("@")[0])
    check_content(signal.type, signal.to, signal.data)
    stamps = envelope.model_dump(include={"thread", "hops", "urgent", "private"})
    return replace(signal, principal=holder(peer), origin=holder(peer), **stamps)


def _unsigned(dropped: _Dropped) -> Signal:
    return Signal(dropped.id, dropped.type, LOCAL, dropped.to, dropped.timestamp, parse_json(dropped.data))
