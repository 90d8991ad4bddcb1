"""Turns what happens in Prime into the events that hooks carry to other systems."""

import asyncio
import os
import uuid
from functools import partial
from typing import TYPE_CHECKING, Any

from prime.event_hooks.find import Target, find_hooks
from prime.event_hooks.payload import HookEvent
from prime.part import Part
from prime.settings.sections.hooks import EventName

if TYPE_CHECKING:
    from prime.event_hooks.sink import Sink
    from prime.zoo import Zoo

_AT_START = ("trigger", "kind", "thread", "attempt")
# Not the reply or the error: what a soul read and said stays in the Zoo.
_AT_END = (*_AT_START, "started", "ended", "outcome", "tokens", "files")


class EventHooks(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self._sinks: dict[str, Sink] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        events = zoo.events
        events.run_started.listen(self._on_start)
        events.run_ended.listen(lambda run: self._send("run_end", run["soul"], _facts(run, _AT_END)))
        events.turn_metrics.listen(lambda record: self._send("turn_metrics", record.get("agent"), record))
        events.alert.listen(lambda alert: self._send("alert", alert["soul"], alert))
        events.heartbeat.listen(lambda soul: self._send("heartbeat", soul, {}))

    def reload(self) -> None:
        """A hook that has not changed keeps its queue."""
        found = find_hooks(self.zoo.home, self.zoo.settings, self.zoo.secrets, os.environ)
        for place in [place for place, sink in self._sinks.items() if found.targets.get(place) != sink.target]:
            del self._sinks[place]
            self._tasks.pop(place).cancel()
        failing = {alert["cause"]: alert["text"] for alert in self.zoo.alerts.open()}
        kept = {place: failing[f"hook:{place}"] for place in self._sinks if f"hook:{place}" in failing}
        for place in [place for place in found.targets if place not in self._sinks]:
            self._open(place, found.targets[place])
        self.zoo.alerts.replace("hook:", kept | self.zoo.mask.within(found.faults))

    def describe(self, status: dict[str, Any]) -> None:
        if self._sinks:
            status["hooks"] = [{"hook": p, "sent": s.sent, "dropped": s.dropped} for p, s in self._sinks.items()]

    def _open(self, place: str, target: Target) -> None:
        from prime.event_hooks.sink import Sink

        sink = self._sinks[place] = Sink(target, self.zoo.roots.logs, partial(self._report, place))
        self._tasks[place] = self.zoo.tasks.create_task(sink.serve())

    def _report(self, place: str, fault: str | None) -> None:
        if fault:
            text = f"The hook {place} keeps failing ({fault}), so its events are dropped. Check its sink."
            self.zoo.alerts.hold(f"hook:{place}", self.zoo.mask(text))
        else:
            self.zoo.alerts.clear(f"hook:{place}")

    def _on_start(self, run: dict[str, Any]) -> None:
        if self._sinks:
            soul, is_request = run["soul"], run["kind"] in ("question", "duty")
            if is_request and run["attempt"] == 1 and not self.zoo.runs.conversation(soul, run["thread"]):
                self._send("session_start", soul, _facts(run, _AT_START))
            self._send("agent_start", soul, _facts(run, _AT_START))

    def _send(self, event: EventName, soul: str | None, data: dict[str, Any]) -> None:
        zoo = self.zoo
        if sinks := [sink for sink in self._sinks.values() if sink.wants(event, soul)]:
            id, now, data = str(uuid.uuid4()), zoo.clock.now(), zoo.mask.within(data)
            made = HookEvent(id=id, event=event, timestamp=now, zoo=zoo.key.npub, soul=soul, data=data)
            for sink in sinks:
                sink.offer(made.model_dump_json().encode())


def _facts(run: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {"run": run["id"]} | {key: run[key] for key in keys}
