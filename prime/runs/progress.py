"""Tells whoever follows a task what its runs are doing, as `events.progress`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import cast

from bridges.authority.gate import Gate
from bridges.host.events import Events
from bridges.host.messages import RunRecord
from bridges.host.tasks import CallStatus, LiveRun, RunEnded, RunStarted, RunStep, TextPiece, ToolCall, ToolUse
from bridges.model.request import Answer
from bridges.run import Run
from bus.requests import OpenRequests
from zoolib.errors import ZooError
from zoolib.text import parse_json, to_json

MAX_DETAIL_CHARS = 4000
MAX_NAME_CHARS = 100
MAX_KEPT_CHARS = 100_000  # Of a run's text, for a follower who comes late.
_UNSHOWN = ("model", "fleet")  # Capabilities whose calls say nothing of the work.
_STATUS: dict[str, CallStatus] = {"call": "started", "waiting": "waiting", "done": "done"}


@dataclass
class _Live:
    started: RunStarted
    said: str = ""
    call: str = ""
    fault: str = ""  # Why its latest call failed, until its tool has failed too.
    tools: dict[str, list[str]] = field(default_factory=dict)  # Of the latest reply: the soul's, and each helper's.


@dataclass(eq=False)
class ProgressFeed:
    events: Events
    gate: Gate
    requests: OpenRequests

    def __post_init__(self) -> None:
        self._live: dict[int, _Live] = {}  # By run.
        self.events.run_started.listen(self._on_start)
        self.events.run_ended.listen(self._on_end)
        self.events.text.listen(self._on_text)
        self.gate.watchers.append(self._on_call)

    def so_far(self, request: str) -> Iterator[RunStarted | TextPiece]:
        """Give what a follower who comes now has missed of the runs that are under way."""
        for live in self._live.values():
            if live.started["request"] == request:
                yield live.started
                if live.said:
                    yield _piece(live.started, live.said)

    def live_runs(self, task: str) -> list[LiveRun]:
        found = (live for live in self._live.values() if live.started["task"] == task)
        return [
            LiveRun(run=its.started["run"], soul=its.started["soul"], said=its.said, call=its.call) for its in found
        ]

    def _on_start(self, run: RunRecord) -> None:
        if root := self.requests.root_of(run["serves"]):
            started: RunStarted = {
                "event": "started",
                "task": root.thread,
                "request": root.id,
                "run": run["id"],
                "soul": run["soul"],
                "kind": run["kind"],
                "is_asked": (root.id, root.receiver) == (run["serves"], run["soul"]),
            }
            self._live[run["id"]] = _Live(started)
            self.events.progress.publish(started)

    def _on_end(self, run: RunRecord) -> None:
        if live := self._live.pop(run["id"], None):
            ended = RunEnded(**_step(live.started), event="ended", outcome=run["outcome"], error=run["error"])
            self.events.progress.publish(ended)

    def _on_text(self, piece: tuple[Run, str]) -> None:
        run, text = piece
        if (live := self._live.get(run.id)) and live.started["is_asked"] and not run.helper:
            if len(live.said) < MAX_KEPT_CHARS:
                live.said += text
            self.events.progress.publish(_piece(live.started, text))

    def _on_call(self, run: Run, event: str, cap: str, method: str, detail: object) -> None:
        """Tell of a call. A duty makes thousands, so of those only the ones that wait for the operator are told."""
        live = self._live.get(run.id)
        if not live or (live.started["kind"] == "duty" and event != "waiting"):
            return
        if (cap, event) == ("model", "done") and isinstance(detail, dict) and "message" in detail:
            self._on_reply(live, run, cast(Answer, detail))
        elif cap not in _UNSHOWN:
            shown = (detail if isinstance(detail, str) else to_json(detail))[:MAX_DETAIL_CHARS]
            status, tools = _STATUS.get(event, "failed"), live.tools.get(run.helper, [])
            fault, live.fault = live.fault, shown if event in ("failed", "denied") else ""
            if event == "tool_failed" and (method not in tools or shown == fault):
                return
            tool = method if method in tools else " or ".join(dict.fromkeys(tools))  # Prime cannot tell which.
            live.call = (tool or method) if status == "started" else ""
            call = ToolCall(**_step(live.started), event="call", method=method, tool=tool, status=status, detail=shown)
            self.events.progress.publish(call)

    def _on_reply(self, live: _Live, run: Run, answer: Answer) -> None:
        """Tell of the tools that a reply calls for. They are read off the reply, so no soul can misname them."""
        used = [call["function"] for call in answer["message"].get("tool_calls") or ()]
        live.tools[run.helper] = names = [each["name"][:MAX_NAME_CHARS] for each in used]
        for name, each in zip(names, used, strict=True):
            arguments = _brief(each["arguments"])[:MAX_DETAIL_CHARS]
            self.events.progress.publish(ToolUse(**_step(live.started), event="tool", tool=name, arguments=arguments))


def _brief(untrusted_arguments: str) -> str:
    """Spell a tool's arguments without nulls, and the short ones first, so that a cut line keeps a path."""
    with suppress(ZooError):
        if isinstance(arguments := parse_json(untrusted_arguments), dict):
            given = (pair for pair in arguments.items() if pair[1] is not None)
            return to_json(dict(sorted(given, key=lambda pair: len(str(pair[1])) > MAX_NAME_CHARS)))
    return untrusted_arguments


def _step(started: RunStarted) -> RunStep:
    return {"task": started["task"], "request": started["request"], "run": started["run"], "soul": started["soul"]}


def _piece(started: RunStarted, text: str) -> TextPiece:
    return TextPiece(**_step(started), event="text", text=text)
