"""Carries out one prompt of an editor.

A run never waits for an approval, so a turn spans each run that a decision starts.
"""

import asyncio
import secrets
from contextlib import suppress
from dataclasses import dataclass

from bridges.acp.messages import CallStatus, CallUpdate, PermissionRequest, TextUpdate
from bridges.authority.approvals import Approvals, ending_of
from bridges.authority.gate import Gate
from bridges.declare import Run
from bridges.host import calling
from bridges.host.api import Dispatching, Operator, Souls
from bridges.host.events import Events
from bridges.host.messages import FINISHED, RunRecord
from bridges.ocapn.syrup import Symbol
from bridges.ocapn.vat import Ref
from bus.log import SignalLog
from bus.signal import PRIME, Signal
from zoolib.aio import first
from zoolib.errors import ZooError
from zoolib.text import not_yet_shown, to_json

MAX_DETAIL_CHARS = 4000
_AFTER_APPROVAL: dict[str, CallStatus] = {"done": "completed", "queued": "completed", "pending": "pending"}
_AFTER_EVENT: dict[str, CallStatus] = {"call": "in_progress", "waiting": "pending", "done": "completed"}


@dataclass(eq=False)
class EditorTurn:
    soul: str
    thread: str
    editor: Ref
    events: Events
    signals: SignalLog
    approvals: Approvals
    gate: Gate
    souls: Souls
    dispatcher: Dispatching
    operator: Operator

    def __post_init__(self) -> None:
        self._said: dict[int, str] = {}  # By run.
        self._calls: list[tuple[str, str]] = []  # The method and id of each that is under way.
        self._asked: dict[int, str] = {}  # The id of the call that each approval is for.
        self._results: list[str] = []  # The signals by which the soul hears of decisions.
        self._last: RunRecord | None = None

    async def take(self, text: str) -> None:
        self.gate.watchers.append(self._on_call)
        try:
            with (
                self.dispatcher.watching(lambda signal: signal.id in self._results),
                self.events.text.listening(self._on_text),
                self.events.signal.listening(self._on_signal),
                self.events.run_ended.listening(self._on_end),
            ):
                await self.operator.requests.ask(self.soul, text, lambda piece: None, self.thread)
                while self._last and self._last["outcome"] in FINISHED and (self._asked or self._is_at_work()):
                    await self._go_on()
        except asyncio.CancelledError:
            for signal in self._results:
                self.dispatcher.cancel(signal)
            raise
        finally:
            self.gate.watchers.remove(self._on_call)
            self._close_calls()
        if self._last and self._last["outcome"] not in FINISHED:
            raise ZooError(f"the run of {self.soul} {self._last['outcome']}: {self._last['error']}")

    async def _go_on(self) -> None:
        if self._asked:
            await self._settle(min(self._asked))
        await self.events.until(lambda: not self._is_at_work() or self.souls.hold_on(self.soul))
        self.souls.require_free(self.soul)

    def _is_at_work(self) -> bool:
        return any(map(self.signals.is_queued, self._results))

    async def _settle(self, id: int) -> None:
        """Ask the editor about an approval, and show the result.

        The operator may also decide elsewhere. With no answer, the approval waits in `zoo approvals`.
        """
        if (approval := self.approvals.get(id))["state"] == "pending":
            asked = PermissionRequest(call=self._asked[id], method=approval["method"], detail=approval["detail"])
            elsewhere = self.events.until(lambda: self.approvals.get(id)["state"] != "pending")
            choice = await first(calling.call(self.editor, "permit", asked), elsewhere)
            if self.approvals.get(id)["state"] == "pending":
                await self._decide(id, choice)
        await self.events.until(lambda: self.approvals.get(id)["state"] != "running")
        approval = self.approvals.get(id)
        status = _AFTER_APPROVAL.get(approval["state"], "failed")
        detail = f"Approval {id} {ending_of(approval)}" if approval["reason"] else approval["result"]
        self._send(CallUpdate(call=self._asked.pop(id), status=status, detail=detail or f"See `zoo approve {id}`."))

    async def _decide(self, id: int, choice: object) -> None:
        if choice in ("once", "hour"):
            await self.operator.approvals.approve(id, 3600 if choice == "hour" else None)
        elif choice == "deny":
            await self.operator.approvals.deny(id)

    def _is_ours(self, run: Run) -> bool:
        return self.dispatcher.running().get(self.soul) is run and run.thread == self.thread

    def _on_text(self, piece: tuple[Run, str]) -> None:
        if self._is_ours(piece[0]):
            self._say(piece[0].id, piece[1])

    def _say(self, run: int, text: str) -> None:
        gap = "\n\n" if self._said and run not in self._said else ""
        self._said[run] = self._said.get(run, "") + text
        self._send(TextUpdate(text=gap + text))

    def _on_end(self, run: RunRecord) -> None:
        if (run["soul"], run["thread"]) == (self.soul, self.thread):
            self._last = run
            self._close_calls()
            if rest := not_yet_shown(run["reply"] or "", self._said.get(run["id"], "")):
                self._say(run["id"], f"\n\n{rest}" if run["id"] in self._said else rest)

    def _on_signal(self, signal: Signal) -> None:
        if (signal.principal, signal.to, signal.thread) == (PRIME, self.soul, self.thread):
            self._results.append(signal.id)

    def _on_call(self, run: Run, event: str, cap: str, method: str, detail: object) -> None:
        if cap == "model" or not self._is_ours(run):
            return
        shown = (detail if isinstance(detail, str) else to_json(detail))[:MAX_DETAIL_CHARS]
        status = _AFTER_EVENT.get(event, "failed")
        begun = next((call for call in self._calls if call[0] == method), None)
        if begun and status in ("completed", "failed"):
            self._calls.remove(begun)
            self._send(CallUpdate(call=begun[1], status=status, detail=shown))
            return
        self._send(CallUpdate(call=(id := secrets.token_hex(8)), method=method, status=status, detail=shown))
        if event == "call":
            self._calls.append((method, id))
        elif event == "waiting":
            for approval in self.approvals.in_state("pending"):
                if shown.startswith(f"approval {approval['id']}:"):
                    self._asked[approval["id"]] = id

    def _close_calls(self) -> None:
        while self._calls:
            self._send(CallUpdate(call=self._calls.pop()[1], status="failed", detail="The run has ended."))

    def _send(self, update: TextUpdate | CallUpdate) -> None:
        with suppress(ZooError):
            self.editor.send_only(Symbol("update"), calling.pack(update))
