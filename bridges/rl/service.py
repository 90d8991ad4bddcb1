"""Keeps the open episodes of reinforcement learning, and discards each copy once its episode is over."""

import asyncio
import itertools
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from bridges.authority.audit import Audit
from bridges.authority.gate import Gate
from bridges.authority.grants import Grants
from bridges.delegate.process import NewHelper
from bridges.host.api import Config, Roster, Souls
from bridges.host.events import Events
from bridges.host.paths import Home, Roots
from bridges.host.service import Service
from bridges.model.service import Models
from bridges.rl.api import RlApi, Rollout
from bridges.rl.capability import Environment, EpisodeHost, Start, StepResult
from bridges.rl.settings import RlSettings
from bus.signal import OPERATOR
from identities.secrets import Mask
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.errors import Busy, Denied
from zoolib.folder import Folder

if TYPE_CHECKING:
    from bridges.rl.copy import Workspace
    from bridges.rl.episode import Episode

TASKS = "tasks"  # The operator's own, in the Zoo's home.
SWEEP_SECONDS = 1


@dataclass(eq=False)
class Episodes(Service, RlApi, EpisodeHost):
    settings: Config[RlSettings]
    roster: Config[Roster]
    home: Home
    roots: Roots
    folders: Mapping[str, Folder]
    clock: Clock
    events: Events
    mask: Mask
    audit: Audit
    grants: Grants
    souls: Souls
    models: Models
    gate: Gate
    new_helper: NewHelper

    def __post_init__(self) -> None:
        self._open: dict[str, Episode] = {}
        self._workspaces: dict[str, Workspace] = {}
        self._copies = self.home.run / "episodes"
        self._bell = Bell()
        shutil.rmtree(self._copies, ignore_errors=True)  # What the last Prime left.

    async def serve(self) -> None:
        try:
            while True:
                for episode in [each for each in self._open.values() if self._has_ended(each)]:
                    await episode.discard()
                    del self._open[episode.id]
                    self.events.changed.publish(None)
                await self._bell.wait(SWEEP_SECONDS if self._open else None)
        finally:  # A model call must count its cost while the database is still open.
            await asyncio.gather(*(episode.stop() for episode in self._open.values()))

    async def rollout(self, soul: str, task: str, case: Annotated[int, Field(ge=0)] = 0) -> Rollout:
        soul = self.roster().soul_named(soul)
        id = (await self.reset(OPERATOR, soul, task, case))["episode"]
        try:
            self.audit.record(OPERATOR, "call", Environment.key, "rollout", f"{task} on {soul}, episode {id}")
            while not (await self.step(id, None))["done"]:
                pass
            return await self.score(id)
        finally:
            self._end(id)

    async def reset(self, owner: str, soul: str, task: str, case: int) -> Start:
        from bridges.rl.episode import Episode
        from bridges.rl.task import load_task

        self._require_ready(soul)
        loaded = await asyncio.to_thread(load_task, self.home.root / TASKS, task)
        episode = Episode(
            await self._free_workspace(),
            owner,
            soul,
            task,
            loaded,
            case,
            self.settings,
            self.roster,
            self.roots,
            self.folders,
            self.clock,
            self.mask,
            self.grants,
            self.new_helper,
        )
        self._open[episode.id] = episode
        self._bell.ring()
        try:
            return await episode.begin()
        except BaseException:
            self._end(episode.id)
            raise

    async def step(self, id: str, text: str | None) -> StepResult:
        self._require_ready((episode := self._episode(id)).run.soul)
        return await episode.step(text)

    async def score(self, id: str) -> Rollout:
        outcome = await self._episode(id).outcome()
        self._end(id)
        return outcome

    def task_of(self, owner: str, id: str) -> str:
        if (episode := self._episode(id)).owner != owner:
            raise Denied(f"the episode {id} is another's")
        return episode.name

    def _episode(self, id: str) -> "Episode":
        if id not in self._open or self._open[id].is_over:
            raise Denied(f"no episode {id!r} is open: it was scored or left idle, or its soul was paused or stopped")
        return self._open[id]

    def _end(self, id: str) -> None:
        if id in self._open:
            self._open[id].is_over = True
            self._bell.ring()

    def _has_ended(self, episode: "Episode") -> bool:
        soul = episode.run.soul
        is_revoked = episode.owner != OPERATOR and not self.grants.live(episode.owner, Environment.key)
        is_held = soul not in self.roster().fleet or bool(self.souls.hold_on(soul))
        return episode.is_over or episode.is_abandoned or is_revoked or is_held

    def _require_ready(self, soul: str) -> None:
        self.souls.require_free(soul)
        self.models.require_usable(soul)

    async def _free_workspace(self) -> "Workspace":
        """Return a workspace that no episode uses. It waits only for an episode that is being discarded."""
        from bridges.rl.copy import Workspace

        most, episodes = self.settings().max_episodes, self._open.values()
        await self.events.until(lambda: len(episodes) < most or not any(each.is_over for each in episodes))
        if len(episodes) >= most:
            raise Busy(f"{most} episodes are open already (rl.max_episodes); score some first")
        taken = {episode.workspace.program for episode in episodes}
        program = next(name for n in itertools.count(1) if (name := f"episode.{n}") not in taken)
        if program not in self._workspaces:
            self._workspaces[program] = Workspace(program, self._copies / program, self.gate, self.mask)
        return self._workspaces[program]
