"""The `shell` capability runs commands that see the granted folders and the skills, and no key, socket or network.

`shell_run` takes a command from the soul, so by default it waits for approval. `shell_recipe` takes only a
name, and Prime reads the command from the operator's settings.
"""

import asyncio
import itertools
import stat
from collections.abc import Callable, Mapping, Sequence
from typing import TypedDict

from pydantic import Field

from bridges.declare import Arguments, Call, Capability, Method, Verdict, remote, tool
from bridges.files.scope import mode_of
from bridges.host.sandboxes import UNCONFINED, WORK, Finished, Mount, Program, Sandboxes
from bridges.shell import recipes
from identities.secrets import Mask
from zoolib.clock import Clock
from zoolib.errors import Denied
from zoolib.folder import Folder, Missing, split

LONGEST_BUILD = 6 * 3600
SPARE_SECONDS = 30  # Of a run's time, left to the soul for dealing with the result.
MAX_LOG_BYTES = 1 << 20
LOG_TAIL_CHARS = 8000
MAX_NAMED = 50


class Command(Arguments):
    command: str = Field(min_length=1, max_length=20_000, pattern=r"^[^\x00]*$", description="For /bin/sh")
    seconds: int = Field(60, ge=1, le=600, description="The time limit")


class Build(Arguments):
    name: str = Field(pattern=f"^{recipes.NAME}$")


class CommandResult(TypedDict):
    status: int | None  # None if it ran out of time.
    output: str


class BuildResult(TypedDict):
    status: int | None
    folder: str
    artifacts: dict[str, str]  # The SHA-256 of each.
    log: str


class Shell(Capability):
    key = "shell"

    def __init__(
        self,
        sandboxes: Sandboxes,
        folders: Mapping[str, Folder],
        clock: Clock,
        mask: Mask,
        options_of: Callable[[str], Mapping[str, object]],
        skill_mounts: Callable[[str], Sequence[Mount]],
    ) -> None:
        self._sandboxes, self._folders = sandboxes, folders
        self._clock, self._mask, self._options_of = clock, mask, options_of
        self._skills = skill_mounts

    def offers(self, scope: bool) -> dict[str, Method]:
        return {
            name: method for name, method in self.methods().items() if self._sandboxes.enforced or not method.is_tool
        }

    def permit(self, call: Call, method: str, args: Arguments) -> None:
        if not self._sandboxes.enforced:
            raise Denied(UNCONFINED)
        if isinstance(args, Build):
            soul, source = call.run.soul, self._recipe(call, args).source
            for path, modes in ((f"store/{recipes.BUILDS}/{args.name}", ("rw",)), (source, ("ro", "rw"))):
                if path and mode_of(self._files(call), path) not in modes:
                    fix = f"zoo config set 'souls.{soul}.caps.files.\"{path}\"' {modes[0]}"
                    raise Denied(f"the recipe {args.name} needs {path}, which {soul} does not hold. Run: {fix}")

    def verdict(self, method: str, result: CommandResult | BuildResult) -> Verdict:
        if (status := result["status"]) == 0:
            return Verdict("done")
        return Verdict("failed", "It ran out of time." if status is None else f"It exited with status {status}.")

    @tool
    async def shell_run(self, call: Call, args: Command) -> CommandResult:
        """Run a command with no network. Your folders lie in its working directory; other files vanish afterwards."""
        mounts = await asyncio.to_thread(self._mounts, call.run.soul, self._files(call))
        seconds = self._time_left(call, args.seconds)
        done = await self._sandboxes.run(Program(["sh", "-c", args.command], mounts), seconds)
        return {"status": done.status, "output": done.output + _time_out(done, seconds)}

    @remote
    async def shell_recipe(self, call: Call, args: Build) -> BuildResult:
        """Run one of `options.recipes`. Gives `status`, `folder`, `artifacts` with SHA-256, and the `log`'s end."""
        recipe, builds = self._recipe(call, args), recipes.Builds(self._folders["store"], args.name)
        mounts = await asyncio.to_thread(self._mounts, call.run.soul, dict.fromkeys(self._files(call), "ro"))
        build = await asyncio.to_thread(builds.begin)
        mounts.append(Mount(builds.store.root, recipes.OUT, True, build))
        program = Program(
            recipe.argv, mounts, {"OUT": recipes.OUT}, memory_mb=recipe.memory_mb, scratch_mb=recipe.scratch_mb
        )
        seconds = self._time_left(call, LONGEST_BUILD)
        done = await self._sandboxes.run(program, seconds, keep=MAX_LOG_BYTES)
        ending = _time_out(done, seconds) or f"\n[exit status {done.status}]"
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

    def _mounts(self, soul: str, files: Mapping[str, str]) -> list[Mount]:
        """Return the mounts of a command, outer folders first. A single file or a missing folder gets none."""
        mounts = list(self._skills(soul))
        for name in sorted(files, key=split):
            root, _, beneath = name.partition("/")
            mounts.append(Mount(self._folders[root].root, f"{WORK}/{name}", mode_of(files, name) == "rw", beneath))
        return list(filter(_is_folder, mounts))

    def _time_left(self, call: Call, wanted: float) -> float:
        left = call.run.deadline - self._clock.steady()
        return min(wanted, max(left - SPARE_SECONDS, left / 2))


def _is_folder(mount: Mount) -> bool:
    try:
        return (
            stat.S_ISDIR(Folder(mount.source).stat(mount.beneath).st_mode) if mount.beneath else mount.source.is_dir()
        )
    except (Missing, Denied):
        return False


def _time_out(done: Finished, seconds: float) -> str:
    return f"\n[timed out after {seconds:.0f} s, and was killed]" if done.status is None else ""
