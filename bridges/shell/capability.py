"""The `shell` capability runs commands that see the granted folders and the skills, and no key or socket.

`shell_run` takes a command from the soul, so by default it waits for approval. All code enters a sandbox through it.
`shell_recipe` takes only a name, and Prime reads the command from the operator's settings.
`shell_script` takes nothing, and runs the script of the operator's job that the run serves.
"""

import asyncio
import itertools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from bridges.authority.grants import Grants
from bridges.declare import Arguments, Call, Capability, Method, Verdict, remote, tool
from bridges.files.scope import mode_of
from bridges.host.authority import Approval
from bridges.host.sandboxes import UNCONFINED, WORK, Mount
from bridges.run import Run
from bridges.shell import recipes, scripts
from bridges.shell.homes import HOME
from bridges.shell.messages import (
    LONGEST,
    Answer,
    Attend,
    Build,
    BuildResult,
    Command,
    CommandResult,
    ProcessInfo,
    ProcessList,
)
from bridges.shell.terminal import Terminal
from bridges.shell.terminals import Terminals
from bridges.shell.workbench import View
from identities.secrets import Mask
from zoolib.clock import Clock
from zoolib.errors import Denied, ZooError

SPARE_SECONDS = 30  # Of a run's time, left to the soul for dealing with the result.
MAX_LOG_BYTES = 1 << 20
LOG_TAIL_CHARS = 8000
MAX_NAMED = 50
MOST_ALONE = 4  # Commands of one soul at once, each in a sandbox of its own.
_WAITED = "milliseconds in commands"
_LOST = "your processes were killed, since the turn was interrupted or a grant was narrowed"
_ALONE = (
    f"This command ran in a sandbox of its own, with an empty ~. Only what it wrote to your folders or to {HOME} lasts."
)


