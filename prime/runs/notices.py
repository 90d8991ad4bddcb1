"""Retries a failed batch of notices. It is no task, so `zoo retry` cannot reach it."""

from dataclasses import dataclass

from bridges.host.alerts import Alerts
from bridges.host.events import Events
from bridges.host.service import Service
from bridges.peers.envelope import peer_of
from bus.log import SignalLog
from prime.broker.router import Router
from prime.control.api import NoticeApi
from prime.history.runs import Runs
from prime.supervision.fleet import Fleet
from zoolib.errors import UsageError


@dataclass(eq=False)
class Notices(Service, NoticeApi):
    events: Events
    alerts: Alerts
    signals: SignalLog
    runs: Runs
    router: Router
    fleet: Fleet

    async def retry_notices(self, run: int) -> None:
        ids, record = self.alerts.notices_of(run), self.runs.get(run)
        notices = [signal for id in ids if (signal := self.signals.get(id))]
        if not (record and notices):
            raise UsageError(f"the notices of run {run} are no longer kept; the next success clears its alert")
        if peer := next((signal.principal for signal in notices if peer_of(signal.principal)), None):
            raise UsageError(f"{peer} sent a notice of run {run}, and only they can send it again")
        self.fleet.require_free(soul := record["soul"])
        if self.signals.queue_again(soul, ids):
            self.router.waiting.add(soul)
            self.events.queued.publish(soul)
