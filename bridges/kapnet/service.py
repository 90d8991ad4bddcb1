"""Starts kapnetd on first use, and brokers the calls of souls and of the operator."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Unpack

from bridges.authority.gate import Gate
from bridges.host.alerts import Alerts
from bridges.host.api import Config, Keys, Roster
from bridges.host.events import Events
from bridges.host.messages import Json
from bridges.host.paths import Roots
from bridges.host.service import Service
from bridges.host.status import KapnetStatus, Report
from bridges.kapnet.api import BraidStatus, BraidSummary, KapnetApi, QueryResult, QueryTerms, Submitted, TiedKnot, Txxm
from bridges.kapnet.capability import BraidAccess
from bridges.kapnet.client import KapnetClient
from bridges.kapnet.protocol import StatusAnswer
from bridges.kapnet.settings import KapnetSettings
from bridges.run import Run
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
class KapnetService(Service, KapnetApi, BraidAccess):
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
        self.client = KapnetClient(self._locate)
        self.agreement: dict[str, bool] = {}  # By peer.
        self._process: Daemon | None = None
        self._starting = asyncio.Lock()
        self._started = asyncio.Event()

    async def serve(self) -> None:
        """Keep kapnetd running once it has been used, since scripts may use its socket too."""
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
            return {"kapnet": self._daemon_status()}
        return {}

    async def submit(self, author: str, type: str, data: object) -> Submitted:
        return await self.client.submit(self._key(author), type, data, self.clock.now())

    async def query(self, **terms: Unpack[QueryTerms]) -> QueryResult:
        latest = await self.client.query(**terms)
        for txxm in latest:
            txxm["author"] = nip19.npub(txxm["author"])
        status = await self.client.status()
        return {**_summary(status), "tips": status.tips[:16], "latest": latest}

    async def tie_knot(self, author: str) -> TiedKnot:
        return await self.client.tie_knot(self._key(author), self.settings().work_bits)

    async def kapnet(self, run: Run, untrusted_body: Json) -> object:
        """Pass a call that a soul made on its bus socket to the gate."""
        method, arguments = untrusted_body.get("method"), untrusted_body.get("arguments")
        return await self.gate.call(run, "kapnet", str(method), arguments)

    async def kapnet_status(self) -> BraidStatus:
        status = await self.client.status()
        return {**_summary(status), "digest": status.digest, **self._daemon_status()}

    async def kapnet_submit(self, type: str, data: Json, parents: list[str] | None = None) -> Submitted:
        masked = self.mask.within(data)
        return await self.client.submit(self._key(OPERATOR), type, masked, self.clock.now(), parents)

    async def kapnet_query(self, type: str | None = None, limit: int = 20) -> list[Txxm]:
        return (await self.query(type=type, limit=limit))["latest"]

    async def kapnet_knot(self) -> TiedKnot:
        return await self.tie_knot(OPERATOR)

    async def _watch(self, process: Daemon) -> None:
        """Kill a kapnetd that has stopped answering, and return once it is gone."""

        async def socket() -> Path:
            return self.roots.kapnet / SOCKET

        probe = KapnetClient(socket)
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

    def _daemon_status(self) -> KapnetStatus:
        return {"socket": str(self._socket()), "pid": self._pid(), "peers": dict(self.agreement)}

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


def _summary(status: StatusAnswer) -> BraidSummary:
    knot = status.knot.as_json() if status.knot else None
    return {"txxms": status.txxms, "orphans": status.orphans, "tips": status.tips, "knot": knot}
