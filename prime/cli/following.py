"""Follows a request in a terminal: shows its progress and result, and puts what it waits for to the operator."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import click

from bridges.host.attachments import StagedFile
from bridges.host.authority import Allowance
from bridges.host.messages import RunSummary, failure_of
from bridges.host.paths import Home
from bridges.host.tasks import Progress, short
from prime.cli.home import database
from prime.cli.output import ReplyStream, reply_stream, say, show_json
from prime.control.api import ApprovalApi, RunApi, TaskApi
from prime.control.client import Client, HungUp, call
from zoolib.errors import ZooError
from zoolib.text import decode, dollars, not_yet_shown, one_line, visible

MAX_LINE_BYTES = 1 << 20
STEP_CHARS = 160
_YES: dict[str, Allowance] = {
    "y": "once",
    "yes": "once",
    "t": "task",
    "task": "task",
    "a": "always",
    "always": "always",
}


@dataclass
class Following:
    home: Home
    as_json: bool
    task: str = ""
    request: str = ""
    _streamed: dict[int, str] = field(default_factory=dict)  # By run.
    _runs: set[int] = field(default_factory=set)

    @cached_property
    def _reply(self) -> ReplyStream:
        return reply_stream()

    def ask(self, soul: str, text: str, thread: str | None, files: Sequence[StagedFile] = ()) -> RunSummary:
        return self.to_its_end(self._asking(soul, text, thread, files))

    def to_its_end(self, begin: Callable[[Client], RunSummary] | None = None) -> RunSummary:
        """Follow until there is a result, or a wait that the operator does not end here. Print that, and give it."""
        run = self._until_rest(begin or self._take_up)
        while run.get("waiting_for") and sys.stdin.isatty() and not self.as_json:
            self._print_reply(run)
            try:
                go_on = self._put_to_operator(run)
            except KeyboardInterrupt:
                call(self.home, TaskApi.cancel_request, self.request)
                raise
            if go_on is None:
                break
            run = self._until_rest(go_on)
        self.conclude(run)
        return run

    def conclude(self, run: RunSummary) -> None:
        """Print the result, and how the work ended or what it waits for."""
        if self.as_json:
            show_json(run)
        else:
            self._print_reply(run)
        self._sum_up(run)

    def show(self, step: Progress) -> None:
        self.task, self.request = step["task"], step["request"]
        if self.as_json or step["event"] == "accepted":
            return
        if step["event"] == "text":
            self._streamed[step["run"]] = self._streamed.get(step["run"], "") + step["text"]
            self._reply.add(step["text"])
        elif step["event"] == "started":
            self._runs.add(step["run"])
            self._end_line()
            if not step["is_asked"] and step["kind"] != "answer":
                self._say(f"  {step['soul']} takes it up (run {step['run']})")
        elif step["event"] == "tool":
            self._say_step(step["soul"], step["tool"], step["arguments"])
        elif step["event"] == "call" and step["status"] == "started" and not step.get("tool"):
            self._say_step(step["soul"], step["method"], step["detail"])
        elif step["event"] == "call" and step["status"] == "failed":
            self._say_step(step["soul"], f"{step.get('tool') or step['method']} failed:", step["detail"])
        elif step["event"] == "ended" and step["error"] and (len(self._runs) > 1 or "tried again" in step["error"]):
            self._say(f"  run {step['run']} of {step['soul']}: {one_line(step['error'], 400)}")

    def _asking(
        self, soul: str, text: str, thread: str | None, files: Sequence[StagedFile] = ()
    ) -> Callable[[Client], RunSummary]:
        return lambda client: client.call(RunApi.ask, soul, text, self.show, thread, files)

    def _take_up(self, client: Client) -> RunSummary:
        return client.call(TaskApi.follow_request, self.request, self.show)

    def _until_rest(self, begin: Callable[[Client], RunSummary]) -> RunSummary:
        while True:
            try:
                return begin(Client(self.home, timeout=None))
            except HungUp:
                if not self.request:
                    raise
                self._say(f"(Prime ended; task {short(self.task)} goes on when it is back)")
                begin = self._take_up
            finally:
                self._end_line()

    def _put_to_operator(self, run: RunSummary) -> Callable[[Client], RunSummary] | None:
        """Have the operator decide or answer, and give the way to follow on. None if they leave it for later."""
        if run["approvals"]:
            return self._take_up if self._decide(run["approvals"][0]) else None
        if not run["question"]:
            return None
        self._say(run["question"])
        answer = read_line("answer (Enter leaves it for later)> ").strip()
        return self._asking(run["soul"], answer, self.task) if answer else None

    def _decide(self, id: int) -> bool:
        from bridges.authority.approvals import Approvals, ending_of
        from zoolib.clock import Clock

        approval = Approvals(database(self.home), Clock()).get(id)
        heading = f"Approval {id}: {approval['soul']} wants to use {approval['cap']}"
        self._say("\n    ".join([heading, *approval["detail"].split("\n")]))
        _drop_typeahead()
        more = f"for the [t]ask, [a]lways trust {visible(approval['party'])}, " if approval["party"] else ""
        choice, _, reason = (
            read_line(f"Approve? [y]es, {more}[n]o and why, or Enter for later> ").strip().partition(" ")
        )
        try:
            if (allow := _YES.get(choice.lower())) and not reason:
                done = Client(self.home, timeout=None).call(ApprovalApi.approve, id=id, allow=allow)
                self._say(one_line(f"Approval {id} {ending_of(done)}", 2 * STEP_CHARS), "  ")
            elif choice.lower().rstrip(",.:") in ("n", "no"):
                call(self.home, ApprovalApi.deny, id=id, reason=reason)
            else:
                return bool(choice)  # Anything else asks again.
        except ZooError as error:  # It may have been decided elsewhere.
            self._say(f"zoo: {error}")
        return True

    def _print_reply(self, run: RunSummary) -> None:
        streamed = self._streamed.get(run["id"], "")
        self._end_line()
        if rest := not_yet_shown(run["reply"] or "", streamed):
            self._streamed[run["id"]] = streamed + rest
            self._reply.add(rest)
            self._end_line()

    def _sum_up(self, run: RunSummary) -> None:
        id = short(run["thread"])
        if run["outcome"] != "ok":
            say(f"zoo: run {failure_of(run)}")
        if waiting_for := run.get("waiting_for"):
            what_to_do = advice(id, run["soul"], waiting_for, run["approvals"], run["question"])
            say(f"Task {id} waits for {waiting_for}. {what_to_do}")
        elif run["outcome"] == "ok" and not self.as_json:
            runs = [run]
            if len(self._runs) > 1:
                runs = [its for its in call(self.home, TaskApi.task, self.task)["runs"] if its["id"] in self._runs]
            files = list(dict.fromkeys(path for its in runs for path in its["files"]))
            tokens, cost = sum(its["tokens"] for its in runs), sum(its["cost"] for its in runs)
            spent = f"{tokens:,} tokens, {dollars(cost)}" if cost else f"{tokens:,} tokens"
            wrote = f"; wrote {', '.join(files[:5])}" if files else ""
            say(f"(run {run['id']}: ok, {spent}{wrote}; task {id})")

    def _say_step(self, soul: str, name: str, detail: str) -> None:
        self._say(one_line(f"{soul}: {name} {detail}", STEP_CHARS), "  ")

    def _say(self, text: str, indent: str = "") -> None:
        self._end_line()
        say(indent + text)

    def _end_line(self) -> None:
        if self._streamed:
            self._reply.end()


def advice(id: str, soul: str, waiting_for: str, approvals: list[int], question: str | None) -> str:
    """Say what the operator can do about a task that waits."""
    if approvals:
        return f"Read it with `zoo approvals`, then `zoo approve {approvals[0]}` or `zoo deny {approvals[0]}`."
    if question:
        return f"The question is: {one_line(question, 2000)}\nAnswer with `zoo ask {soul} --task {id} …`."
    held = re.search(r"(\S+), which is (\w+)", waiting_for)
    cure = held and {"paused": f"resume {held[1]}", "down": "up"}.get(held[2], f"start {held[1]}")
    return f"It goes on {f'after `zoo {cure}`' if cure else 'by itself'}; `zoo cancel {id}` ends it."


def read_line(prompt: str) -> str:
    """Read a line of standard input, which is empty at its end. The prompt is for a terminal."""
    if sys.stdin.isatty():
        click.echo(prompt, nl=False, err=True)
    return decode(sys.stdin.buffer.readline(MAX_LINE_BYTES))


def _drop_typeahead() -> None:
    """Discard what was typed before the question was shown, so that it cannot be taken for a yes."""
    import termios

    termios.tcflush(sys.stdin, termios.TCIFLUSH)
