"""Carries out one prompt of an editor: follows its task through hand-offs and approvals to the result."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from bridges.acp.calls import Shown, ShownCalls
from bridges.acp.messages import CallStatus, CallUpdate, PermissionRequest, TextUpdate
from bridges.authority.approvals import Approvals, ending_of
from bridges.host import calling
from bridges.host.api import Dispatching, Operator
from bridges.host.attachments import StagedFile
from bridges.host.events import Events
from bridges.host.messages import FINISHED, RunSummary
from bridges.host.tasks import Progress, short
from bridges.ocapn.syrup import Symbol
from bridges.ocapn.vat import Ref
from bridges.run import Seen
from bus.labels import private
from bus.log import SignalLog
from zoolib.aio import first
from zoolib.errors import ZooError
from zoolib.text import not_yet_shown

_AFTER_APPROVAL: dict[str, CallStatus] = {"done": "completed", "queued": "completed", "pending": "pending"}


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
        self._calls = ShownCalls(self.soul, self._send)
        self._asked: dict[int, Shown] = {}  # The call that each approval is for.

    async def take(self, text: str, files: Sequence[StagedFile], *, has_quotes: bool) -> None:
        if has_quotes:
            self.seen.add(private("a file from your editor"))
        try:
            with (
                self.dispatcher.watching(lambda signal: signal.thread == self.thread),
                self.events.progress.listening(self._on_step),
            ):
                run = await self.operator.requests.ask(self.soul, text, self._note, self.thread, files)
                run = await self._to_its_end(run)
        except asyncio.CancelledError:
            self.operator.tasks.cancel(self._request)
            raise
        finally:
            self._calls.close()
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
                method = self.approvals.get(id)["method"]
                self._asked[id] = self._calls.begin(method, method, "pending", "")
            await self._settle(id)
            run = await self.operator.tasks.follow(request, self._note)

    async def _settle(self, id: int) -> None:
        """Ask the editor about an approval, and show the result.

        The operator may also decide elsewhere. With no answer, the approval waits in `zoo approvals`.
        """
        if (approval := self.approvals.get(id))["state"] == "pending":
            shown, method, what = self._asked[id], approval["method"], approval["detail"]
            if shown.tool != method:  # A tool such as `execute_code` can make any call.
                what = f"{method} {what}"
            asked = PermissionRequest(call=shown.id, title=shown.title, detail=what, party=approval["party"])
            elsewhere = self.events.until(lambda: self.approvals.get(id)["state"] != "pending")
            choice = await first(calling.call(self.editor, "permit", asked), elsewhere)
            if self.approvals.get(id)["state"] == "pending":
                await self._decide(id, choice)
        await self.events.until(lambda: self.approvals.get(id)["state"] != "running")
        approval = self.approvals.get(id)
        status = _AFTER_APPROVAL.get(approval["state"], "failed")
        detail = f"Approval {id} {ending_of(approval)}" if approval["reason"] else approval["result"]
        self._send(CallUpdate(call=self._asked.pop(id).id, status=status, detail=detail or f"See `zoo approve {id}`."))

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
            self._calls.on_reply(step["run"])
            self._say(step["run"], step["text"])
        elif step["event"] == "tool":
            self._calls.on_tool(step)
        elif step["event"] == "call":
            if (shown := self._calls.on_call(step)) and step["status"] == "waiting":
                self._note_wait(shown, step["detail"])
        elif step["event"] == "ended":
            self._calls.on_end(step["run"], is_finished=step["outcome"] in FINISHED)

    def _say(self, run: int, text: str) -> None:
        gap = "\n\n" if self._said and run not in self._said else ""
        self._said[run] = self._said.get(run, "") + text
        self._send(TextUpdate(text=gap + text))

    def _note_wait(self, shown: Shown, detail: str) -> None:
        for approval in self.approvals.in_state("pending"):
            if detail.startswith(f"approval {approval['id']}:"):
                self._asked[approval["id"]] = shown

    def _send(self, update: TextUpdate | CallUpdate) -> None:
        with suppress(ZooError):
            self.editor.send_only(Symbol("update"), calling.pack(update))
