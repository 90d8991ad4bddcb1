"""Prime's end of a sandbox that stays open. `spawner.py` is the other end."""

import asyncio
import itertools
import json
import os
import signal
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from bridges.host.sandboxes import Child, Sandbox
from prime.sandbox.activity import activity
from prime.sandbox.guard import Guard
from prime.sandbox.spawner import PACKET_BYTES
from zoolib.errors import ZooError

KILLED = 128 + signal.SIGKILL


@dataclass(eq=False)
class Opened(Sandbox):
    line: socket.socket
    guard: Guard
    environment: Mapping[str, str]

    def __post_init__(self) -> None:
        self._ids = itertools.count(1)
        self._running: dict[int, asyncio.Future[int]] = {}
        self.ended = asyncio.get_running_loop().create_future()

    def spawn(
        self, command: Sequence[str], descriptors: Mapping[int, int], environment: Mapping[str, str] | None = None
    ) -> Child:
        id = next(self._ids)
        with open(os.memfd_create("program"), "w+") as file:
            json.dump([list(command), environment and dict(environment), list(descriptors)], file)
            file.seek(0)
            try:
                socket.send_fds(self.line, [json.dumps({"id": id}).encode()], [file.fileno(), *descriptors.values()])
            except OSError as error:
                raise ZooError(f"the sandbox takes no program: {error.strerror}") from None
        self._running[id] = status = asyncio.get_running_loop().create_future()
        return Child(status, partial(self._signal, id))

    def news(self) -> list[str]:
        proxy = self.guard.program.proxy
        return [*self.guard.news(), *(proxy.news() if proxy else ())]

    def activity(self) -> object:
        return activity(self.guard.keeper.pid) if self.guard.keeper.returncode is None else None

    def end(self, why: str) -> None:
        self.guard.end(why)

    async def follow(self) -> None:
        """Take note of each program's end, until the sandbox ends."""
        with suppress(OSError):
            while packet := await asyncio.get_running_loop().sock_recv(self.line, PACKET_BYTES):
                report = json.loads(packet)
                _settle(self._running.pop(report["id"]), report["status"])
        self.close()

    def close(self) -> None:
        while self._running:
            _settle(self._running.popitem()[1], KILLED)
        if not self.ended.done():
            self.ended.set_result(None)

    def _signal(self, id: int, number: int) -> None:
        with suppress(OSError):  # The sandbox has ended, and the program with it.
            self.line.send(json.dumps({"id": id, "signal": number}).encode())


def _settle(status: asyncio.Future[int], value: int) -> None:
    if not status.done():
        status.set_result(value)
