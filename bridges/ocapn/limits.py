"""Limits what one peer may cost us. A peer that passes a limit is dropped, and nobody else notices."""

from dataclasses import dataclass


class ProtocolError(Exception):
    """The peer broke the protocol or passed a limit."""


@dataclass(frozen=True)
class Limits:
    message_bytes: int = 8 << 20
    tokens: int = 32_768  # Values and brackets in one message. Decoded, each is far larger than its few bytes.
    depth: int = 64
    digits: int = 1024
    table: int = 10_000  # Each of a session's imports, exports, questions, answers and gifts.
    pending_calls: int = 256
    held_bytes: int = 64 << 20  # Arguments of pending calls, and results that the peer has not released.
    unsent_bytes: int = 32 << 20
    sessions: int = 64  # Of one node.
    hello_seconds: float = 10
    strangers: int = 64  # Public connections that have shown nothing yet. They take no session's place.
    stranger_bytes: int = 16 << 10  # All that is read from a public connection until it shows that it holds something.
    stranger_seconds: float = 30


DEFAULT = Limits()