class Shell(Capability):
    key = "shell"
    never_ask = ("shell_process", "shell_answer", "shell_script")

    def __init__(
        self,
        terminals: Terminals,
        grants: Grants,
        clock: Clock,
        mask: Mask,
        options_of: Callable[[str], Mapping[str, object]],
        job_of: Callable[[Run], Mapping[str, object]] = lambda run: {},
    ) -> None:
        self._job_of = job_of
        self._terminals, self._sandboxes, self._workbench = terminals, terminals.sandboxes, terminals.workbench
        self._grants, self._clock, self._mask, self._options_of = grants, clock, mask, options_of
        self._rooms = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(MOST_ALONE))

    def offers(self, scope: bool) -> dict[str, Method]:
        return {
            name: method for name, method in self.methods().items() if self._sandboxes.enforced or not method.is_tool
        }

    def permit(self, call: Call, method: str, args: Arguments) -> None:
        if not self._sandboxes.enforced:
            raise Denied(UNCONFINED)
        if isinstance(args, Build):
            soul, source = call.run.soul, self._recipe(call, args).source
            if source and source.removeprefix("./").partition("/")[0] not in self._workbench.folders:
                raise ZooError(
                    f"the source {source[:200]!r} starts with no folder's name. Name one with `zoo folders "
                    f"add NAME PATH`, and set souls.{soul}.options.recipes.{args.name}.source to NAME"
                )
            for path, modes in ((f"store/{recipes.BUILDS}/{args.name}", ("rw",)), (source, ("ro", "rw"))):
                if path and mode_of(self._files(call), path) not in modes:
                    fix = f"zoo config set 'souls.{soul}.caps.files.\"{path}\"' {modes[0]}"
                    raise Denied(f"the recipe {args.name} needs {path}, which {soul} does not hold. Run: {fix}")
        if isinstance(args, Answer) or (isinstance(args, Attend) and args.action in ("write", "submit")):
            held = self._grants.live(call.run.holder, self.key)
            if all(self._grants.needs_approval(grant, "shell_run") for grant in held):
                raise Denied("commands need the operator's approval, so no process takes input")

    def must_ask(self, call: Call, method: str, args: Arguments) -> str:
        return self._terminals.changes.must_ask(call) if isinstance(args, Command) else ""

    def home_of(self, approval: Approval) -> Path | None:
        """Give the soul's home, if this waiting call would get it."""
        if approval["method"] != "shell_run" or approval["helper"]:
            return None
        names_home = _names_home(Command.model_validate(approval["arguments"]))
        return self._terminals.homes.root / approval["soul"] if names_home else None

    def for_approval(self, run: Run, method: str, args: BaseModel) -> BaseModel:
        """Spell out the turn's directory and variables, since an approved command gets nothing unseen."""
        if not isinstance(args, Command) or not args.session:
            return args
        if args.background:
            raise ZooError(
                "this command needs the operator's approval, and then runs by itself, so nothing can stay in the "
                "background; start a server with & and use it within one command"
            )
        spelled: dict[str, object] = {"session": False}
        if terminal := self._terminals.find(run):
            directory = terminal.directory_for(args.workdir)
            exported = {name: value or "" for name, value in terminal.state.variables.items()}
            spelled |= {"workdir": "" if directory == WORK else directory, "env": exported | args.env}
        else:
            self._terminals.require_unmoved(run)
        return self.methods()[method].parse(self._mask.within(args.model_dump() | spelled))

    def provenance(self, run: Run, method: str, args: Arguments) -> str:
        if isinstance(args, Command) and _names_home(args) and not run.helper:
            return f"It uses {HOME}, where {run.soul} keeps files and programs that you have not seen."
        return ""

    def verdict(self, method: str, result: CommandResult | BuildResult) -> Verdict:
        if (status := result["status"]) == 0:
            return Verdict("done")
        return Verdict("failed", "It ran out of time." if status is None else f"It exited with status {status}.")

    @tool
    async def shell_run(self, call: Call, args: Command) -> CommandResult:
        """Run a command. It starts in /tmp/work, with your folders. Other files vanish with its sandbox."""
        if not (args.session and _is_in_run(call)):
            return await self._run_alone(call, args)
        terminal = await self._terminals.of(call)
        with self._waiting(call.run, args.seconds) as seconds:
            result = await terminal.run(args.model_copy(update={"seconds": seconds}))
        self._terminals.remember(call.run, terminal)
        return result

    @tool
    async def shell_process(self, call: Call, args: Attend) -> ProcessInfo | ProcessList:
        """List, read, wait for, write to or kill the commands that this turn has started in the background."""
        if args.action == "list":
            terminal = self._terminals.find(call.run)
            found: ProcessList = {"processes": terminal.background() if terminal else []}
            return found | {"note": _LOST} if self._terminals.has_lost(call.run) else found
        if not args.session_id:
            raise ZooError(f"{args.action} needs a session_id; the action list shows them")
        with self._waiting(call.run, args.timeout) as seconds:
            terminal = self._terminal(call.run)
            return await terminal.recorded(await terminal.attend(args.model_copy(update={"timeout": seconds})))

    @remote
    async def shell_answer(self, call: Call, args: Answer) -> CommandResult:
        """Give a Python script the result of the tool that it called, and follow it as `shell_run` does."""
        terminal = self._terminal(call.run)
        if not (script := terminal.process(args.session_id)).args.python:
            raise ZooError(f"{args.session_id} is no script")
        with suppress(ZooError):  # It has ended, and the result will say how.
            await script.write(json.dumps({"result": args.result}).encode() + b"\n")
        with self._waiting(call.run, math.ceil(script.seconds_left)):
            return await terminal.recorded(await terminal.follow(script))

    @remote
    async def shell_recipe(self, call: Call, args: Build) -> BuildResult:
        """Run one of `options.recipes`. Gives `status`, `folder`, `artifacts` with SHA-256, and the `log`'s end."""
        recipe, builds = self._recipe(call, args), recipes.Builds(self._workbench.folders["store"], args.name)
        written = Mount(builds.store.root, recipes.OUT, True, f"{recipes.BUILDS}/{args.name}")
        view = await self._workbench.view(call, read_only=True)
        async with self._terminals.changes.session(call, [*view.folders, written]) as changes, changes.command():
            return await self._build(call, args, recipe, builds, view)

    @remote
    async def shell_script(self, call: Call, args: Arguments) -> CommandResult:
        """Run the script of the job that this run is for."""
        job = self._job_of(call.run)
        if not job.get("script"):
            raise Denied("this run is for no job that has a script")
        if call.run.count("scripts") > 1:  # Nobody approves it, so no model may repeat what it does.
            raise Denied("the job's script has run already")
        return await self._run_alone(call, scripts.command(str(job["script"]), str(job.get("workdir", ""))))

    async def _build(
        self, call: Call, args: Build, recipe: recipes.Recipe, builds: recipes.Builds, view: View
    ) -> BuildResult:
        build = await asyncio.to_thread(builds.begin)
        seconds = self._time_left(call.run, LONGEST)
        async with self._workbench.program(call, view) as common:
            program = replace(
                common,
                command=recipe.argv,
                mounts=[*common.mounts, Mount(builds.store.root, recipes.OUT, True, build)],
                environment={**common.environment, "OUT": recipes.OUT},
                memory_mb=recipe.memory_mb,
                memory_setting=f"souls.{call.run.soul}.options.recipes.{args.name}.memory_mb",
                scratch_mb=recipe.scratch_mb,
            )
            done = await self._sandboxes.run(program, seconds, keep=MAX_LOG_BYTES)
        timed_out = f"\n[timed out after {seconds:.0f} s, and was killed]"
        ending = timed_out if done.status is None else f"\n[exit status {done.status}]"
        log = self._mask(f"$ {recipe.command}\n{done.output}{ending}\n")
        sums = await asyncio.to_thread(builds.conclude, build, log, succeeded=done.status == 0, keep=recipe.keep)
        named = dict(itertools.islice(sums.items(), MAX_NAMED))
        written = [*named, recipes.SUMS, recipes.LOG] if sums else [recipes.LOG]
        for name in written:
            call.run.wrote(f"store/{build}/{name}")
        return {"status": done.status, "folder": f"store/{build}", "artifacts": named, "log": log[-LOG_TAIL_CHARS:]}

    def _recipe(self, call: Call, args: Build) -> recipes.Recipe:
        return recipes.find(call.run.soul, self._options_of(call.run.soul), args.name)

    def _files(self, call: Call) -> Mapping[str, str]:
        return call.scope_of("files") or {}

    async def _run_alone(self, call: Call, args: Command) -> CommandResult:
        if args.background:
            raise ZooError("only a soul's turn can keep a command in the background")
        view = await self._workbench.view(call)
        with_home = _names_home(args) and (call.approved or _is_in_run(call))
        async with self._rooms[call.run.soul], self._terminals.open(call, view, with_home=with_home) as terminal:
            terminal.has_tools = False
            terminal.notes += [_ALONE] if call.approved else []
            with self._waiting(call.run, args.seconds) as seconds:
                result = await terminal.run(args.model_copy(update={"seconds": seconds}))
        result.pop("directory", None)
        return result

    def _terminal(self, run: Run) -> Terminal:
        if terminal := self._terminals.find(run):
            return terminal
        raise ZooError(_LOST if self._terminals.has_lost(run) else "this turn has no process; each ends with its turn")

    @contextmanager
    def _waiting(self, run: Run, wanted: int) -> Iterator[int]:
        """Give the seconds for which a run may wait for a command. Its deadline, which is for a hang, stands still.

        A helper's cannot be moved, and no run's by more than `LONGEST` in all.
        """
        lent = 0 if run.helper else min(wanted, max(0, LONGEST - run.counts.get(_WAITED, 0) // 1000))
        began = self._clock.steady()
        run.deadline += lent
        try:
            yield wanted if lent == wanted else max(1, int(self._time_left(run, wanted)))
        finally:
            used = min(lent, self._clock.steady() - began)
            run.deadline -= lent - used
            run.count(_WAITED, int(used * 1000))

    def _time_left(self, run: Run, wanted: float) -> float:
        left = run.deadline - self._clock.steady()
        return min(wanted, max(left - SPARE_SECONDS, left / 2))


def _is_in_run(call: Call) -> bool:
    """Whether a run waits for this call. An approved call has none, nor has one from outside: nothing would end it."""
    return not call.approved and call.run.deadline < math.inf


def _names_home(args: Command) -> bool:
    return any(HOME in text for text in (args.command, args.workdir, *args.env.values()))
