"""Carries out one prompt of an editor: follows its task through hand-offs and approvals to the result."""

import asyncio
import secrets
from contextlib import suppress
from dataclasses import dataclass

from bridges.acp.messages import CallStatus, CallUpdate, PermissionRequest, TextUpdate
from bridges.authority.approvals import Approvals, ending_of
from bridges.host import calling
from bridges.host.api import Dispatching, Operator
from bridges.host.events import Events
from bridges.host.messages import FINISHED, RunSummary
from bridges.host.tasks import Progress, ToolCall, short
from bridges.ocapn.syrup import Symbol
from bridges.ocapn.vat import Ref
from bridges.run import Seen
from bus.labels import private
from bus.log import SignalLog
from zoolib.aio import first
from zoolib.errors import ZooError
from zoolib.text import not_yet_shown

_AFTER_APPROVAL: dict[str, CallStatus] = {"done": "completed", "queued": "completed", "pending": "pending"}
_AFTER_STEP: dict[str, CallStatus] = {"started": "in_progress", "waiting": "pending", "done": "completed"}


@dataclass(eq=False)
class EditorTurn:
    soul: str
    thread: str
    editor: Ref
    events: Events
    signals: SignalLog
    approvals: Approvals
    dispatcher: Dispatching
    operator: Operator
    seen: Seen  # What the conversation has read.

    def __post_init__(self) -> None:
        self._request = ""
        self._said: dict[int, str] = {}  # By run.
        self._calls: list[tuple[int, str, str]] = []  # The run, method and id of each that is under way.
        self._asked: dict[int, str] = {}  # The id of the call that each approval is for.

    async def take(self, text: str, has_files: bool) -> None:
        if has_files:
            self.seen.add(private("a file from your editor"))
        try:
            with (
                self.dispatcher.watching(lambda signal: signal.thread == self.thread),
                self.events.progress.listening(self._on_step),
            ):
                run = await self._to_its_end(await self.operator.requests.ask(self.soul, text, self._note, self.thread))
        except asyncio.CancelledError:
            self.operator.tasks.cancel(self._request)
            raise
        finally:
            self._close_calls()
        if run["outcome"] not in FINISHED:
            raise ZooError(f"the run of {self.soul} {run['outcome']}: {run['error']}")
        if run.get("waiting_for") and not run["approvals"]:
            waits = f"(This waits for {run['waiting_for']}; see `zoo task {short(self.thread)}`.)"
            self._send(TextUpdate(text=f"\n\n{run['question'] or waits}"))

    async def _to_its_end(self, run: RunSummary) -> RunSummary:
        """Put each approval to the editor, once, for as long as the task goes on."""
        put: set[int] = set()
        while True:
            if rest := not_yet_shown(run["reply"] or "", self._said.get(run["id"], "")):
                self._say(run["id"], f"\n\n{rest}" if run["id"] in self._said else rest)
            id = min({*run.get("approvals", ()), *self._asked} - put, default=None)
            if id is None or not (request := self.signals.get(self._request)):
                return run
            put.add(id)
            if id not in self._asked:
                self._asked[id] = self._begin_call(self.approvals.get(id)["method"], "pending", "")
            await self._settle(id)
            run = await self.operator.tasks.follow(request, self._note)

    async def _settle(self, id: int) -> None:
        """Ask the editor about an approval, and show the result.

        The operator may also decide elsewhere. With no answer, the approval waits in `zoo approvals`.
        """
        if (approval := self.approvals.get(id))["state"] == "pending":
            asked = PermissionRequest(
                call=self._asked[id], method=approval["method"], detail=approval["detail"], party=approval["party"]
            )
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
        elif choice == "task":
            await self.operator.approvals.approve(id, allow="task")
        elif choice == "deny":
            await self.operator.approvals.deny(id)

    def _note(self, step: Progress) -> None:
        self._request = step["request"]

    def _on_step(self, step: Progress) -> None:
        if step["request"] != self._request:
            return
        if step["event"] == "text":
            self._say(step["run"], step["text"])
        elif step["event"] == "call":
            self._show_call(step)
        elif step["event"] == "ended":
            self._close_calls(step["run"])

    def _say(self, run: int, text: str) -> None:
        gap = "\n\n" if self._said and run not in self._said else ""
        self._said[run] = self._said.get(run, "") + text
        self._send(TextUpdate(text=gap + text))

    def _show_call(self, step: ToolCall) -> None:
        status, detail = _AFTER_STEP.get(step["status"], "failed"), step["detail"]
        begun = next((call for call in self._calls if call[:2] == (step["run"], step["method"])), None)
        if begun and status in ("completed", "failed"):
            self._calls.remove(begun)
            self._send(CallUpdate(call=begun[2], status=status, detail=detail))
            return
        title = step["method"] if step["soul"] == self.soul else f"{step['soul']}: {step['method']}"
        id = self._begin_call(title, status, detail)
        if status == "in_progress":
            self._calls.append((step["run"], step["method"], id))
        elif status == "pending":
            for approval in self.approvals.in_state("pending"):
                if detail.startswith(f"approval {approval['id']}:"):
                    self._asked[approval["id"]] = id

    def _begin_call(self, title: str, status: CallStatus, detail: str) -> str:
        self._send(CallUpdate(call=(id := secrets.token_hex(8)), method=title, status=status, detail=detail))
        return id

    def _close_calls(self, run: int | None = None) -> None:
        for call in [call for call in self._calls if run in (None, call[0])]:
            self._calls.remove(call)
            self._send(CallUpdate(call=call[2], status="failed", detail="The run has ended."))

    def _send(self, update: TextUpdate | CallUpdate) -> None:
        with suppress(ZooError):
            self.editor.send_only(Symbol("update"), calling.pack(update))
