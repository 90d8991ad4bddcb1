"""Turns what happens in Prime into the events that hooks carry to other systems."""

import asyncio
import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bridges.host.events import Events
from bridges.host.messages import RunRecord
from bridges.host.paths import Home, Roots
from bridges.host.service import Service
from bridges.host.status import Report
from identities.keys import Key
from identities.secrets import Mask
from identities.vault import Secrets
from prime.event_hooks.find import Target, find_hooks
from prime.event_hooks.payload import HookEvent
from prime.history.runs import Runs
from prime.settings.hooks import EventName
from prime.settings.schema import Settings
from zoolib.clock import Clock

if TYPE_CHECKING:
    from prime.event_hooks.sink import Sink

_AT_START = ("trigger", "kind", "thread", "attempt")
# Not the reply or the error: what a soul read and said stays in the Zoo.
_AT_END = (*_AT_START, "started", "ended", "outcome", "tokens", "files")


@dataclass(eq=False)
class EventHooks(Service):
    settings: Config[Settings]
    home: Home
    roots: Roots
    clock: Clock
    tasks: asyncio.TaskGroup
    events: Events
    alerts: Alerts
    mask: Mask
    secrets: Secrets
    key: Key
    runs: Runs

    def __post_init__(self) -> None:
        self._sinks: dict[str, Sink] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self.events.run_started.listen(self._on_start)
        self.events.run_ended.listen(lambda run: self._send("run_end", run["soul"], _facts(run, _AT_END)))
        self.events.turn_metrics.listen(lambda record: self._send("turn_metrics", record.get("agent"), record))
        self.events.alert.listen(lambda alert: self._send("alert", alert["soul"], alert))
        self.events.heartbeat.listen(lambda soul: self._send("heartbeat", soul, {}))

    def configure(self) -> None:
        """Open and close sinks to match the settings. A hook that has not changed keeps its queue."""
        found = find_hooks(self.home, self.settings(), self.secrets, os.environ)
        for place in [place for place, sink in self._sinks.items() if found.targets.get(place) != sink.target]:
            del self._sinks[place]
            self._tasks.pop(place).cancel()
        failing = {alert["cause"]: alert["text"] for alert in self.alerts.open()}
        kept = {place: failing[f"hook:{place}"] for place in self._sinks if f"hook:{place}" in failing}
        for place in [place for place in found.targets if place not in self._sinks]:
            self._open(place, found.targets[place])
        self.alerts.replace("hook:", kept | self.mask.within(found.faults))

    def report(self) -> Report:
        if self._sinks:
            return {"hooks": [{"hook": p, "sent": s.sent, "dropped": s.dropped} for p, s in self._sinks.items()]}
        return {}

    def _open(self, place: str, target: Target) -> None:
        from prime.event_hooks.sink import Sink

        sink = self._sinks[place] = Sink(target, self.roots.logs, partial(self._report, place))
        self._tasks[place] = self.tasks.create_task(sink.serve())

    def _report(self, place: str, fault: str | None) -> None:
        if fault:
            text = f"The hook {place} keeps failing ({fault}), so its events are dropped. Check its sink."
            self.alerts.hold(f"hook:{place}", self.mask(text))
        else:
            self.alerts.clear(f"hook:{place}")

    def _on_start(self, run: RunRecord) -> None:
        if self._sinks:
            soul, is_request = run["soul"], run["kind"] in ("question", "duty")
            if is_request and run["attempt"] == 1 and not self.runs.conversation(soul, run["thread"]):
                self._send("session_start", soul, _facts(run, _AT_START))
            self._send("agent_start", soul, _facts(run, _AT_START))

    def _send(self, event: EventName, soul: str | None, data: Mapping[str, object]) -> None:
        if sinks := [sink for sink in self._sinks.values() if sink.wants(event, soul)]:
            id, now, data = str(uuid.uuid4()), self.clock.now(), self.mask.within(dict(data))
            made = HookEvent(id=id, event=event, timestamp=now, zoo=self.key.npub, soul=soul, data=data)
            for sink in sinks:
                sink.offer(made.model_dump_json().encode())


def _facts(run: RunRecord, keys: tuple[str, ...]) -> dict[str, object]:
    return {"run": run["id"]} | {key: value for key, value in run.items() if key in keys}
