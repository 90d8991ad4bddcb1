"""One soul, as Prime sees it: its sockets, its process, and the run that it is on."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from bridges.authority.audit import Audit
from bridges.authority.gate import Gate
from bridges.authority.powerbox import Powerbox
from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bridges.host.events import Events
from bridges.host.messages import Json
from bridges.host.operations import HEARTBEAT, KEY, PING
from bridges.host.paths import Home, Roots
from bridges.ocapn.vat import Ref, Vat
from bridges.run import Run
from bus.labels import NONE
from bus.wire import Wire
from prime.home.furnish import furnish, make_hermes_home, show_duty, shown_home
from prime.settings.keyring import Keyring
from prime.settings.schema import Settings
from prime.supervision.config import SOUL_MODULE
from prime.supervision.lifecycle import Effect, Event, Life, Phase, Policy, step
from prime.supervision.mode import Mode
from prime.supervision.process import SoulProcess, socket_folder, soul_spec
from prime.supervision.rpc import Supervisord
from zoolib.clock import Clock
from zoolib.errors import Denied, ZooError

log = logging.getLogger(__name__)


class Occupation(Protocol):
    """The run in progress."""

    run: Run

    def is_over(self) -> bool: ...

    def cut(self, why: str, phase: Phase) -> None:
        """End the run, because its process is going away from this phase."""


@dataclass
class Endpoint:
    """What a soul may call during a run, beside its capabilities. Each gets the run and untrusted arguments."""

    on_bus: dict[str, Callable[[Run, Json], Awaitable[object]]] = field(default_factory=dict)
    on_powerbox: dict[str, Callable[[Run, object], Awaitable[object]]] = field(default_factory=dict)


@dataclass(eq=False)
class Member:
    name: str
    on_park: Callable[[str], None]
    settings: Config[Settings]
    home: Home
    roots: Roots
    mode: Mode
    clock: Clock
    tasks: asyncio.TaskGroup
    events: Events
    alerts: Alerts
    keys: Keyring
    audit: Audit
    gate: Gate
    supervisord: Supervisord
    endpoint: Endpoint
    cgroup: Path | None  # Under which each of its processes gets its own.

    def __post_init__(self) -> None:
        self.life = Life()
        self.restarts = 0
        self.awake_until = 0.0
        self.occupation: Occupation | None = None
        self.public_key = ""  # The key that the living process was given.
        self.memory_mb = 0
        self.labels = NONE  # Of all that the living process has been told, which hostile code could have kept.
        self._process: SoulProcess | None = None
        self._hang = ""
        self.last_fault = ""  # Why its latest process ended, as far as Prime knows.
        self._beats = 0
        self._strayed = False
        operations = {name: partial(self._on_bus, f) for name, f in self.endpoint.on_bus.items()}
        self.wire = Wire.bind(
            socket_folder(self.home, self.name) / "bus.sock", operations | HEARTBEAT.handler(self._on_beat)
        )
        self.tasks.create_task(self.wire.serve())
        self.supervisord.declare({self.name: f"{SOUL_MODULE} {self.name}"})

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    @property
    def has_process(self) -> bool:
        return self._process is not None

    def feed(self, event: Event) -> None:
        rules, before = self.settings().oversight, self.life.phase
        policy = Policy(rules.heartbeat_seconds, rules.max_restarts, rules.restart_window_seconds)
        self.life, effects = step(self.life, event, self.clock.steady(), policy)
        for effect in effects:
            self._carry_out(effect)
        if self.life.phase != before:
            is_routine = self.life.phase not in (Phase.HUNG, Phase.BACKOFF, Phase.FAILED)
            log.log(logging.DEBUG if is_routine else logging.WARNING, "%s: %s", self.name, self.life.phase.name.lower())
            if self.life.phase is Phase.BACKOFF:
                self.restarts += 1
            self.events.changed.publish(None)

    def show_duty(self) -> None:
        show_duty(self.home, self.roots, self.name)

    def hang(self, why: str) -> None:
        self._hang = why
        self.feed(Event.OVERDUE)

    async def ping(self, timeout: float) -> bool:
        try:
            return bool(await asyncio.wait_for(PING.call(self.wire, None), timeout) == self.name)
        except (TimeoutError, ZooError):
            return False

    def _carry_out(self, effect: Effect) -> None:
        match effect:
            case Effect.SPAWN:
                self.labels = NONE
                self._process = SoulProcess(self.home, self.supervisord, self.name, self.cgroup)
                self.tasks.create_task(self._live(self._process))
            case Effect.KILL if self._process:
                self._process.doomed.set()
                self._cut(f"hung: {self._hang}" if self.life.phase is Phase.HUNG else "the soul was stopped")
            case Effect.ALARM:
                self._beats, self.last_fault = 0, f"it hung: {self._hang}"
                text = f"{self.name} hung: {self._hang}. It was killed, and is being restarted."
                self.alerts.hold(f"hung:{self.name}", text, soul=self.name, seconds=600)
            case Effect.PARK:
                self.on_park(self.name)

    async def _live(self, process: SoulProcess) -> None:
        self.memory_mb = self.settings().souls[self.name].memory_mb
        self.last_fault = "its process exited or was killed"
        try:
            self.public_key = self.keys.of(self.name).public
            furnish(self.roots, self.name)
            make_hermes_home(hermes_home := shown_home(self.home, self.name))
            spec = soul_spec(self.home, self.roots, self.name, hermes_home, self.memory_mb, self.mode.sandboxed)
            await process.live(spec, self._powerbox, lambda: self.feed(Event.SPAWNED))
        except (ZooError, OSError) as error:
            log.error("%s cannot start: %s", self.name, error)
            self.last_fault = f"it could not start: {error}"
        self._process = None
        why = f"{self.name} crashed"
        if process.killed_for:
            self.last_fault, why = process.killed_for, f"{why}: {process.killed_for}"
            self.alerts.hold(f"memory:{self.name}", f"{why}.", soul=self.name, seconds=3600)
        self._cut(why)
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
            self.audit.record(self.name, "denied", "none", detail="it made a call outside any run")
        raise Denied("a soul can act only during a run")

    def _powerbox(self, vat: Vat) -> Ref:
        async def key(_: object) -> str:
            return self.keys.of(self.name).secret.hex()

        services = {name: partial(self._on_service, f) for name, f in self.endpoint.on_powerbox.items()}
        return Powerbox(vat, self.gate, self.name, self._current_run, {**services, **KEY.handler(key)}).ref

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
            self.events.heartbeat.publish(self.name)
            self._beats += 1
            if self._beats == 3:
                self.alerts.clear(f"hung:{self.name}")
        return self.settings().oversight.heartbeat_seconds
