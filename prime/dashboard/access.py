"""Where the dashboard listens, and the token that opens it. Both outlive Prime, so an open page finds the next one."""

import hmac
import os
import secrets
import signal
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bridges.host.paths import Home
from prime.home import locks
from zoolib.errors import ZooError
from zoolib.folder import Folder, Missing

HOST = "127.0.0.1"
VIEWER_LOCK = "viewer.lock"
_PORT_FILE, _TOKEN_FILE = "dashboard.port", "dashboard.token"
_TOKEN_BYTES = 32


@dataclass(frozen=True)
class Token:
    """The dashboard's token, which opens everything.

    A browser keeps only two halves derived from it, and needs both.

    A browser sends a cookie to every port of a host, so another local server may see `cookie`. `page_key` lies in the
    page's own storage, which is per port.
    """

    whole: str

    @classmethod
    def load(cls, private: Path, *, renew: bool = False) -> "Token":
        folder = Folder(private, 0o600)
        with suppress(Missing):
            kept = "" if renew else folder.read(_TOKEN_FILE, 4096).decode(errors="replace").strip()
            if len(kept) == 2 * _TOKEN_BYTES and kept.isascii() and kept.isalnum():
                return cls(kept)
        made = secrets.token_hex(_TOKEN_BYTES)
        folder.write(_TOKEN_FILE, f"{made}\n".encode())
        return cls(made)

    @property
    def cookie_name(self) -> str:
        """Give a name of this Zoo's own, since two on one host share a cookie jar."""
        return f"zoo-{self._derived('name')[:8]}"

    @property
    def cookie(self) -> str:
        return self._derived("cookie")

    @property
    def page_key(self) -> str:
        return self._derived("page")

    @property
    def metrics(self) -> str:
        """Derive the token that opens `/metrics` and nothing else."""
        return self._derived("metrics")

    def url(self, port: int) -> str:
        return f"http://{HOST}:{port}/?token={self.whole}"

    def _derived(self, purpose: str) -> str:
        return hmac.digest(self.whole.encode(), purpose.encode(), "sha256").hex()


def last_port(home: Home) -> int:
    """Give the port that the dashboard last had, or 0 if it was never opened."""
    with suppress(OSError, ValueError):
        return int((home.run / _PORT_FILE).read_text()) % 65536
    return 0


def listen(home: Home, port: int) -> socket.socket:
    """Listen on `port`. For 0, take the port of last time if that is free, and else any."""
    try:
        listener = socket.create_server((HOST, port or last_port(home)))
    except OSError as error:
        if port:
            why = os.strerror(error.errno or 0)
            raise ZooError(f"the dashboard cannot use port {port} ({why}); free it, or change dashboard.port") from None
        listener = socket.create_server((HOST, 0))
    listener.setblocking(False)
    Folder(home.run, 0o600).write(_PORT_FILE, b"%d\n" % listener.getsockname()[1], sync=False)
    return listener


def stop_viewer(home: Home) -> None:
    """End the process that shows a stopped Zoo, if there is one, and wait until its port is free."""
    if pid := locks.holder(home.run / VIEWER_LOCK):
        locks.end(pid, [signal.SIGKILL], 5)  # It writes nothing.
