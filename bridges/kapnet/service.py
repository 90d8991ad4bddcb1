"""Starts kapnetd on first use, and brokers the calls of souls and of the operator."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from bridges.authority.gate import Gate
from bridges.declare import Run
from bridges.host.alerts import Alerts
from bridges.host.api import Config, Keys, Roster
from bridges.host.events import Events
from bridges.host.paths import Roots
from bridges.host.service import Service
from bridges.host.status import Report
from bridges.kapnet.adapter import Adapter
from bridges.kapnet.api import KapnetApi
from bridges.kapnet.settings import KapnetSettings
from bus.signal import OPERATOR
from identities.keys import Key
from identities.keystore import OPERATIONAL
from identities.nostr import nip19
from identities.secrets import Mask
from zoolib.aio import first
from zoolib.backoff import nth
from zoolib.clock import Clock
from zoolib.errors import ZooError

SOCKET = "kapnet.sock"
START_SECONDS = 60
RESTART_SECONDS = (0, 1, 5, 30, 60)


class Daemon(Protocol):
    """The process of kapnetd."""

    pid: int
    ended: asyncio.Event

    def kill(self) -> None: ...


@dataclass(eq=False)
class KapnetService(Service, KapnetApi):
    settings: Config[KapnetSettings]
    roster: Config[Roster]
    roots: Roots
    clock: Clock
    events: Events
    alerts: Alerts
    mask: Mask
    keys: Keys
    gate: Gate
    start_daemon: Callable[[Path], Awaitable[Daemon]]

    def __post_init__(self) -> None:
        self.daemon = Adapter(self._locate)
        self.agreement: dict[str, bool] = {}  # By peer.
        self._process: Daemon | None = None
        self._starting = asyncio.Lock()
        self._started = asyncio.Event()

    async def serve(self) -> None:
        """Once it has been used, kapnetd is kept running, since scripts may use its socket too."""
        failures = 0
        while await self._started.wait():
            assert self._process
            began = self.clock.steady()
            await first(self._process.ended.wait(), self._watch(self._process))
            failures = failures + 1 if self.clock.steady() - began < START_SECONDS else 0
            self._started.clear()
            rest = nth(RESTART_SECONDS, failures)
            await first(asyncio.sleep(rest), self._started.wait())  # A call starts it sooner.
            try:
                await self._locate()
            except ZooError as error:
                self.alerts.hold("kapnetd", f"kapnetd has ended: {error}")

    def report(self) -> Report:
        if self._process or self.settings().socket:
            return {"kapnet": {"socket": str(self._socket()), "pid": self._pid(), "peers": dict(self.agreement)}}
        return {}

    async def submit(self, author: str, type: str, data: object) -> dict[str, Any]:
        return dict(await self.daemon.submit(self._key(author), type, data, self.clock.now()))

    async def query(self, **terms: object) -> dict[str, Any]:
        latest = [txxm | {"author": nip19.npub(txxm["author"])} for txxm in await self.daemon.query(**terms)]
        status = await self.daemon.status()
        return status.model_dump(exclude={"digest"}) | {"tips": status.tips[:16], "latest": latest}

    async def tie_knot(self, author: str) -> dict[str, Any]:
        return await self.daemon.tie_knot(self._key(author), self.settings().work_bits)

    async def kapnet(self, run: Run, untrusted_body: dict[str, Any]) -> Any:
        method, arguments = untrusted_body.get("method"), untrusted_body.get("arguments")
        return await self.gate.call(run, "kapnet", str(method), arguments)

    async def kapnet_status(self) -> dict[str, Any]:
        status = (await self.daemon.status()).model_dump()
        return status | {"socket": str(self._socket()), "pid": self._pid(), "peers": self.agreement}

    async def kapnet_submit(self, type: str, data: dict[str, Any], parents: list[str] | None = None) -> Any:
        masked = self.mask.within(data)
        return await self.daemon.submit(self._key(OPERATOR), type, masked, self.clock.now(), parents)

    async def kapnet_query(self, type: str | None = None, limit: int = 20) -> Any:
        return (await self.query(type=type, limit=limit))["latest"]

    async def kapnet_knot(self) -> dict[str, Any]:
        return await self.tie_knot(OPERATOR)

    async def _watch(self, process: Daemon) -> None:
        """Returns once a kapnetd that has stood still is gone."""

        async def socket() -> Path:
            return self.roots.kapnet / SOCKET

        probe = Adapter(socket)
        heard = self.clock.steady()
        while self.clock.steady() - heard < (patience := self.roster().oversight.watchdog_seconds):
            await asyncio.sleep(patience / 4)
            with suppress(TimeoutError, ZooError):
                await asyncio.wait_for(probe.status(), patience / 4)
                heard = self.clock.steady()
        process.kill()
        text = f"kapnetd gave no answer for {patience:g} s. It was killed, and is being restarted."
        self.alerts.hold("hung:kapnetd", text, seconds=600)
        await process.ended.wait()

    def _key(self, author: str) -> Key:
        return self.keys.of(OPERATIONAL if author == OPERATOR else author)

    def _socket(self) -> Path:
        return Path(self.settings().socket).expanduser() if self.settings().socket else self.roots.kapnet / SOCKET

    def _pid(self) -> int | None:
        return self._process.pid if self._process and not self._process.ended.is_set() else None

    async def _locate(self) -> Path:
        if not self.settings().socket:
            async with self._starting:
                if self._pid() is None:
                    self._process = await self.start_daemon(self._socket())
                    self.alerts.clear("kapnetd")
                    self.events.changed.publish(None)
                self._started.set()
        return self._socket()
