"""One prompt of an editor. A run never waits for an approval, so a turn spans each run that a decision starts."""

import asyncio
import secrets
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from bridges import calling
from bridges.approvals import ending_of
from bridges.declare import Run
from bridges.ocapn.syrup import Symbol
from bridges.ocapn.vat import Ref
from bus.database import Row
from bus.signal import PRIME, Signal
from identities.errors import ZooError
from identities.text import not_yet_shown, to_json
from prime.parts.control import Control
from prime.parts.dispatch import Dispatch
from prime.parts.fleet import Fleet
from prime.runs import FINISHED
from prime.tasks import first

if TYPE_CHECKING:
    from prime.zoo import Zoo

MAX_DETAIL_CHARS = 4000
DECISIONS: dict[object, tuple[str, dict[str, Any]]] = {
    "once": ("approve", {}),
    "hour": ("approve", {"seconds": 3600}),
    "deny": ("deny", {}),
}


class Turn:
    def __init__(self, zoo: "Zoo", soul: str, thread: str, editor: Ref) -> None:
        self._zoo, self._soul, self._thread, self._editor = zoo, soul, thread, editor
        self._said: dict[int, str] = {}  # By run.
        self._calls: list[tuple[str, str]] = []  # The method and id of each that is under way.
        self._asked: dict[int, str] = {}  # The id of the call that each approval is for.
        self._results: list[str] = []  # The signals by which the soul hears of decisions.
        self._last: Row = {}

    async def take(self, text: str) -> None:
        zoo, events = self._zoo, self._zoo.events
        zoo.gate.watchers.append(self._on_call)
        try:
            with (
                events.text.listening(self._on_text),
                events.signal.listening(self._on_signal),
                events.run_ended.listening(self._on_end),
            ):
                await zoo.part(Control).call("ask", {"soul": self._soul, "text": text, "thread": self._thread})
                while self._last.get("outcome") in FINISHED and (self._asked or self._is_at_work()):
                    await self._go_on()
        except asyncio.CancelledError:
            for signal in self._results:
                zoo.part(Dispatch).cancel(signal)
            raise
        finally:
            zoo.gate.watchers.remove(self._on_call)
            self._close_calls()
        if self._last.get("outcome") not in FINISHED:
            raise ZooError(f"the run of {self._soul} {self._last.get('outcome')}: {self._last.get('error')}")

    async def _go_on(self) -> None:
        fleet = self._zoo.part(Fleet)
        if self._asked:
            await self._settle(min(self._asked))
        await self._zoo.events.until(lambda: not self._is_at_work() or fleet.hold_on(self._soul))
        fleet.require_free(self._soul)

    def _is_at_work(self) -> bool:
        return any(map(self._zoo.signals.is_queued, self._results))

    async def _settle(self, id: int) -> None:
        """The operator may also decide elsewhere. With no answer, the approval waits in `zoo approvals`."""
        approvals, events = self._zoo.approvals, self._zoo.events
        if (approval := approvals.get(id))["state"] == "pending":
            asked = {"call": self._asked[id], "method": approval["method"], "detail": approval["detail"]}
            elsewhere = events.until(lambda: approvals.get(id)["state"] != "pending")
            choice = await first(calling.call(self._editor, "permit", asked), elsewhere)
            if isinstance(choice, str) and choice in DECISIONS and approvals.get(id)["state"] == "pending":
                method, terms = DECISIONS[choice]
                await self._zoo.part(Control).call(method, {"id": id, **terms})
        await events.until(lambda: approvals.get(id)["state"] != "running")
        approval = approvals.get(id)
        status = {"done": "completed", "queued": "completed", "pending": "pending"}.get(approval["state"], "failed")
        detail = f"Approval {id} {ending_of(approval)}" if approval["reason"] else approval["result"]
        self._tell(call=self._asked.pop(id), status=status, detail=detail or f"See `zoo approve {id}`.")

    def _is_ours(self, run: Run) -> bool:
        attempt = self._zoo.part(Dispatch).attempts.get(self._soul)
        return attempt is not None and attempt.run is run and run.thread == self._thread

    def _on_text(self, piece: tuple[Run, str]) -> None:
        if self._is_ours(piece[0]):
            self._say(piece[0].id, piece[1])

    def _say(self, run: int, text: str) -> None:
        gap = "\n\n" if self._said and run not in self._said else ""
        self._said[run] = self._said.get(run, "") + text
        self._tell(text=gap + text)

    def _on_end(self, run: Row) -> None:
        if (run["soul"], run["thread"]) == (self._soul, self._thread):
            self._last = run
            self._close_calls()
            if rest := not_yet_shown(run["reply"], self._said.get(run["id"], "")):
                self._say(run["id"], "\n\n" * (run["id"] in self._said) + rest)

    def _on_signal(self, signal: Signal) -> None:
        if (signal.principal, signal.to, signal.thread) == (PRIME, self._soul, self._thread):
            self._results.append(signal.id)

    def _on_call(self, run: Run, event: str, cap: str, method: str, detail: object) -> None:
        if cap == "model" or not self._is_ours(run):
            return
        shown = (detail if isinstance(detail, str) else to_json(detail))[:MAX_DETAIL_CHARS]
        status = {"call": "in_progress", "waiting": "pending", "done": "completed"}.get(event, "failed")
        begun = next((call for call in self._calls if call[0] == method), None)
        if begun and status in ("completed", "failed"):
            self._calls.remove(begun)
            self._tell(call=begun[1], status=status, detail=shown)
            return
        self._tell(call=(id := secrets.token_hex(8)), method=method, status=status, detail=shown)
        if event == "call":
            self._calls.append((method, id))
        elif event == "waiting":
            for approval in self._zoo.approvals.in_state("pending"):
                if shown.startswith(f"approval {approval['id']}:"):
                    self._asked[approval["id"]] = id

    def _close_calls(self) -> None:
        while self._calls:
            self._tell(call=self._calls.pop()[1], status="failed", detail="The run has ended.")

    def _tell(self, **news: str) -> None:
        with suppress(ZooError):
            self._editor.send_only(Symbol("update"), calling.pack(news))
