"""A helper's process: forked and confined like a soul's, but with an empty home, and good for one order."""

import asyncio
from typing import TYPE_CHECKING, Any

from bridges.declare import Run
from bridges.ocapn.vat import Ref, Vat
from bridges.powerbox import Powerbox
from bus.wire import Wire
from identities.errors import Denied, ZooError
from identities.keys import Key
from prime.attempt import Result
from prime.parts.models import Models
from prime.persona import make_hermes_home
from prime.supervision.config import SOUL_MODULE
from prime.supervision.process import SoulProcess, socket_folder, soul_spec
from prime.tasks import first

if TYPE_CHECKING:
    from prime.zoo import Zoo


class Helper:
    def __init__(self, zoo: "Zoo", program: str, run: Run, persona: str) -> None:
        self._zoo, self._program, self._run, self._persona = zoo, program, run, persona
        self._process = SoulProcess(zoo.home, zoo.supervisord, program)
        self._gate, self._history = zoo.gate, list[dict[str, Any]]()
        self._awake = asyncio.Event()
        self._stopped = ""
        run.abort = self.stop
        zoo.supervisord.declare({program: f"{SOUL_MODULE} {program}"})

    def stop(self, why: str) -> None:
        self._stopped = self._stopped or why
        self._process.doomed.set()

    async def perform(self, order: dict[str, Any]) -> Result:
        """Returns once the process is gone. End it with `stop`: cancelling could leave it half started."""
        zoo, result = self._zoo, None

        async def deliver(wire: Wire) -> None:
            nonlocal result
            await self._awake.wait()
            try:
                result = Result.parse(await wire.call("deliver", order))
            except ZooError as error:
                result = Result(error=str(error)[:1000])

        async def attend(wire: Wire) -> None:
            time_left = min(self._run.deadline - zoo.clock.steady(), 86400)
            await first(deliver(wire), wire.serve(), asyncio.sleep(time_left))
            self.stop("it passed its deadline")

        try:
            make_hermes_home(home := zoo.home.run / "helpers" / self._program)
            memory_mb = zoo.settings.souls[self._run.soul].memory_mb
            spec = soul_spec(zoo.home, zoo.roots, self._program, home, memory_mb, zoo.mode.sandboxed)
            wire = Wire.bind(socket_folder(zoo.home, self._program) / "bus.sock", {"heartbeat": self._on_beat})
            attending = asyncio.ensure_future(attend(wire))
            try:
                await self._process.live(spec, self._powerbox, lambda: None)
            finally:
                attending.cancel()
        except (ZooError, OSError) as error:
            self.stop(f"it cannot start: {error}")
        self.stop("it crashed")
        return result or Result(error=self._stopped)

    def _current_run(self) -> Run:
        if self._stopped:
            raise Denied("this helper's run is over")
        return self._run

    def _powerbox(self, vat: Vat) -> Ref:
        """None of a soul's services, which would act with the whole soul's authority."""

        async def key(_: object) -> str:
            return Key.generate().secret.hex()  # Nobody trusts it. Prime signs what a helper sends.

        async def conversation(_: object) -> dict[str, object]:
            briefing = await self._zoo.part(Models).briefing(self._run.soul)
            return {"persona": self._persona, "history": self._history, **briefing}

        services = {"key": key, "conversation": conversation}
        return Powerbox(vat, self._gate, self._run.holder, self._current_run, services).ref

    async def _on_beat(self, _: object) -> float:
        self._awake.set()
        return 3600
