"""Starts kapnetd on first use, and brokers the calls of souls and of the operator."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bridges.declare import Run
from bus.kapnet.adapter import Adapter, is_live
from bus.signal import OPERATOR
from identities import nip19
from identities.errors import ZooError
from identities.folder import Folder
from identities.keys import Key
from identities.keystore import OPERATIONAL
from identities.waits import nth
from prime import losses
from prime.part import Part, bus_operation, control
from prime.settings.sections.kapnet import KapnetSettings
from prime.supervision.rpc import Process
from prime.tasks import first

if TYPE_CHECKING:
    from prime.zoo import Zoo

PROGRAM, SOCKET = "kapnetd", "kapnet.sock"
START_SECONDS = 60
RESTART_SECONDS = (0, 1, 5, 30, 60)


class Kapnet(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self.daemon = Adapter(self._locate)
        self.agreement: dict[str, bool] = {}  # By peer.
        self._process: Process | None = None
        self._starting = asyncio.Lock()
        self._started = asyncio.Event()

    @property
    def settings(self) -> KapnetSettings:
        return self.zoo.settings.section(KapnetSettings)

    def supplies(self) -> Mapping[str, object]:
        return {"braid": self}

    async def serve(self) -> None:
        """Once it has been used, kapnetd is kept running, since scripts may use its socket too."""
        failures = 0
        while await self._started.wait():
            assert self._process
            began = self.zoo.clock.steady()
            await first(self._process.ended.wait(), self._watch(self._process))
            failures = failures + 1 if self.zoo.clock.steady() - began < START_SECONDS else 0
            self._started.clear()
            rest = nth(RESTART_SECONDS, failures)
            await first(asyncio.sleep(rest), self._started.wait())  # A call starts it sooner.
            try:
                await self._locate()
            except ZooError as error:
                self.zoo.alerts.hold("kapnetd", f"kapnetd has ended: {error}")

    def describe(self, status: dict[str, Any]) -> None:
        if self._process or self.settings.socket:
            status["kapnet"] = {"socket": str(self._socket()), "pid": self._pid(), "peers": dict(self.agreement)}

    async def submit(self, author: str, type: str, data: object) -> dict[str, Any]:
        return dict(await self.daemon.submit(self._key(author), type, data, self.zoo.clock.now()))

    async def query(self, **terms: object) -> dict[str, Any]:
        latest = [txxm | {"author": nip19.npub(txxm["author"])} for txxm in await self.daemon.query(**terms)]
        status = await self.daemon.status()
        return status.model_dump(exclude={"digest"}) | {"tips": status.tips[:16], "latest": latest}

    async def tie_knot(self, author: str) -> dict[str, Any]:
        return await self.daemon.tie_knot(self._key(author), self.settings.work_bits)

    @bus_operation
    async def kapnet(self, run: Run, untrusted_body: dict[str, Any]) -> Any:
        method, arguments = untrusted_body.get("method"), untrusted_body.get("arguments")
        return await self.zoo.gate.call(run, "kapnet", str(method), arguments)

    @control
    async def kapnet_status(self) -> dict[str, Any]:
        status = (await self.daemon.status()).model_dump()
        return status | {"socket": str(self._socket()), "pid": self._pid(), "peers": self.agreement}

    @control
    async def kapnet_submit(self, type: str, data: dict[str, Any], parents: list[str] | None = None) -> Any:
        masked = self.zoo.mask.within(data)
        return await self.daemon.submit(self._key(OPERATOR), type, masked, self.zoo.clock.now(), parents)

    @control
    async def kapnet_query(self, type: str | None = None, limit: int = 20) -> Any:
        return (await self.query(type=type, limit=limit))["latest"]

    @control
    async def kapnet_knot(self) -> dict[str, Any]:
        return await self.tie_knot(OPERATOR)

    async def _watch(self, process: Process) -> None:
        """Returns once a kapnetd that has stood still is gone."""

        async def socket() -> Path:
            return self.zoo.roots.kapnet / SOCKET

        clock, probe = self.zoo.clock, Adapter(socket)
        heard = clock.steady()
        while clock.steady() - heard < (patience := self.zoo.settings.oversight.watchdog_seconds):
            await asyncio.sleep(patience / 4)
            with suppress(TimeoutError, ZooError):
                await asyncio.wait_for(probe.status(), patience / 4)
                heard = clock.steady()
        process.kill()
        text = f"kapnetd gave no answer for {patience:g} s. It was killed, and is being restarted."
        self.zoo.alerts.hold("hung:kapnetd", text, seconds=600)
        await process.ended.wait()

    def _key(self, author: str) -> Key:
        return self.zoo.key_of(OPERATIONAL if author == OPERATOR else author)

    def _socket(self) -> Path:
        return Path(self.settings.socket).expanduser() if self.settings.socket else self.zoo.roots.kapnet / SOCKET

    def _pid(self) -> int | None:
        return self._process.pid if self._process and not self._process.ended.is_set() else None

    async def _locate(self) -> Path:
        if not self.settings.socket:
            async with self._starting:
                if self._pid() is None:
                    self._process = await self._start(self._socket())
                    self.zoo.alerts.clear("kapnetd")
                    self.zoo.events.changed.publish(None)
                self._started.set()
        return self._socket()

    async def _start(self, socket: Path) -> Process:
        supervisord = self.zoo.supervisord
        left_by_last_prime = (await supervisord.running()).get(PROGRAM)
        if is_live(socket):
            if left_by_last_prime:
                return Process(left_by_last_prime)
            raise ZooError(f"another daemon is live on {socket} and is left alone; to use it, set kapnet.socket to it")
        losses.require_whole(self.zoo.roots)
        places = {"socket": str(socket), "database": str(self.zoo.roots.private / losses.BRAID)}
        Folder(self.zoo.home.run, 0o600).write(f"{PROGRAM}.json", json.dumps(places).encode(), sync=False)
        supervisord.declare({PROGRAM: f"bus.kapnet.daemon {PROGRAM}.json"})
        process, give_up = await supervisord.start(PROGRAM), self.zoo.clock.steady() + START_SECONDS
        while not is_live(socket):
            if process.ended.is_set() or self.zoo.clock.steady() > give_up:
                process.kill()
                raise ZooError(f"kapnetd cannot be started; see {self.zoo.roots.logs / PROGRAM}.log")
            await asyncio.sleep(0.02)
        losses.remember(self.zoo.roots)
        return process
