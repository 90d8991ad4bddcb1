"""Follows, cancels and retries tasks."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from bridges.host.api import OnProgress, Tasks
from bridges.host.events import Events
from bridges.host.messages import Json, RunSummary
from bridges.host.result import Closing
from bridges.host.service import Service
from bridges.host.tasks import OPEN, LiveRun, Progress, Standing, Task, short
from bridges.peers.envelope import peer_of
from bridges.peers.policy import TAKEN_SECONDS, PeerPolicy
from bus.log import SignalLog
from bus.requests import OpenRequest
from bus.signal import PRIME, Signal
from prime.broker.replies import Replies
from prime.broker.requests import CANCELLED, RequestTracker
from prime.broker.router import Router
from prime.control.api import TaskApi
from prime.history.runs import Runs
from prime.history.tasks import TaskStore
from prime.runs.dispatch import Dispatcher
from prime.runs.progress import ProgressFeed
from prime.runs.waits import Waits
from prime.supervision.fleet import Fleet
from zoolib.database import Database
from zoolib.errors import UsageError, ZooError

PRUNED_AT_ONCE = 2000
ENDING_SECONDS = 15  # How long `zoo cancel` waits for the runs to stop.


@dataclass(eq=False)
class TaskService(Service, Tasks, TaskApi):
    db: Database
    events: Events
    signals: SignalLog
    runs: Runs
    store: TaskStore
    tracker: RequestTracker
    router: Router
    replies: Replies
    fleet: Fleet
    waits: Waits
    dispatcher: Dispatcher
    feed: ProgressFeed
    policy: PeerPolicy
    withdraw_approvals: Callable[[str], None]  # Those of one request.

    def __post_init__(self) -> None:
        self._open = self.signals.requests
        self._is_prime_ending = False
        self.events.run_closed.listen(self._cancel_latecomers)

    async def serve(self) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            self._is_prime_ending = True

    async def prune(self, before: float) -> None:
        while self.store.prune(before, PRUNED_AT_ONCE):
            await asyncio.sleep(0)

    async def task(self, id: str) -> Task:
        return self.store.get(id, self.fleet.hold_on)

    async def list_tasks(self, soul: str | None = None, limit: int = 100, finished: bool = False) -> list[Task]:
        return self.store.latest(self.fleet.hold_on, soul, limit, finished=finished)

    async def live_runs(self, id: str) -> list[LiveRun]:
        return self.feed.live_runs(self.store.named(id))

    async def cancel_task(self, id: str) -> Task:
        task = await self.task(id)
        if task["state"] not in OPEN:
            raise ZooError(f"task {short(task['id'])} is already {task['state']}")
        self._end(self._open.in_thread(task["id"]))
        running = self.dispatcher.running
        await self.events.until(lambda: all(run.task != task["id"] for run in running().values()), ENDING_SECONDS)
        await self.db.synced()
        return await self.task(task["id"])

    async def cancel_request(self, request: str) -> None:
        self.cancel(request)
        await self.db.synced()

    def cancel(self, request: str) -> None:
        """Cancel a request with all its work. A follower who goes only because Prime ends cancels nothing."""
        if not self._is_prime_ending:
            self._end(self._open.under(request))

    def fail(self, request: str, why: str) -> None:
        """Fail a request at any depth, and cancel what it has set going."""
        if found := self._open.get(request):
            tree = [found]
            for each in tree:
                tree += self._open.serving(each.id)
            self._end(tree, {"text": f"failed: {why}", "outcome": "failed"})

    async def retry_task(self, id: str) -> Task:
        queued = (
            item for open in self._open.in_thread(self.store.named(id)) for item in self._open.queued_for(open.id)
        )
        if waiting := {item.soul for item in queued if item.lack == "model"}:
            for soul in waiting:
                self.fleet.require_free(soul)
                self.waits.try_now(soul)
            return await self.task(id)
        with self.db.transaction():
            self.replies.expect_again(request := self.send_again(id))
        await self.db.synced()
        return await self.task(request.thread)

    def send_again(self, id: str) -> Signal:
        task = self.store.get(id, self.fleet.hold_on)
        if task["state"] in OPEN:
            raise ZooError(f"task {short(task['id'])} is still {task['state']}; wait for it, or cancel it first")
        if (request := self.signals.get(task["request"])) is None:
            raise ZooError(f"the request of task {short(task['id'])} is no longer stored; ask again")
        if not peer_of(task["soul"]):
            self.fleet.require_free(task["soul"])
        return self.router.send_again(request)

    async def follow_request(self, request: str, emit: OnProgress) -> RunSummary:
        if (signal := self.signals.get(request)) is None:
            raise UsageError("there is no such request")
        return await self.follow(signal, emit)

    async def follow(self, request: Signal, emit: OnProgress) -> RunSummary:
        def tell(progress: Progress) -> None:
            if progress["request"] == request.id:
                emit(progress)

        def is_ours(signal: Signal) -> bool:
            root = self._open.root_of(signal.id if signal.type == "request" else signal.serves)
            return root is not None and root.id == request.id

        emit({"event": "accepted", "task": request.thread, "request": request.id})
        for missed in self.feed.so_far(request.id):
            emit(missed)
        replies = self.replies
        try:
            with replies.following(request), self.waits.watching(is_ours), self.events.progress.listening(tell):
                while not await self.events.until(lambda: self._is_at_rest(request), TAKEN_SECONDS):
                    self._require_taken(request)
        except asyncio.CancelledError:
            self.cancel(request.id)
            raise
        result = self._result(request)
        await self.db.synced()
        return result

    def _standing(self, request: Signal) -> Standing:
        return self.store.standing(self._open.under(request.id), self.fleet.hold_on)

    def _is_at_rest(self, request: Signal) -> bool:
        """Whether a request is answered, or waits for something that may take long. A peer is taken to be at work."""
        tree = self._open.under(request.id)
        served = {request.id, *(open.id for open in tree)}
        if not self._open.awaits_response(request.id):
            return all(run.serves != request.id for run in self.dispatcher.running().values())
        if any(run.serves in served for run in self.dispatcher.running().values()):
            return False
        is_abroad = any(peer_of(open.receiver) and not open.is_answered for open in tree)
        return not is_abroad and self._standing(request)["state"] == "waiting"

    def _require_taken(self, request: Signal) -> None:
        for open in self._open.under(request.id):
            if peer_of(open.receiver) and self.policy.is_untaken(open.receiver, open.id):
                where = f"The request waits; see `zoo task {short(request.thread)}`"
                raise ZooError(f"{peer_of(open.receiver)} does not answer (see `zoo peers list`). {where}")

    def _result(self, request: Signal) -> RunSummary:
        """Give the asked soul's last run, and what the request waits for if it is not answered yet."""
        if response := self.signals.response_to(request.id):
            result = self.tracker.result_of(request, response)
            if isinstance(result, ZooError):
                is_cancelled = response.data.get("outcome") == "cancelled"
                raise ZooError(f"task {short(request.thread)} was cancelled") if is_cancelled else result
            return result
        standing, open = self._standing(request), self._open.get(request.id)
        if not (open and open.run and (run := self.runs.get(open.run))):
            hold = self.fleet.hold_on(request.to)
            why = f"{request.to} is now {hold}" if hold else f"it waits for the {standing['waiting_for']}"
            raise ZooError(f"{why}; the request waits in its queue, as task {short(request.thread)}")
        run["waiting_for"], run["approvals"] = standing["waiting_for"], standing["approvals"]
        run["question"] = standing["question"]
        return run

    def _end(self, requests: list[OpenRequest], first: Json = CANCELLED) -> None:
        """End these requests and all that they hold. Each gets a response, which wakes no soul that worked on them."""
        with self.db.transaction():
            for request in requests:
                self._withdraw_work(request.id)
                self._open.close(request.id)
            for request in reversed(requests):
                if not request.is_answered and (signal := self.signals.get(request.id)):
                    self.policy.withdraw(signal)
                    self.router.respond(PRIME, signal, first if request is requests[0] else CANCELLED)
        self.events.changed.publish(None)

    def _withdraw_work(self, request: str) -> None:
        for item in self._open.queued_for(request):
            self.signals.withdraw(item.id)
        self.withdraw_approvals(request)
        self.dispatcher.cancel_runs(request)

    def _cancel_latecomers(self, closing: Closing) -> None:
        """End what a run set going in the moment between the cancelling of its request and its own end."""
        serves = closing.run.serves
        if closing.outcome == "cancelled" and serves and not self._open.get(serves):
            self._withdraw_work(serves)
            for sent in self._open.serving(serves):
                self._end(self._open.under(sent.id))
