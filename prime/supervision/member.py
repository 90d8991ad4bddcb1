"""One soul, as Prime sees it: its sockets, its process, and the run that it is on."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from bridges.declare import Run
from bridges.ocapn.vat import Ref, Vat
from bridges.powerbox import Powerbox
from bus.wire import Wire
from identities.errors import Denied, ZooError
from prime.persona import furnish
from prime.supervision.config import SOUL_MODULE
from prime.supervision.lifecycle import Effect, Event, Life, Phase, Policy, step
from prime.supervision.process import SoulProcess, socket_folder, soul_spec

if TYPE_CHECKING:
    from prime.zoo import Zoo

log = logging.getLogger(__name__)


class Occupation(Protocol):
    """The run in progress."""

    run: Run

    def is_over(self) -> bool: ...

    def cut(self, why: str, phase: Phase) -> None:
        """The process is going away, from this phase."""


class Member:
    def __init__(self, zoo: "Zoo", name: str, on_park: Callable[[str], None]) -> None:
        self.name = name
        self.life = Life()
        self.restarts = 0
        self.awake_until = 0.0
        self.occupation: Occupation | None = None
        self.public_key = ""  # The key that the living process was given.
        self.memory_mb = 0
        self._zoo, self._on_park = zoo, on_park
        self._process: SoulProcess | None = None
        self._hang = ""
        self.last_fault = ""  # Why its latest process ended, as far as Prime knows.
        self._beats = 0
        self._strayed = False
        operations = {name: partial(self._on_bus, f) for name, f in zoo.marked("bus").items()}
        self.wire = Wire.bind(socket_folder(zoo.home, name) / "bus.sock", operations | {"heartbeat": self._on_beat})
        zoo.tasks.create_task(self.wire.serve())
        zoo.supervisord.declare({name: f"{SOUL_MODULE} {name}"})

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    @property
    def has_process(self) -> bool:
        return self._process is not None

    def feed(self, event: Event) -> None:
        rules, before = self._zoo.settings.oversight, self.life.phase
        policy = Policy(rules.heartbeat_seconds, rules.max_restarts, rules.restart_window_seconds)
        self.life, effects = step(self.life, event, self._zoo.clock.steady(), policy)
        for effect in effects:
            self._carry_out(effect)
        if self.life.phase != before:
            is_routine = self.life.phase not in (Phase.HUNG, Phase.BACKOFF, Phase.FAILED)
            log.log(logging.DEBUG if is_routine else logging.WARNING, "%s: %s", self.name, self.life.phase.name.lower())
            self.restarts += self.life.phase is Phase.BACKOFF
            self._zoo.events.changed.publish(None)

    def hang(self, why: str) -> None:
        self._hang = why
        self.feed(Event.OVERDUE)

    async def ping(self, timeout: float) -> bool:
        try:
            return bool(await asyncio.wait_for(self.wire.call("ping"), timeout) == self.name)
        except (TimeoutError, ZooError):
            return False

    def _carry_out(self, effect: Effect) -> None:
        match effect:
            case Effect.SPAWN:
                self._process = SoulProcess(self._zoo.home, self._zoo.supervisord, self.name)
                self._zoo.tasks.create_task(self._live(self._process))
            case Effect.KILL if self._process:
                self._process.doomed.set()
                self._cut(f"hung: {self._hang}" if self.life.phase is Phase.HUNG else "the soul was stopped")
            case Effect.ALARM:
                self._beats, self.last_fault = 0, f"it hung: {self._hang}"
                text = f"{self.name} hung: {self._hang}. It was killed, and is being restarted."
                self._zoo.alerts.hold(f"hung:{self.name}", text, soul=self.name, seconds=600)
            case Effect.PARK:
                self._on_park(self.name)

    async def _live(self, process: SoulProcess) -> None:
        zoo = self._zoo
        self.memory_mb = zoo.settings.souls[self.name].memory_mb
        self.last_fault = "its process exited or was killed"
        try:
            self.public_key = zoo.key_of(self.name).public
            furnish(zoo.roots, self.name)
            hermes_home = zoo.roots.hermes_home(self.name)
            spec = soul_spec(zoo.home, zoo.roots, self.name, hermes_home, self.memory_mb, zoo.mode.sandboxed)
            await process.live(spec, self._powerbox, lambda: self.feed(Event.SPAWNED))
        except (ZooError, OSError) as error:
            log.error("%s cannot start: %s", self.name, error)
            self.last_fault = f"it could not start: {error}"
        self._process = None
        self._cut(f"{self.name} crashed")
        self.feed(Event.DIED)

    def _cut(self, why: str) -> None:
        if self.occupation:
            self.occupation.cut(why, self.life.phase)

    def _current_run(self) -> Run:
        if self.occupation and not self.occupation.is_over():
            self._strayed = False
            return self.occupation.run
        if self.occupation is None and not self._strayed:  # Once, for no run's limit bounds these.
            self._strayed = True
            self._zoo.audit.record(self.name, "denied", "none", detail="it made a call outside any run")
        raise Denied("a soul can act only during a run")

    def _powerbox(self, vat: Vat) -> Ref:
        async def key(_: object) -> str:
            return self._zoo.key_of(self.name).secret.hex()

        services = {name: partial(self._on_service, f) for name, f in self._zoo.marked("service").items()}
        return Powerbox(vat, self._zoo.gate, self.name, self._current_run, {**services, "key": key}).ref

    async def _on_service(self, service: Callable[..., Awaitable[object]], untrusted_arguments: object) -> object:
        return await service(self._current_run(), untrusted_arguments)

    async def _on_bus(self, operation: Callable[..., Awaitable[object]], untrusted_body: Any) -> object:
        run = self._current_run()
        if not isinstance(untrusted_body, dict) or untrusted_body.get("run") != run.id:
            raise Denied("that run is over")
        return await operation(run, untrusted_body)

    async def _on_beat(self, _: object) -> float:
        if self.pid:  # A frame from a process that has since died proves nothing.
            self.feed(Event.BEAT)
            self._zoo.events.heartbeat.publish(self.name)
            self._beats += 1
            if self._beats == 3:
                self._zoo.alerts.clear(f"hung:{self.name}")
        return self._zoo.settings.oversight.heartbeat_seconds
