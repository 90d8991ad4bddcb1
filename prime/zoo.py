"""Prime, assembled: the stores that every part shares, the parts, and the capabilities."""

import asyncio
import inspect
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar, cast

from bridges.approvals import Approvals
from bridges.audit import Audit
from bridges.declare import capabilities
from bridges.gate import Gate
from bridges.grants import Grants
from bus.clock import Clock
from bus.database import Database
from bus.fairness import Lanes
from bus.log import SignalLog
from identities.discovery import subclasses_in
from identities.errors import UsageError, ZooError
from identities.folder import Folder
from identities.keys import Key
from identities.keystore import OPERATIONAL, KeyStore
from identities.secrets import Mask
from identities.waits import nth
from prime import parts
from prime.alerts import Alerts
from prime.events import Events
from prime.granting import standing_caps
from prime.home import Home
from prime.part import Marked, Part
from prime.runs import Runs
from prime.settings.schema import Settings
from prime.setup import prime_key
from prime.supervision.rpc import Supervisord

P = TypeVar("P", bound=Part)
RETRY_SECONDS = (1, 2, 5, 15, 60)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Mode:
    """The flags of `zoo up`."""

    sandboxed: bool = True
    all: bool = False


class Zoo:
    def __init__(self, home: Home, settings: Settings, mode: Mode, clock: Clock) -> None:
        self.home, self.settings, self.mode, self.clock = home, settings, mode, clock
        self.roots = roots = settings.paths.under(home)
        self.shared = Folder(roots.shared_rw, never_empty=True)
        self.events = Events()
        self.mask = Mask()
        self.key = prime_key(roots)
        self.secrets: dict[str, str] = {}
        self._keys: dict[str, Key] = {}
        self.supervisord = Supervisord(home.run)

        self.db = Database(roots.database)
        self.signals = SignalLog(self.db)
        self.runs = Runs(self.db)
        self.alerts = Alerts(self.db, clock, self.events)
        self.audit = Audit(self.db, clock, self.mask)
        self.approvals = Approvals(self.db, clock)
        self.grants = Grants(self.db, clock, self.audit)
        self.gate = Gate(self.grants, self.audit, self.approvals, self.mask)

        self.tasks = asyncio.TaskGroup()
        self._parts = {cls: cls(self) for cls in subclasses_in(parts, Part)}
        self._build_capabilities()

    def part(self, cls: type[P]) -> P:
        return cast(P, self._parts[cls])

    @property
    def parts(self) -> list[Part]:
        return list(self._parts.values())

    def marked(self, kind: str) -> Marked:
        return {name: function for part in self.parts for name, function in part.marked(kind).items()}

    def local_time(self) -> datetime:
        return datetime.fromtimestamp(self.clock.now(), self.settings.zone)

    def key_of(self, soul: str) -> Key:
        """Raises if its files are damaged."""
        identity = self.settings.souls[soul].identity if soul in self.settings.souls else soul
        if identity not in self._keys:
            key = self._keys[identity] = KeyStore(self.roots.kapnet).ensure(identity)
            self.mask.learn([key.secret.hex()])
        return self._keys[identity]

    def apply(self, settings: Settings) -> None:
        if settings.paths != self.settings.paths:
            raise UsageError("[paths] cannot change while the Zoo runs; it applies after `zoo down` and `zoo up`")
        self.secrets = self.roots.secret_store().read()
        self.mask.learn([*self.secrets.values(), self.key.secret.hex()])
        self.settings, self._keys = settings, {}
        for identity in (OPERATIONAL, *settings.fleet):
            try:
                self.key_of(identity)
                self.alerts.clear(f"key:{identity}")
            except ZooError as error:
                self.alerts.hold(f"key:{identity}", str(error), fault=True)
        others = {holder: caps for part in self.parts for holder, caps in part.holders().items()}
        self.grants.configure({**standing_caps(settings), **others})
        for part in self.parts:
            part.reload()
        self.events.changed.publish(None)

    async def serve(self) -> None:
        """Runs until it is cancelled. A task of `self.tasks` that fails ends Prime, and supervisord restarts it."""
        Lanes.install()
        async with self.tasks:
            self.apply(self.settings)
            for part in self.parts:
                self.tasks.create_task(self._keep_serving(part))
            await asyncio.Event().wait()

    async def _keep_serving(self, part: Part) -> None:
        name, failures = type(part).__name__.lower(), 0
        while True:
            try:
                return await part.serve()
            except Exception as error:
                log.exception("the part %s failed", name)
                wait = nth(RETRY_SECONDS, failures)
                text = f"Prime's {name} failed, and is being restarted: {error}. See `zoo logs`."
                self.alerts.hold(f"part:{name}", self.mask(text), fault=True, seconds=wait + 10)
            failures += 1
            await asyncio.sleep(wait)

    def _build_capabilities(self) -> None:
        supplies: dict[str, Any] = {name: getattr(self, name) for name in ("db", "clock", "mask", "grants", "audit")}
        supplies["folders"] = self.folders()
        for part in self.parts:
            supplies |= part.supplies()
        for key, cls in capabilities().items():
            self.gate.capabilities[key] = cls(**{name: supplies[name] for name in inspect.signature(cls).parameters})

    def folders(self) -> Mapping[str, Folder]:
        """The top folders, by the names that grants use."""
        shared = {name: Folder(self.roots.shared_rw / name) for name in ("wiki", "store")}
        return shared | {"reference": Folder(self.roots.shared_ro)}
