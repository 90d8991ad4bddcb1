"""Reads what a program writes, without letting it take Prime's memory or time."""

import asyncio
import codecs
import os
import re
import time
from collections.abc import Callable

from identities.secrets import Mask

SHOWN_CHARS = 20_000  # In one result.
KEPT_CHARS = 200_000  # Of the end, for `process log`.
REST_SECONDS = 0.002  # After each read, so that a flood is slowed down to 32 MB/s.
REST_FACTOR = 3  # So many times what a read cost, for each tap that rests: all together get a quarter of Prime.
_BLOCK = 1 << 16
_FULLEST_PIPE = 16  # Blocks.
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]{0,40}[ -/]?[@-~]|\r(?=\n)")


class Tap:
    """Hands all that comes from a descriptor to `take`, and closes the descriptor at its end."""

    _resting = 0  # Of all taps.

    def __init__(self, descriptor: int, take: Callable[[bytes], None]) -> None:
        self._descriptor, self.take, self._loop = descriptor, take, asyncio.get_running_loop()
        self.is_open = True
        os.set_blocking(descriptor, False)
        self._listen()

    def drain(self) -> None:
        """Take what has been written so far."""
        for _ in range(_FULLEST_PIPE):
            if not self._read():
                return

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._loop.remove_reader(self._descriptor)
            os.close(self._descriptor)

    def _listen(self) -> None:
        if self.is_open:
            self._loop.add_reader(self._descriptor, self._on_readable)

    def _on_readable(self) -> None:
        began = time.thread_time()
        if self._read() and self.is_open:
            self._loop.remove_reader(self._descriptor)
            Tap._resting += 1
            rest = (time.thread_time() - began) * REST_FACTOR * Tap._resting
            self._loop.call_later(max(REST_SECONDS, rest), self._wake)

    def _wake(self) -> None:
        Tap._resting -= 1
        self._listen()

    def _read(self) -> bool:
        try:
            block = os.read(self._descriptor, _BLOCK) if self.is_open else b""
        except BlockingIOError:
            return False
        except OSError:  # So a pseudo-terminal ends.
            block = b""
        if block:
            self.take(block)
        else:
            self.close()
        return bool(block)


class Output:
    """The start and the end of a program's output. It is masked as it comes, so that no cut splits a secret."""

    def __init__(self, mask: Mask) -> None:
        self._decoder, self._masking = codecs.getincrementaldecoder("utf-8")("replace"), mask.stream()
        self._start = self.end = ""
        self.size = 0

    def add(self, block: bytes) -> None:
        text = _TERMINAL_CODES.sub("", self._decoder.decode(block)).replace("\x00", "\ufffd")
        self._keep(self._masking.feed(text))

    def finish(self) -> None:
        self._keep(self._masking.feed(self._decoder.decode(b"", final=True)) + self._masking.flush())

    def since(self, position: int) -> str:
        """Give the text from a position on. Of a long one, the middle is left out."""
        wanted, half = self.size - position, SHOWN_CHARS // 2
        if wanted <= SHOWN_CHARS:
            return self.end[len(self.end) - wanted :]
        start = (self.end[-wanted:] if wanted <= len(self.end) else self._start[position:])[:half]
        return f"{start}\n[{wanted - len(start) - half:,} characters left out]\n{self.end[-half:]}"

    def _keep(self, text: str) -> None:
        self._start += text[: SHOWN_CHARS - len(self._start)]
        self.end = (self.end + text)[-KEPT_CHARS:]
        self.size += len(text)
