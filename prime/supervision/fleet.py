"""Keeps each soul's process as it is wanted: awake, asleep, stopped or paused."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from bridges.host.alerts import Alerts
from bridges.host.api import Config, Souls
from bridges.host.events import Events
from bridges.host.service import Service
from identities.secrets import Mask
from prime.broker.router import Router
from prime.control.api import FleetApi, SoulState
from prime.settings.keyring import Keyring
from prime.settings.schema import Settings
from prime.supervision.lifecycle import Event, Life, Phase
from prime.supervision.member import Member
from prime.supervision.mode import Mode
from zoolib.aio import Bell
from zoolib.clock import Clock, until_tick
from zoolib.database import Database, Schema
from zoolib.errors import ZooError

EVERYONE = "*"
SETTLE_SECONDS = 30
SCHEMA = Schema("fleet", ["CREATE TABLE holds (soul TEXT NOT NULL, hold TEXT NOT NULL, PRIMARY KEY (soul, hold))"])

HOLDS = ("failed", "stopped", "paused")


def store_pause(db: Database) -> None:
    """Pause a Zoo that is not running, so that it starts paused."""
    db.migrate(SCHEMA)
    db.run("REPLACE INTO holds VALUES (?, 'paused')", EVERYONE)


@dataclass(eq=False)
class Fleet(Service, Souls, FleetApi):
    settings: Config[Settings]
    mode: Mode
    db: Database
    clock: Clock
    tasks: asyncio.TaskGroup
    events: Events
    alerts: Alerts
    mask: Mask
    keys: Keyring
    router: Router
    new_member: Callable[[str, Callable[[str], None]], Member]  # Takes a name, and what to call when it is parked.

    def __post_init__(self) -> None:
        self.db.migrate(SCHEMA)
        self.members: dict[str, Member] = {}
        self._holds: set[tuple[str, str]] = set(self.db.run("SELECT soul, hold FROM holds"))
        self._bell = Bell()
        self.events.changed.listen(self._bell.ring)
        self.events.queued.listen(self._rouse)

    @property
    def paused(self) -> bool:
        return (EVERYONE, "paused") in self._holds

    def own_holds(self, name: str) -> list[str]:
        """List what holds this soul alone. A pause of the whole Zoo neither adds to these nor ends them."""
        return [hold for hold in HOLDS if (name, hold) in self._holds]

    def hold_on(self, name: str) -> str | None:
        """Say why this soul takes no work, if so."""
        if holds := self.own_holds(name):
            return holds[0]
        if self.paused:
            return "paused"
        return None if name in self.settings().fleet else "stopped"

    def require_free(self, name: str) -> None:
        self.require_unpaused(name)
        if hold := self.hold_on(name):
            raise ZooError(f"{name} is {hold}; run `zoo start {name}`")

    def require_unpaused(self, name: str) -> None:
        pauses = {EVERYONE: "`zoo resume`", name: f"`zoo resume {name}`"}
        if cures := [cure for paused, cure in pauses.items() if (paused, "paused") in self._holds]:
            raise ZooError(f"{name} is paused; run {' and '.join(cures)}")

    def pid_of(self, name: str) -> int | None:
        return self.members[name].pid if name in self.members else None

    def state(self, name: str) -> str:
        member = self.members[name]
        match member.life.phase:
            case Phase.READY:
                return "busy" if member.occupation else "idle"
            case Phase.STARTING | Phase.HUNG:
                return member.life.phase.name.lower()
            case Phase.BACKOFF:
                return self.hold_on(name) or "backoff"
        return self.hold_on(name) or ("starting" if self._wanted(member) else "asleep")

    def is_settled(self, name: str) -> bool:
        member = self.members[name]
        return member.life.phase is Phase.READY if self._wanted(member) else not member.has_process

    def keep_awake(self, name: str, seconds: float | None = None) -> None:
        seconds = self.settings().oversight.idle_seconds if seconds is None else seconds
        member = self.members[name]
        member.awake_until = max(member.awake_until, self.clock.steady() + seconds)
        self._rouse(name)

    async def ping(self, name: str, timeout: float = 10) -> bool:
        """Whether the soul answers. A sleeper wakes for it, and goes back to sleep."""
        member = self.members[name]
        before = member.awake_until
        self.keep_awake(name, timeout)
        ours = member.awake_until
        try:
            await self.events.until(lambda: member.life.phase is Phase.READY or self.hold_on(name), timeout)
            return member.life.phase is Phase.READY and await member.ping(timeout)
        finally:
            if member.awake_until == ours:
                member.awake_until = before
                self._bell.ring()

    def configure(self) -> None:
        for name in [name for name, hold in self._holds if hold == "failed" and name not in self.settings().fleet]:
            self._set(name, "failed", False)  # If it is switched on again, it starts afresh.
            if name in self.members:
                self.members[name].feed(Event.RESET)
        for name, settings in self.settings().fleet.items():
            if name not in self.members:
                self.members[name] = self.new_member(name, self._park)
                if (name, "failed") in self._holds:
                    self.members[name].life = Life(Phase.FAILED)
            member = self.members[name]
            if member.public_key and (member.public_key, member.memory_mb) != (self._key(name), settings.memory_mb):
                member.feed(Event.UNWANTED)  # It comes back with its new key or limit.
            elif member.life.phase is Phase.READY:
                member.feed(Event.BEAT)
                self.tasks.create_task(member.ping(5))  # It learns the heartbeat's new interval.

    async def serve(self) -> None:
        while True:
            now = self.clock.steady()
            for member in list(self.members.values()):
                if member.life.due <= now:
                    started = member.life.phase is Phase.READY
                    member.hang("it missed two heartbeats" if started else "it did not come up")
                if member.life.phase in (Phase.DOWN, Phase.STARTING, Phase.READY):
                    wanted = self._wanted(member)
                    if wanted == (member.life.phase is Phase.DOWN):
                        member.feed(Event.WANTED if wanted else Event.UNWANTED)
            await self._bell.wait(min([until_tick(), *(member.life.due - now for member in self.members.values())]))

    async def start(self, soul: str) -> SoulState:
        name = self._startable(soul)
        if self.members[name].life.phase in (Phase.FAILED, Phase.BACKOFF):
            self.members[name].feed(Event.RESET)
        for hold in ("stopped", "failed"):
            self._set(name, hold, False)
        self.alerts.clear(f"failed:{name}")
        self.keep_awake(name, max(self.settings().oversight.idle_seconds, 2))
        found = await self._settled(name)
        if found["state"] != "paused":
            self.require_free(name)
        return found

    async def stop(self, soul: str) -> SoulState:
        name = self.settings().soul_named(soul)
        self._set(name, "stopped", True)
        return await self._settled(name)

    async def restart(self, soul: str) -> SoulState:
        member = self.members[self._startable(soul)]
        if member.has_process:
            member.restarts += 1
        member.feed(Event.RESET)
        return await self.start(soul)

    async def pause(self, soul: str | None = None) -> None:
        await self._pause(soul, True)

    async def resume(self, soul: str | None = None) -> list[str]:
        name = self.settings().soul_named(soul) if soul else None
        if name and self.paused and "paused" not in self.own_holds(name):
            raise ZooError("the whole Zoo is paused; run `zoo resume` with no name")
        await self._pause(name, False)
        names = [name] if name else self.settings().fleet
        return [name for name in names if self.paused or "paused" in self.own_holds(name)]

    def _startable(self, soul: str) -> str:
        """Give a soul's proper name. A paused one can be started only out of a stop or a failure, and stays paused."""
        name = self.settings().soul_named(soul)
        if not {"stopped", "failed"} & set(self.own_holds(name)):
            self.require_unpaused(name)
        return name

    async def _pause(self, soul: str | None, on: bool) -> None:
        name = self.settings().soul_named(soul) if soul else EVERYONE
        self._set(name, "paused", on)
        await self.db.synced()
        await asyncio.gather(*map(self._settled, [name] if soul else self.members))

    async def _settled(self, name: str) -> SoulState:
        if not await self.events.until(lambda: self.is_settled(name), SETTLE_SECONDS):
            raise ZooError(f"{name} is still {self.state(name)}; see `zoo logs {name}`")
        return {"name": name, "state": self.state(name), "pid": self.members[name].pid}

    def _rouse(self, name: str) -> None:
        if name in self.members and self.members[name].life.phase is Phase.DOWN:
            self._bell.ring()

    def _wanted(self, member: Member) -> bool:
        if self.hold_on(member.name):
            return False
        return (
            self.mode.all
            or self.settings().souls[member.name].tier == 1
            or member.occupation is not None
            or member.name in self.router.waiting
            or self.clock.steady() < member.awake_until
        )

    def _key(self, name: str) -> str:
        try:
            return self.keys.of(name).public
        except ZooError:
            return self.members[name].public_key  # Reported already. The living process has the good key.

    def _set(self, name: str, hold: str, on: bool) -> None:
        if on != ((name, hold) in self._holds):
            sql = "REPLACE INTO holds VALUES (?, ?)" if on else "DELETE FROM holds WHERE soul = ? AND hold = ?"
            self.db.run(sql, name, hold)
            self._holds ^= {(name, hold)}
            self.events.changed.publish(None)

    def _park(self, name: str) -> None:
        self._set(name, "failed", True)
        rules = self.settings().oversight
        text = (
            f"{name} crashed more than {rules.max_restarts} times in {rules.restart_window_seconds:g} s and is "
            f"parked as failed. The last time, {self.mask(self.members[name].last_fault)[:300].rstrip('.')}. "
            f"See `zoo logs {name}`, then run `zoo restart {name}`."
        )
        self.alerts.clear(f"hung:{name}")
        self.alerts.hold(f"failed:{name}", text, soul=name, fault=True)
