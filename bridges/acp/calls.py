"""Shows an editor each tool that a model uses, under the model's name for it. No I/O.

Prime hears of a tool from the model's reply, and of its outcome only by the capability calls that it makes.
"""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

from bridges.acp.messages import CallStatus, CallUpdate
from bridges.host.tasks import RunStep, ToolCall, ToolUse

_AFTER_STEP: dict[str, CallStatus] = {"started": "in_progress", "waiting": "pending", "done": "completed"}


@dataclass(eq=False)
class Shown:
    """One entry in the editor."""

    tool: str
    title: str
    status: CallStatus | None = None  # That of its latest capability call, if it has made one.
    id: str = field(default_factory=lambda: secrets.token_hex(8))


class ShownCalls:
    def __init__(self, soul: str, send: Callable[[CallUpdate], None]) -> None:
        self._soul, self._send = soul, send
        self._open: dict[int, list[Shown]] = {}  # By run: those that a capability call may still be for.
        self._has_called: set[int] = set()  # The runs that have made a call since their last tool was named.

    def begin(self, tool: str, title: str, status: CallStatus, detail: str) -> Shown:
        shown = Shown(tool, title)
        self._send(CallUpdate(call=shown.id, title=title, tool=tool, status=status, detail=detail))
        return shown

    def on_tool(self, step: ToolUse) -> None:
        if step["run"] in self._has_called:
            self.on_reply(step["run"])
        self._add(step, step["tool"], "in_progress", step["arguments"])

    def on_call(self, step: ToolCall) -> Shown | None:
        """Show how a call stands, and give the entry that shows it.

        If several tools of one reply could have made it, only a failure or a wait is shown, in an entry of its own.
        """
        name, status = step["tool"] or step["method"], _AFTER_STEP.get(step["status"], "failed")
        self._has_called.add(step["run"])
        fitting = [each for each in self._open.get(step["run"], []) if each.tool in name.split(" or ")]
        if len(fitting) > 1:
            is_news = status in ("failed", "pending")
            return self.begin(name, self._title(step, name), status, step["detail"]) if is_news else None
        if not fitting:
            shown = self._add(step, name, status, step["detail"])
        elif (shown := fitting[0]).status or status != "in_progress":
            self._send(CallUpdate(call=shown.id, status=status, detail=step["detail"]))
        shown.status = status
        if status == "pending":  # From here on it shows its approval.
            self._open[step["run"]].remove(shown)
        return shown

    def on_reply(self, run: int) -> None:
        """Finish the tools of the reply before. One whose call is still under way has a helper, whose reply this is."""
        self._has_called.discard(run)
        earlier = self._open.pop(run, [])
        self._open[run] = [each for each in earlier if each.status == "in_progress"]
        for each in earlier:
            if each.status is None:
                self._send(CallUpdate(call=each.id, status="completed", detail=""))

    def on_end(self, run: int, *, is_finished: bool) -> None:
        if is_finished:
            self.on_reply(run)
        for each in self._open.pop(run, []):
            if each.status in (None, "in_progress"):
                self._send(CallUpdate(call=each.id, status="failed", detail="The run has ended."))

    def close(self) -> None:
        for run in list(self._open):
            self.on_end(run, is_finished=False)

    def _add(self, step: RunStep, tool: str, status: CallStatus, detail: str) -> Shown:
        self._open.setdefault(step["run"], []).append(
            shown := self.begin(tool, self._title(step, tool), status, detail)
        )
        return shown

    def _title(self, step: RunStep, tool: str) -> str:
        return tool if step["soul"] == self._soul else f"{step['soul']}: {tool}"
