"""Plays one episode. It leaves behind only its entries in the audit log and the tokens that it spent."""

import asyncio
import secrets
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from bridges.authority.grants import HELPER, Grants
from bridges.authority.unasked import open_scope
from bridges.delegate.process import NewHelper
from bridges.files.capability import Files
from bridges.files.scope import ROOTS, mode_of
from bridges.host.api import Config, Roster
from bridges.host.messages import Json
from bridges.host.paths import Roots
from bridges.host.persona import persona, standing_orders
from bridges.host.result import Result
from bridges.host.trajectory import conversations, trajectory
from bridges.rl.api import Rollout, Score
from bridges.rl.capability import Start, StepResult
from bridges.rl.copy import Workspace
from bridges.rl.settings import RlSettings
from bridges.rl.task import Task
from bridges.run import Run, Share
from bus.signal import PRIME
from identities.secrets import Mask
from zoolib.clock import Clock
from zoolib.errors import Busy, Denied, ZooError
from zoolib.folder import Folder

T = TypeVar("T")
MAX_STEPS = 64


@dataclass(eq=False)
class Episode:
    workspace: Workspace
    owner: str
    soul: str
    name: str
    task: Task
    case: int
    settings: Config[RlSettings]
    roster: Config[Roster]
    roots: Roots
    folders: Mapping[str, Folder]
    clock: Clock
    mask: Mask
    grants: Grants
    new_helper: NewHelper

    def __post_init__(self) -> None:
        self.id = secrets.token_hex(8)
        self.is_over = False
        self._limits, self._number = self.settings(), self.case % len(self.task.cases)
        self._case = self.task.cases[self._number]
        self._scope = self._readable(self.soul)
        holder, share = f"{HELPER}{self.soul}/rl-{self.id}", Share(self._limits.episode_tokens)
        self.run = Run(0, self.soul, f"episode-{self.id}", helper=holder, shares=(share,))
        self._work: asyncio.Task[Any] | None = None
        self._touched = self.clock.steady()
        self._persona, self._steps, self._last = "", 0, Result()
        self._history: list[Json] = []
        self._transcript: list[Json] = []

    @property
    def is_abandoned(self) -> bool:
        return not self._is_busy and self.clock.steady() - self._touched > self._limits.idle_seconds

    async def begin(self) -> Start:
        """Grant the copy its model and files, and copy the folders.

        `files` is given, not derived: a derived grant could wait for approval, and then act on the real folders.
        """
        run = self.run
        for path in self._case.files:
            if not mode_of(self._scope, path):
                raise Denied(f"the task {self.name} needs {path}, which {run.soul} may not read freely")
        self.grants.derive(run.soul, run.holder, "model")
        if self._scope:
            self.grants.give(run.holder, Files.key, self._scope, giver=PRIME)
        await self._do(asyncio.to_thread(self._prepare))
        return {"episode": self.id, "case": self._number, "prompts": self._case.prompts}

    async def step(self, text: str | None) -> StepResult:
        prompts = self._case.prompts
        self._require_ready()
        if self._last.error or self._steps >= (MAX_STEPS if text else len(prompts)):
            raise ZooError("this episode is done; score it")
        self._last = result = await self._do(self._turn(text or prompts[self._steps]))
        self._steps += 1
        self._transcript += result.transcript
        self._history = result.conversation or self._history
        done = result.error is not None or self._steps >= len(prompts)
        return {"reply": result.reply, "error": result.error, "done": done, "score": (await self._judge())["score"]}

    async def outcome(self) -> Rollout:
        self._require_ready()
        last = self._last
        turns = conversations(self._transcript, self._persona, last.tools)
        model, completed = self.roster().model_name(self.run.soul), bool(self._steps) and last.error is None
        score = await self._judge()
        return {
            **trajectory(turns, self.clock.now(), model, completed),
            "soul": self.run.soul,
            "task": self.name,
            "case": self._number,
            "error": last.error,
            **score,
            "tokens": self.run.counts.get("tokens", 0),
        }

    async def stop(self) -> None:
        self.is_over = True
        self.run.abort("the episode has ended")
        await self.workspace.gate.end(self.run)

    async def discard(self) -> None:
        await self.stop()
        self.grants.revoke(self.run.holder)
        if self._work:
            await asyncio.wait([self._work])
        await asyncio.to_thread(self.workspace.clear)

    @property
    def _is_busy(self) -> bool:
        return self._work is not None and not self._work.done()

    def _readable(self, soul: str) -> dict[str, str]:
        """Give what the soul may read freely of the Zoo's own folders. The operator's are never copied."""
        held = open_scope(self.grants, soul, Files.key, "file_read") or {}
        return {name: mode for name, mode in held.items() if name.partition("/")[0] in ROOTS}

    def _require_ready(self) -> None:
        if self._is_busy:
            raise Busy("this episode is in the middle of a step")
        if not Files.narrows(self._scope, self._readable(self.run.soul)):
            raise Denied(f"{self.run.soul} no longer holds the folders that this episode copied")

    async def _do(self, work: Coroutine[Any, Any, T]) -> T:
        """Do work that cannot be cancelled, which `discard` waits for. A caller that leaves ends the episode."""
        self._work = task = asyncio.ensure_future(work)
        try:
            return await asyncio.shield(task)
        except BaseException:
            self.is_over = True
            raise
        finally:
            self._touched = self.clock.steady()

    def _prepare(self) -> None:
        soul = self.run.soul
        self._persona = self.mask(f"{persona(self.roots, soul)}\n\n{standing_orders(self.roots, soul)}".strip())
        self.workspace.fill(self.folders, self._scope, self._case.files, self._limits.max_copy_mb)

    async def _turn(self, text: str) -> Result:
        run = self.run
        run.deadline = self.clock.steady() + self.roster().souls[run.soul].timeout_seconds
        helper = self.new_helper(self.workspace.program, run, self._persona, self._history, self.workspace.gate)
        try:
            result = await helper.perform(run.thread, text)
        finally:
            await self.workspace.gate.end(run)
        return Result(**self.mask.within(result.model_dump()))

    async def _judge(self) -> Score:
        reply = self._last.reply if self._steps and self._last.error is None else None
        return await self._do(asyncio.to_thread(self._case.judge, reply, self.workspace.read))
