"""Gathers the Zoo's status from its stores and services."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bridges.host.paths import Home
from bridges.host.service import Service
from bridges.host.status import SoulSpending, SoulStatus, Status
from bridges.model.service import Models
from bus.log import SignalLog
from identities.keys import Key
from prime.control.api import StatusApi
from prime.history.runs import Runs
from prime.home.locks import supervisor_pid
from prime.runs.dispatch import Dispatcher
from prime.runs.scheduler import Scheduler
from prime.settings.keyring import Keyring
from prime.settings.schema import Settings
from prime.supervision.fleet import Fleet
from prime.supervision.mode import Mode
from zoolib.clock import Clock
from zoolib.errors import ZooError


@dataclass(eq=False)
class StatusService(Service, StatusApi):
    settings: Config[Settings]
    home: Home
    mode: Mode
    clock: Clock
    alerts: Alerts
    key: Key
    keys: Keyring
    signals: SignalLog
    runs: Runs
    fleet: Fleet
    dispatcher: Dispatcher
    models: Models
    scheduler: Scheduler
    services: Sequence[Service]

    def snapshot(self) -> Status:
        queued, alerts = self.signals.queued(), self.alerts.open()
        spent, upcoming = self.models.spent_today(), self.scheduler.next_runs()
        souls = [
            self._entry(name, queued.get(name, 0), upcoming.get(name), spent[name]) for name in self.settings().fleet
        ]
        status: Status = {
            "running": True,
            "healthy": not any(a["fault"] for a in alerts) and not any(s["state"] == "hung" for s in souls),
            "paused": self.fleet.paused,
            "sandbox": "enforced" if self.mode.sandboxed else "off",
            "updated": int(self.clock.now()),
            "prime": {"pid": os.getpid(), "supervisor_pid": supervisor_pid(self.home), "npub": self.key.npub},
            "alerts": alerts,
            "souls": souls,
        }
        for service in self.services:
            status = {**status, **service.report()}
        return status

    async def status(self) -> Status:
        return self.snapshot()

    def _entry(self, name: str, queued: int, next_run: int | None, spent: SoulSpending) -> SoulStatus:
        last = self.runs.last(name)
        attempt, npub = self.dispatcher.attempts.get(name), None
        with suppress(ZooError):
            npub = self.keys.of(name).npub
        return {
            "name": name,
            "role": self.settings().souls[name].role,
            "tier": self.settings().souls[name].tier,
            "state": self.fleet.state(name),
            "holds": self.fleet.own_holds(name),
            "pid": self.fleet.members[name].pid,
            "npub": npub,
            "restarts": self.fleet.members[name].restarts,
            "queued": max(0, queued - (len(attempt.delivery.signals) if attempt else 0)),
            "last_run": int(last["started"]) if last else None,
            "last_outcome": last["outcome"] if last else None,
            "last_error": last["error"] if last else None,
            "next_run": next_run,
            **spent,
        }
