"""One life of a soul's process: its sandbox, its start, its bridge, and its end."""

import asyncio
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path

from bridges.host import calling
from bridges.host.paths import Home, Roots
from bridges.ocapn.stream import Link
from bridges.ocapn.vat import Ref, Vat
from prime.sandbox import cgroups
from prime.sandbox.bounds import Bound, bounded
from prime.sandbox.spec import Bind, Spec, python_binds
from prime.supervision.launch import hermes_environment
from prime.supervision.rpc import Process, Supervisord
from zoolib import unix
from zoolib.aio import first
from zoolib.fairness import enter_lane
from zoolib.folder import Folder

NICE, CORES = 5, 1  # In a cgroup. Python runs one thread at a time, so an honest soul loses nothing.


def socket_folder(home: Home, name: str) -> Path:
    folder = home.run / "sockets" / name
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder


def soul_spec(home: Home, roots: Roots, name: str, hermes_home: Path, memory_mb: int, sandboxed: bool) -> Spec:
    sockets = str(socket_folder(home, name))
    if not sandboxed:
        return Spec([], hermes_environment(str(hermes_home), str(hermes_home)), sockets)
    # Hermes binds paths to its home when it is imported, so each soul's is mounted over the fork server's.
    mount_point = str(home.run / "hermes")
    return Spec(
        binds=[*python_binds(), Bind(str(hermes_home), mount_point), Bind(sockets, "/sockets")],
        hidden=[str(path) for path in (home.root, *astuple(roots))],
        environment=hermes_environment(mount_point, "/scratch"),
        directory="/sockets",
        scratch="/scratch",
        memory_mb=memory_mb,
    )


def _killed_for(bound: Bound) -> str:
    with suppress(OSError):
        if bound.cgroup and bound.count_kills():
            if cgroups.count(bound.cgroup, "memory.events", "oom"):
                return f"it needed more than the {bound.memory_mb:,} MiB of its setting memory_mb, so it was killed"
            return "the machine or the service ran out of memory, so it was killed"
    return ""


class SoulProcess:
    def __init__(self, home: Home, supervisord: Supervisord, name: str, cgroup: Path | None) -> None:
        """Prepare a process. It gets a cgroup of its own under `cgroup`, if there is one."""
        self._home, self._supervisord, self._name, self._cgroup = home, supervisord, name, cgroup
        self.killed_for = ""  # Why the kernel ended it, if it did.
        self._processes: list[Process] = []
        self.doomed = asyncio.Event()
        self.pid: int | None = None  # Of the process that runs Hermes, not of its keeper.

    async def live(self, spec: Spec, powerbox: Callable[[Vat], Ref], on_spawned: Callable[[], None]) -> None:
        """Start the process, and return once it is gone, whether it died, hung up or was doomed."""
        with bounded(self._cgroup, spec.memory_mb, spec.tasks, NICE, CORES) as bound:
            try:
                await self._live(replace(spec, cgroup=str(bound.cgroup or "")), powerbox, on_spawned)
            finally:
                self.killed_for = _killed_for(bound)

    async def _live(self, spec: Spec, powerbox: Callable[[Vat], Ref], on_spawned: Callable[[], None]) -> None:
        Folder(self._home.run, 0o600).write(f"launch/{self._name}.json", spec.to_json().encode(), sync=False)
        with unix.listen(socket_folder(self._home, self._name) / "bridge.sock") as listener:
            try:
                self._processes.append(keeper := await self._supervisord.start(self._name))
                on_spawned()
                await first(keeper.ended.wait(), self.doomed.wait(), self._attend(listener, powerbox))
            finally:
                for process in self._processes:
                    process.kill()
        for process in self._processes:
            await process.ended.wait()

    async def _attend(self, listener: socket.socket, powerbox: Callable[[Vat], Ref]) -> None:
        connection, _ = await asyncio.get_running_loop().sock_accept(listener)
        listener.close()
        self.pid = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        self._processes.append(Process(self.pid or 0))
        enter_lane(self._name)
        vat = Vat()
        await (await Link.over(connection, vat, {calling.POWERBOX: powerbox(vat)}.get)).serve()
