"""A sign of life on a terminal while a command waits. It never reaches a file or a pipe."""

import itertools
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

DELAY_SECONDS = 0.6  # Quick work shows nothing.
_ERASE = "\r\x1b[K"


class _Line:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.text: str | None = None
        self.is_drawn = False
        self.is_taken = False  # Other output has left the cursor in mid-line.

    def spin(self, done: threading.Event) -> None:
        start = time.monotonic()
        for frame in itertools.cycle("|/-\\"):
            if done.wait(0.12):
                return
            with self.lock:
                if (waited := time.monotonic() - start) > DELAY_SECONDS and not self.is_taken:
                    self._write(f"{_ERASE}{frame} {self.text}… {waited:.0f}s")

    def erase(self) -> None:
        if self.is_drawn:
            self._write(_ERASE)

    def _write(self, text: str) -> None:
        self.is_drawn = text != _ERASE
        sys.stderr.write(text)
        sys.stderr.flush()


_LINE = _Line()


def is_terminal(stream: object) -> bool:
    """Whether the stream is a terminal that understands escape codes."""
    return bool(getattr(stream, "isatty", bool)()) and os.environ.get("TERM") != "dumb"


@contextmanager
def progress(text: str) -> Iterator[None]:
    """Show `text` and the seconds while the block runs. Of nested blocks, the outermost speaks."""
    if _LINE.text is not None or not is_terminal(sys.stderr):
        yield
        return
    done, _LINE.text = threading.Event(), text
    spinner = threading.Thread(target=_LINE.spin, args=[done], daemon=True)
    spinner.start()
    try:
        yield
    finally:
        done.set()
        spinner.join()
        _LINE.erase()
        _LINE.text = None


@contextmanager
def making_way(text: str) -> Iterator[None]:
    """Erase the progress line, if it is shown, while the block prints `text`."""
    with _LINE.lock:
        _LINE.erase()
        yield
        _LINE.is_taken = not text.endswith("\n") if text else _LINE.is_taken
