"""Prime's side of supervisord's XML-RPC interface, and a handle on a process that it has started."""

import asyncio
import os
import signal
import xmlrpc.client
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

from prime.supervision import config
from zoolib import unix

_ALREADY_STARTED, _ALREADY_ADDED = 60, 90


class Process:
    """A process that is held by a descriptor, so a recycled pid can never be mistaken for it."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.ended = asyncio.Event()
        try:
            self._descriptor = os.pidfd_open(pid)
        except OSError:
            self.ended.set()
        else:
            asyncio.get_running_loop().add_reader(self._descriptor, self._on_end)

    def kill(self) -> None:
        if not self.ended.is_set():
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._descriptor, signal.SIGKILL)

    def _on_end(self) -> None:
        asyncio.get_running_loop().remove_reader(self._descriptor)
        os.close(self._descriptor)
        self.ended.set()


class Supervisord:
    """Calls supervisord. While it does not answer, the calls wait, and `Upkeep` raises an alert."""

    def __init__(self, run: Path) -> None:
        self._run = run
        self._programs: dict[str, str] = {}
        self._known: set[str] = set()
        self._lock = asyncio.Lock()

    def declare(self, programs: Mapping[str, str]) -> None:
        """Name programs, each by its module and arguments. supervisord hears of them when one is started."""
        self._programs |= programs

    async def start(self, name: str) -> Process:
        """Start a fresh process, ending any that is left over. One that fails at once comes back ended."""
        await self._introduce(name)
        while True:
            try:
                await self.call("startProcess", name, False)
                return Process((await self.call("getProcessInfo", name))["pid"])
            except xmlrpc.client.Fault as fault:
                if fault.faultCode != _ALREADY_STARTED and "STOPPING" not in fault.faultString:
                    return Process(0)
            await self.kill(name)
            await asyncio.sleep(0.002)

    async def kill(self, name: str) -> None:
        with suppress(xmlrpc.client.Fault):
            await self.call("signalProcess", name, "KILL")

    async def running(self) -> dict[str, int]:
        return dict(await self.call("getRunning"))

    async def call(self, method: str, *arguments: str | bool) -> Any:
        body = xmlrpc.client.dumps(arguments, f"supervisor.{method}").encode()
        while True:
            try:
                return xmlrpc.client.loads((await self._post(body)).partition(b"\r\n\r\n")[2])[0][0]
            except (OSError, ExpatError):
                await asyncio.sleep(0.2)

    async def _post(self, body: bytes) -> bytes:
        reader, writer = await asyncio.open_connection(sock=unix.connect(self._run / config.SOCKET, timeout=0))
        try:
            writer.write(b"POST /RPC2 HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
            return await reader.read()
        finally:
            writer.close()

    async def _introduce(self, name: str) -> None:
        async with self._lock:
            if name not in self._known:
                programs = dict(self._programs)
                config.write_config(self._run, programs)
                await self.call("reloadConfig")
                for new in programs.keys() - self._known:
                    try:
                        await self.call("addProcessGroup", new)
                    except xmlrpc.client.Fault as fault:
                        if fault.faultCode != _ALREADY_ADDED:
                            raise
                self._known |= programs.keys()
