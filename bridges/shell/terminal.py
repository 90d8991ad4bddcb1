"""Runs commands in one open sandbox, and keeps what lasts between them: the shell's state and background processes."""

import asyncio
import json
import posixpath
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TypeVar

from bridges.changes.session import Session
from bridges.host.sandboxes import WORK, Sandbox
from bridges.shell.messages import Attend, Command, CommandResult, ProcessInfo, ToolRequest
from bridges.shell.output import KEPT_CHARS, SHOWN_CHARS
from bridges.shell.process import MAX_REQUEST_BYTES, Process
from bridges.shell.state import State
from identities.secrets import Mask
from zoolib.errors import ZooError
from zoolib.text import check_plain, one_line, parse_json

MAX_PROCESSES = 32  # Commands that run, or whose output something still holds.
MAX_FINISHED = 32  # Background processes whose log is kept.
START_SECONDS = 0.1  # So long a background command gets to fail at once.
NO_TOOLS = "this script runs apart from its turn, as after an approval, so it can call no tool"
R = TypeVar("R", CommandResult, ProcessInfo)


@dataclass(eq=False)
class Terminal:
    sandbox: Sandbox
    changes: Session
    mask: Mask
    state: State = field(default_factory=State)
    has_tools: bool = True  # Whether a soul is there to run the tools that a script calls.
    notes: list[str] = field(default_factory=list)  # For the model, with the next result.

    def __post_init__(self) -> None:
        self._processes: dict[str, Process] = {}
        self._unreported: set[str] = set()  # Background processes whose exit the model has not been told of.

    def directory_for(self, workdir: str) -> str:
        if workdir == "~" or workdir.startswith("~/"):
            return self.sandbox.environment["HOME"] + workdir[1:]
        is_here = workdir.partition("/")[0] in (".", "..") or not workdir
        return posixpath.normpath(posixpath.join(self.state.directory if is_here else WORK, workdir))

    async def run(self, args: Command) -> CommandResult:
        async with self.changes.command():
            result = await self._start(args)
        return await self.recorded(result)

    async def recorded(self, result: R) -> R:
        """Give a result once the changes to files are recorded, with a note of those that were put back."""
        await self.changes.catch_up()
        if news := self.changes.news():
            result["note"] = f"{result.get('note', '')} {news}".strip()
        return result

    async def _start(self, args: Command) -> CommandResult:
        self._make_room()
        given = {"ZOO_COMMAND": args.command, "ZOO_DIRECTORY": self.directory_for(args.workdir)}
        environment = self.state.environment(self.sandbox.environment) | args.env | given
        try:
            process = Process(self.sandbox, args, environment, self.state.definitions, self.mask)
        except OSError as error:
            raise ZooError(f"the command could not be started: {error.strerror}") from None
        self._processes[process.id] = process
        if not args.background:
            return await self.follow(process)
        if await process.wait(START_SECONDS):
            return self._result(process, process.status)
        self._unreported.add(process.id)
        self.notes.append("It is killed when your turn ends, so wait for it with `process` if you need its result.")
        return self._result(process, None) | {"session_id": process.id}

    async def follow(self, process: Process) -> CommandResult:
        """Wait for a command in the foreground, until it exits, runs out of time or calls a tool."""
        loop = asyncio.get_running_loop()
        try:
            while process.seconds_left > 0 and process.status is None:
                began = loop.time()
                await process.wait(process.seconds_left, lambda: process.has_request)
                request = await self._request(process) if process.has_request and process.status is None else None
                process.seconds_left -= loop.time() - began
                if request:
                    return {"status": None, "output": "", "session_id": process.id, "request": request}
        except asyncio.CancelledError:
            process.kill_now()
            raise
        if process.status is None:
            await process.kill()
            return self._result(process, None, f"timed out after {process.args.seconds} s, and was killed")
        before, reported = self.state.directory, State.parse(bytes(process.report), self.sandbox.environment)
        if reported:
            self.state = replace(reported, directory=before) if process.args.workdir else reported
        result = self._result(process, process.status)
        if self.state.directory != before:
            result["directory"] = self.state.directory
        return result

    async def attend(self, args: Attend) -> ProcessInfo:
        """Do one of the actions of `process` on a background process."""
        process, extra = self.process(args.session_id), ""
        match args.action:
            case "wait":
                if not await process.wait(args.timeout, process.take_match):
                    self.notes.append(f"It still runs after {args.timeout} s.")
            case "kill":
                await process.kill()
            case "write" | "submit":
                await process.write((args.data + "\n" * (args.action == "submit")).encode())
            case "close":
                await process.end_input()
        info = _info(process)
        if args.action == "log":
            process.news()
            lines = process.output.end.splitlines(keepends=True)
            page = "".join(lines[-args.limit :] if args.offset is None else lines[args.offset :][: args.limit])
            info["output"], info["total_lines"] = page[-SHOWN_CHARS:], len(lines)
            if len(page) > SHOWN_CHARS:
                extra = f"Only the last {SHOWN_CHARS:,} characters of those lines are shown; ask for fewer."
            elif process.output.size > KEPT_CHARS:
                extra = f"The log has only the last {KEPT_CHARS:,} characters."
        elif args.action in ("poll", "wait", "kill"):
            info["output"] = process.news()
        if process.status is not None:
            self._unreported.discard(process.id)
        if note := self.take_notes(extra, *(f"In the sandbox, {why}." for why in self.sandbox.news())):
            info["note"] = note
        return info

    def background(self) -> list[ProcessInfo]:
        return [_info(process) for process in self._processes.values() if process.args.background]

    def process(self, id: str) -> Process:
        if id not in self._processes:
            known = ", ".join(info["session_id"] for info in self.background()) or "none"
            raise ZooError(f"there is no process {id!r}; processes end with their turn, and this one has: {known}")
        return self._processes[id]

    def take_notes(self, *more: str) -> str:
        for process in (self._processes[id] for id in sorted(self._unreported)):
            if process.status is not None:
                self._unreported.remove(process.id)
                self.notes.append(f"{process.id} has exited with status {process.status}.")
        notes, self.notes = [*self.notes, *more], []
        return " ".join(filter(None, notes))

    def close(self) -> None:
        for process in self._processes.values():
            process.close()

    def _result(self, process: Process, status: int | None, *endings: str) -> CommandResult:
        text = process.news() + "".join(f"\n[{why}]" for why in (*endings, *self.sandbox.news()))
        result: CommandResult = {"status": status, "output": text}
        if note := self.take_notes():
            result["note"] = note
        return result

    async def _request(self, process: Process) -> ToolRequest | None:
        """Take a script's call of a tool. One that cannot go to the soul is refused here."""
        untrusted, why = process.take_request(), f"a call of a tool is plain JSON of up to {MAX_REQUEST_BYTES:,} bytes"
        with suppress(ValueError, ZooError):
            match parse_json(untrusted):
                case {"tool": str(tool), "positional": list(positional), "named": dict(named)} if self.has_tools:
                    check_plain([tool, positional, named])
                    return {"tool": tool, "positional": positional, "named": named}
        with suppress(ZooError):
            await process.write(json.dumps({"refusal": why if self.has_tools else NO_TOOLS}).encode() + b"\n")
        await asyncio.sleep(0.01)  # A script that keeps at it must not keep Prime busy.
        return None

    def _make_room(self) -> None:
        """Forget the commands that are over, but for the latest of the background, and refuse one too many."""
        over = [process for process in self._processes.values() if process.is_over]
        kept = [process for process in over if process.args.background][-MAX_FINISHED:]
        for process in set(over) - set(kept):
            del self._processes[process.id]
            self._unreported.discard(process.id)
        if len(self._processes) - len(kept) >= MAX_PROCESSES:
            raise ZooError(
                f"{MAX_PROCESSES} commands still run; end one with `process`, of {', '.join(self._processes)}"
            )


def _info(process: Process) -> ProcessInfo:
    info: ProcessInfo = {"session_id": process.id, "command": one_line(process.args.command), "status": "running"}
    if process.status is not None:
        info["status"], info["exit_code"] = "exited", process.status
    return info
