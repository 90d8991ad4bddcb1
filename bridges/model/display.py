"""Shows a reply as it grows, without its reasoning and with secrets masked."""

import asyncio
import io
import math
from collections.abc import Callable

from bridges.model import thinking
from identities.secrets import Mask

QUIET_SECONDS = 1.0
RESTART = "\n\n"
_EDGE_CHARS = 32  # Longer than any tag.


class Display:
    """Passes on the text of a reply once it is known to be no reasoning.

    Reasoning whose tag the chat template opened looks like an answer until the tag closes. So text is held back for
    `hold_seconds`, or until the model pauses, and for good if `hold_seconds` is infinite.
    """

    def __init__(self, show: Callable[[str], None], mask: Mask) -> None:
        self._show, self._mask = show, mask
        self._has_shown = False
        self._timer: asyncio.TimerHandle | None = None
        self.begin(0)

    def begin(self, hold_seconds: float) -> None:
        """Start a try. What an earlier one showed cannot be taken back, so a blank line sets this one apart."""
        self.stop()
        self._hold_seconds, self._held_until = hold_seconds, 0.0
        self._text, self._head, self._tail = io.StringIO(), "", ""  # Most pieces need a look at the edges only.
        self._pieces: list[str] = []
        self._is_flowing, self._stream = False, self._mask.stream()
        self._gap = RESTART if self._has_shown else ""

    def add(self, piece: str) -> None:
        if self._is_flowing:
            self._emit(self._stream.feed(piece))
            return
        self._text.write(piece)
        self._pieces.append(piece)
        self._head, self._tail = (self._head + piece).lstrip()[:_EDGE_CHARS], self._tail[-_EDGE_CHARS:] + piece
        reasoning, answer = thinking.split(self._text.getvalue()) if thinking.has_closing(self._tail) else ("", "")
        if (reasoning or thinking.is_opened(self._head)) and not thinking.may_open(answer):
            self._flow(answer)
        elif not (thinking.is_opened(self._head) or thinking.may_open(self._head)):
            self._hold()
        else:
            self.stop()

    def finish(self) -> None:
        if not self._is_flowing:
            self._release()
        self._emit(self._stream.flush())

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _hold(self) -> None:
        self.stop()
        loop = asyncio.get_running_loop()
        self._held_until = self._held_until or loop.time() + self._hold_seconds
        if loop.time() >= self._held_until:
            self._release()
        elif self._held_until < math.inf:
            self._timer = loop.call_at(min(self._held_until, loop.time() + QUIET_SECONDS), self._release)

    def _release(self) -> None:
        self._flow(thinking.split(self._text.getvalue())[1])

    def _flow(self, answer: str) -> None:
        self.stop()
        self._is_flowing = True
        pieces = self._pieces if answer == self._text.getvalue() else [answer]
        for piece in pieces:
            self._emit(self._stream.feed(piece))

    def _emit(self, text: str) -> None:
        if text:
            self._show(self._gap + text)
            self._has_shown, self._gap = True, ""
