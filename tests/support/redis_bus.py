"""A bus on Redis streams, as a baseline. It signs, verifies and copies signals with the Zoo's own code."""

import itertools
import json
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bus.files.mirror import write_copies
from bus.log import BATCH
from bus.signal import parse_signal, sign_signal
from identities.keys import Key
from tests.support.zoo import until
from zoolib.folder import Folder


@contextmanager
def redis_server(*streams):
    """Gives its folder. It syncs each write before it replies."""
    with tempfile.TemporaryDirectory() as folder:
        options = f"--port 0 --unixsocket {folder}/redis.sock --dir {folder} --appendonly yes --appendfsync always"
        with subprocess.Popen(["redis-server", *options.split(), "--save", ""], stdout=subprocess.DEVNULL) as server:
            try:
                until(Path(folder, "redis.sock").exists)
                for stream in streams:
                    Member(folder, stream).call("XGROUP", "CREATE", stream, "g", "$", "MKSTREAM")
                yield folder
            finally:
                server.kill()


class Member:
    def __init__(self, folder, name):
        self.name, self.key, self.shared, self.numbers = name, Key.generate(), Folder(Path(folder)), itertools.count()
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(f"{folder}/redis.sock")
        self.replies = self.socket.makefile("rb")

    def send(self, to, **data):
        signal = sign_signal(self.key, "alert", self.name, to, data, time.time())
        self.call("XADD", to, "*", "event", json.dumps(signal.event))

    def receive(self):
        """Take a batch, and give its length."""
        read = ("XREADGROUP", "GROUP", "g", self.name, "COUNT", BATCH, "BLOCK", 0, "STREAMS", self.name, ">")
        ((_, entries),) = self.call(*read)
        signals = [parse_signal(json.loads(event)) for _, (_, event) in entries]
        write_copies(self.shared, {next(self.numbers): replace(each, principal=each.sender) for each in signals})
        self.call("XACK", self.name, "g", *(id for id, _ in entries))
        return len(entries)

    def call(self, *words):
        parts = [word if isinstance(word, bytes) else str(word).encode() for word in words]
        self.socket.sendall(b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%s\r\n" % (len(p), p) for p in parts))
        return self._reply()

    def _reply(self):
        line = self.replies.readline()
        assert line[:1] != b"-", line
        if line[:1] == b"*":
            return [self._reply() for _ in range(int(line[1:]))]
        return self.replies.read(int(line[1:]) + 2)[:-2] if line[:1] == b"$" else line
