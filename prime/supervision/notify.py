"""Tells systemd that the Zoo is waiting, ready, alive or unable to start. Without NOTIFY_SOCKET it does nothing."""

import os
import socket
from contextlib import suppress
from pathlib import Path

from zoolib.text import one_line


class Notifier:
    def __init__(self) -> None:
        """Takes the variables out of the environment, since they are meant for this process alone."""
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        microseconds, meant_for = os.environ.pop("WATCHDOG_USEC", ""), os.environ.pop("WATCHDOG_PID", "")
        is_watched = microseconds.isdecimal() and int(microseconds) and meant_for in ("", str(os.getpid()))
        self.interval = int(microseconds) / 4e6 if is_watched else None
        self.is_service = bool(address)
        folder = os.environ.pop("RUNTIME_DIRECTORY", "").partition(":")[0]
        self.folder = Path(folder) if folder and address else None  # The unit has systemd keep it across restarts.

    def waiting(self, text: str) -> None:
        self._send(f"STATUS={one_line(text, 400)}\nEXTEND_TIMEOUT_USEC=180000000")

    def ready(self, text: str) -> None:
        self._send(f"READY=1\nSTATUS={one_line(text, 400)}")

    def failed(self, text: str) -> None:
        self._send(f"STATUS={one_line(text, 1000)}")

    def alive(self) -> None:
        self._send("WATCHDOG=1")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def _send(self, message: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)
