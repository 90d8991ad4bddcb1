"""Runs `zoo` on a real pseudo-terminal, and reads the screen as a terminal would show it."""

import os
import pty
import select
import subprocess
import termios
from contextlib import suppress

import psutil
import pyte

from tests.support.zoo import until

COLUMNS, ROWS = 100, 24


class Screen:
    def __init__(self):
        self.raw = b""
        self._screen = pyte.HistoryScreen(COLUMNS, ROWS, history=10_000)
        self._stream = pyte.ByteStream(self._screen)

    def feed(self, output):
        self.raw += output
        self._stream.feed(output)

    @property
    def rows(self):
        return [*self._screen.history.top, *(self._screen.buffer[row] for row in range(ROWS))]

    @property
    def text(self):
        """All that the screen shows, after all that has scrolled off it."""
        return "\n".join("".join(row[at].data for at in range(COLUMNS)).rstrip() for row in self.rows).rstrip()

    @property
    def bold(self):
        return "".join(row[at].data for row in self.rows for at in range(COLUMNS) if row[at].bold)


class Terminal(Screen):
    def __init__(self, zoo, *words):
        super().__init__()
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (ROWS, COLUMNS))
        self._process = subprocess.Popen(
            ["setsid", "--ctty", *zoo.command, *words],  # So that Ctrl-C is a signal, and a password is read here.
            env=zoo.environment | {"TERM": "xterm", "LANG": "C.UTF-8"},
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        )
        os.close(theirs)
        self._read_to = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        os.close(self._ours)
        print(self.text)  # For the report of a failure.

    def shows(self, text):
        until(lambda: self._read() or text in self.text)

    def answer(self, prompt, keys="\n"):
        """Type, once this has been printed since the last answer."""
        until(lambda: self._read() or prompt.encode() in self.raw[self._read_to :])
        self._read_to = len(self.raw)
        if keys == "\x03":  # Python misses a signal that comes between its prompt and its read.
            until(lambda: psutil.Process(self._process.pid).status() != psutil.STATUS_RUNNING)
        os.write(self._ours, keys.encode())

    def status(self):
        until(lambda: self._read() or self._process.poll() is not None)
        self._read()
        return self._process.returncode

    def _read(self):
        with suppress(OSError):  # The command has closed its end.
            while select.select([self._ours], [], [], 0)[0]:
                self.feed(os.read(self._ours, 65536))
