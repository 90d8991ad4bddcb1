"""Keeps a second Zoo out of a root that a running one uses, where both would take the same work.

A claim is a socket's name in the abstract namespace. It ends with its process, and unlike a lock on a file it writes
nothing into a mount point and keeps no disk from being unmounted.
"""

import errno
import hashlib
import os
import socket
from contextlib import closing

from bridges.host.paths import Roots
from zoolib.errors import UsageError


class Claim:
    def __init__(self, roots: Roots, name: str) -> None:
        self._name, self._path = name, getattr(roots, name)
        self._socket: socket.socket | None = None

    def take(self) -> None:
        """Claim the folder that is at the root's path now. Raises if another Zoo has it."""
        try:
            info = os.stat(self._path)
        except OSError:  # Its disk is away, which is reported elsewhere.
            return
        folder = os.fsencode(f"{info.st_dev} {info.st_ino} {os.path.realpath(self._path)}")
        address = f"\0zoo-root-{hashlib.sha256(folder).hexdigest()}".encode()
        if self._socket and self._socket.getsockname() == address:
            return
        self.close()
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._socket.bind(address)
        except OSError as error:
            self.close()
            if error.errno != errno.EADDRINUSE:
                raise
            raise UsageError(
                f"another running Zoo uses {self._path}, and both would run the same requests. "
                f"Stop that one, or give this one a paths.{self._name} of its own"
            ) from None

    def close(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None


def require_free(roots: Roots) -> None:
    """Raise if a running Zoo has claimed one of the roots that hold queued work."""
    for name in ("private", "shared_rw"):
        with closing(Claim(roots, name)) as claim:
            claim.take()
