"""Cuts a stream of bytes into messages. No byte is scanned twice, however the stream is split."""

import re
from typing import Literal

from bridges.ocapn.limits import Limits, ProtocolError
from bridges.ocapn.syrup import FLOATS, WHITESPACE

# "bare" is Syrup values back to back, as Goblins writes them. "length" wraps each as a byte string, as Endo does.
Framing = Literal["bare", "length"]

_DIGITS = re.compile(rb"\d+")


class Framer:
    """Finds the ends of messages. With no framing given, the first byte received decides it."""

    def __init__(self, framing: Framing | None, limits: Limits) -> None:
        self._framing, self._limits = framing, limits
        self._buffer = bytearray()
        self._at = self._depth = self._tokens = 0  # How far the scan of a bare message has come.

    def frame(self, message: bytes) -> bytes:
        return b"%d:%s" % (len(message), message) if self._framing == "length" else message

    def feed(self, untrusted: bytes) -> None:
        self._buffer += untrusted

    def take(self) -> bytes | None:
        """Return the next message, once all of it is here."""
        if not self._buffer:
            return None
        if self._framing is None:
            self._framing = "length" if self._buffer[:1].isdigit() else "bare"
        span = self._find_prefixed() if self._framing == "length" else self._find_bare()
        if span is None:
            return None
        message = bytes(self._buffer[span[0] : span[1]])
        del self._buffer[: span[1]]
        return message

    def _find_prefixed(self) -> tuple[int, int] | None:
        prefix, colon, _ = self._buffer[:12].partition(b":")
        if not prefix.isdigit():
            raise ProtocolError("a message must start with its length")
        self._check_size(size := int(prefix) if colon or len(prefix) < 12 else 10**12)
        start = len(prefix) + 1
        return (start, start + size) if colon and len(self._buffer) >= start + size else None

    def _find_bare(self) -> tuple[int, int] | None:
        buffer = self._buffer
        while self._at < len(buffer):
            first = buffer[self._at]
            if self._depth == 0 and first != ord("<") and first not in WHITESPACE:
                raise ProtocolError("a message must be a record")
            if 48 <= first <= 57:
                if not self._skip_counted():
                    break
            else:
                self._at += 1 + (FLOATS[first].size if first in FLOATS else 0)
                self._depth += (first in b"[<{#") - (first in b"]>}$")
            self._tokens += 1
            if self._tokens > self._limits.tokens:
                raise ProtocolError(f"a message has more than {self._limits.tokens:,} values and brackets")
            if self._depth == 0 and first not in WHITESPACE:
                end, self._at, self._tokens = self._at, 0, 0
                self._check_size(end)
                return 0, end
        self._check_size(self._at)
        return None

    def _skip_counted(self) -> bool:
        """Step over a number and the bytes that it counts, which need not be here yet."""
        digits = _DIGITS.match(self._buffer, self._at, self._at + self._limits.digits + 1)
        if digits is None or (mark := digits.end()) - self._at > self._limits.digits:
            raise ProtocolError(f"a number has more than {self._limits.digits} digits")
        if mark == len(self._buffer):
            return False
        self._at = mark + 1 + (0 if self._buffer[mark] in b"+-" else int(digits[0]))
        return True

    def _check_size(self, size: int) -> None:
        if size > self._limits.message_bytes:
            raise ProtocolError(f"a message may have {self._limits.message_bytes:,} bytes")
