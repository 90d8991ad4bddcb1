"""A helper's process: forked and confined like a soul's, but with an empty home, and good for one order."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bridges.authority.gate import Gate
from bridges.authority.powerbox import Powerbox
from bridges.delegate.process import HelperProcess
from bridges.host.api import Config
from bridges.host.messages import HelperBriefing, Json
from bridges.host.operations import CONVERSATION, DELIVER, HEARTBEAT, KEY
from bridges.host.paths import Home, Roots
from bridges.host.result import Result
from bridges.model.service import Models
from bridges.ocapn.vat import Ref, Vat
from bridges.run import Run
from bus.wire import Wire
from identities.keys import Key
from prime.home.furnish import make_hermes_home
from prime.runs.orders import Orders
from prime.settings.schema import Settings
from prime.supervision.config import SOUL_MODULE
from prime.supervision.mode import Mode
from prime.supervision.process import SoulProcess, socket_folder, soul_spec
from prime.supervision.rpc import Supervisord
from zoolib.aio import first
from zoolib.clock import Clock
from zoolib.errors import Denied, ZooError
from zoolib.wall_time import spell_time


@dataclass(eq=False)
class Helper(HelperProcess):
    program: str
    run: Run
    persona: str
    history: Sequence[Json]
    gate: Gate
    settings: Config[Settings]
    home: Home
    roots: Roots
    mode: Mode
    clock: Clock
    supervisord: Supervisord
    models: Models
    orders: Orders
    cgroup: Path | None

    def __post_init__(self) -> None:
        self._process = SoulProcess(self.home, self.supervisord, self.program, self.cgroup)
        self._awake = asyncio.Event()
        self._stopped = ""
        self.run.abort = self.stop
        self.supervisord.declare({self.program: f"{SOUL_MODULE} {self.program}"})

    def stop(self, why: str) -> None:
        self._stopped = self._stopped or why
        self._process.doomed.set()

    async def perform(self, id: str, prompt: str) -> Result:
        order, result = self.orders.for_helper(self.run, id, prompt), None

        async def deliver(wire: Wire) -> None:
            nonlocal result
            await self._awake.wait()
            try:
                result = Result.parse(await DELIVER.call(wire, order))
            except ZooError as error:
                result = Result(error=str(error)[:1000])

        async def attend(wire: Wire) -> None:
            time_left = min(self.run.deadline - self.clock.steady(), 86400)
            await first(deliver(wire), wire.serve(), asyncio.sleep(time_left))
            self.stop("it passed its deadline")

        try:
            make_hermes_home(home := self.home.run / "helpers" / self.program)
            memory_mb = self.settings().souls[self.run.soul].memory_mb
            spec = soul_spec(self.home, self.roots, self.program, home, memory_mb, self.mode.sandboxed)
            wire = Wire.bind(socket_folder(self.home, self.program) / "bus.sock", HEARTBEAT.handler(self._on_beat))
            attending = asyncio.ensure_future(attend(wire))
            try:
                await self._process.live(spec, self._powerbox, lambda: None)
            finally:
                attending.cancel()
        except (ZooError, OSError) as error:
            self.stop(f"it cannot start: {error}")
        self.stop(self._process.killed_for or "it crashed")
        return result or Result(error=self._stopped)

    def _current_run(self) -> Run:
        if self._stopped:
            raise Denied("this helper's run is over")
        return self.run

    def _powerbox(self, vat: Vat) -> Ref:
        """Build the helper's powerbox, without a soul's services, which would act with the whole soul's authority."""

        async def key(_: object) -> str:
            return Key.generate().secret.hex()  # Nobody trusts it. Prime signs what a helper sends.

        async def conversation(_: object) -> HelperBriefing:
            briefing = await self.models.briefing(self.run.soul)
            times = {"0": spell_time(self.clock.now(), self.settings().zone)}
            return {"persona": self.persona, "history": list(self.history), "times": times, **briefing}

        services = KEY.handler(key) | CONVERSATION.handler(conversation)
        return Powerbox(vat, self.gate, self.run.holder, self._current_run, services).ref

    async def _on_beat(self, _: object) -> float:
        self._awake.set()
        return 3600
