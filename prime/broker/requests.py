"""Decides when a request is answered, and with what: by its receiver's last word, once its work is over.

A request's work is its own runs, the requests that those send, and the calls of theirs that wait for approval.
"""

from dataclasses import dataclass

from bridges.authority.approvals import Approvals
from bridges.host.api import Config
from bridges.host.messages import FINISHED, Json, RunRecord, RunSummary
from bridges.peers.envelope import peer_of
from bridges.peers.policy import summary_of
from bridges.run import Run
from bus.log import SignalLog
from bus.requests import OpenRequest
from bus.signal import Signal
from prime.broker.held_replies import HeldReplies
from prime.history.runs import Runs
from prime.history.tasks import TaskStore
from prime.settings.schema import Settings
from zoolib.clock import Clock
from zoolib.errors import ZooError
from zoolib.text import one_line

CANCELLED: Json = {"text": "cancelled", "outcome": "cancelled"}  # The data of a response.


@dataclass(eq=False)
class RequestTracker:
    settings: Config[Settings]
    clock: Clock
    signals: SignalLog
    runs: Runs
    approvals: Approvals
    store: TaskStore
    held_replies: HeldReplies

    def __post_init__(self) -> None:
        self._open = self.signals.requests

    def note_request(self, request: Signal, receiver: str) -> None:
        self._open.open(request, receiver)
        if not request.serves:
            self.store.begin(request, receiver, self.clock.now())

    def note_run(self, run: RunRecord) -> None:
        """Take a run that has ended as its request's last word, unless it had nothing to add."""
        request = self._open.get(run["serves"])
        if request and request.receiver == run["soul"] and (not request.run or run["reply"] or run["error"]):
            self._open.note_last_word(request.id, run["id"])

    def note_response(self, request: Signal, response: Signal) -> None:
        self._open.note_response(request.id)
        if not request.serves:
            is_cancelled = response.data.get("outcome") == "cancelled"
            self.store.end(request, self.result_of(request, response), self.clock.now(), is_cancelled=is_cancelled)

    def note_limit(self, serves: str, why: str) -> None:
        """Record that a limit has stopped a part of the work, which fails the request at the top."""
        if root := self._open.root_of(serves):
            self._open.note_limit(root.id, why)

    def note_decision(self, serves: str) -> None:
        """Start the count of requests anew, as a person ends any loop."""
        if root := self._open.root_of(serves):
            self._open.count_anew(root.id)

    def awaiting(self, run: Run) -> str | None:
        """Name whoever will hear how this run ended, if anyone will."""
        request = self._open.get(run.serves)
        if not request or request.is_answered or request.receiver != run.soul:
            return None
        return signal.principal if (signal := self.signals.get(request.id)) else None

    def due_response(self, request: OpenRequest) -> Json | None:
        """Give the data of the response that is now due, if one is. One that could leak waits for the operator."""
        data = self._last_word(request)
        signal = self.signals.get(request.id) if data else None
        return self.held_replies.release(signal, request.receiver, data) if signal and data else data

    def _last_word(self, request: OpenRequest) -> Json | None:
        """Give the data of a request's response, once its work is over. A failure is told at once."""
        if request.is_answered or not request.run:
            return None
        run = self.runs.get(request.run)
        if (run is None or run["outcome"] in FINISHED) and self._is_at_work(request):
            return None
        if run is None:
            return {"text": "failed: its last run is older than oversight.keep_days", "outcome": "failed"}
        outcome, error = ("failed", request.limit_met) if request.limit_met else (run["outcome"], run["error"])
        data = {"text": run["reply"] if outcome in FINISHED else f"{outcome}: {error}", "run": run["id"]}
        is_unsaid = outcome == "partial" or request.limit_met
        return data | {"outcome": outcome} | ({"error": one_line(error or "", 600)} if is_unsaid else {})

    def close_if_over(self, id: str) -> bool:
        request = self._open.get(id)
        if not (request and request.is_answered) or self._is_at_work(request) or self._open.serving(id):
            return False
        self._open.close(id)
        return True

    def result_of(self, request: Signal, response: Signal) -> RunSummary | ZooError:
        """Give the run that answered, or why none did. A local run's record has the reply whole, unlike its signal."""
        data = response.data
        if not peer_of(request.to) and (run := self.runs.get(data.get("run", 0))):
            return run if data["outcome"] == run["outcome"] else run | {"outcome": "failed", "error": data["error"]}
        try:
            return summary_of(request, response)
        except ZooError as error:
            return error

    def _is_at_work(self, request: OpenRequest) -> bool:
        return bool(
            self._open.queued_for(request.id)
            or any(not sent.is_answered for sent in self._open.serving(request.id))
            or self.approvals.undecided_for([request.id])
        )
