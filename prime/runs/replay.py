"""Keeps each run's recording, and has its soul play it again."""

import asyncio
from dataclasses import dataclass
from typing import cast

from pydantic import ValidationError

from bridges.host.api import Config
from bridges.host.events import Events
from bridges.host.messages import RunRecord
from bridges.host.operations import (
    REPLAY,
)
from bridges.host.result import Closing, ReplayResult
from bridges.host.service import Service
from bus.labels import Labels
from identities.secrets import Mask
from prime.control.api import Divergence, Replay, ReplayApi, ReplayedCall
from prime.history.recordings import Recordings
from prime.history.runs import Runs
from prime.settings.schema import Settings
from prime.supervision.fleet import Fleet
from prime.supervision.lifecycle import Event, Phase
from zoolib.errors import UsageError, ZooError

TRIM_EVERY = 200
WAKE_SECONDS = 30
REPLAY_SECONDS = 60


@dataclass(eq=False)
class Replays(Service, ReplayApi):
    settings: Config[Settings]
    events: Events
    mask: Mask
    runs: Runs
    recordings: Recordings
    fleet: Fleet

    def __post_init__(self) -> None:
        self.events.run_closed.listen(self._keep)

    async def replay(self, run: int) -> Replay:
        record = self.runs.get(run)
        if record is None:
            raise UsageError(f"there is no run {run}; `zoo runs` lists them")
        recording = self.recordings.get(run)
        if recording is None:
            raise ZooError(f"run {run} has no recording: it is not over, was cut short, read too much, or is too old")
        try:
            again = ReplayResult.model_validate(await self._play(self.settings().soul_named(record["soul"]), recording))
        except ValidationError:
            raise ZooError(f"{record['soul']} gave a malformed account of the replay") from None
        again = ReplayResult(**self.mask.within(again.model_dump()))
        divergences = _divergences(record, again)
        return {
            "run": run,
            "soul": record["soul"],
            "diverged": bool(divergences),
            "divergences": divergences,
            "reply": again.reply,
            "error": again.error,
            "steps": [cast(ReplayedCall, step.model_dump()) for step in again.steps],
        }

    async def prune(self, before: float) -> None:
        while self.recordings.prune(self.runs.oldest_id()):
            await asyncio.sleep(0)

    async def _play(self, soul: str, recording: str) -> object:
        self.fleet.require_free(soul)
        self.fleet.keep_awake(soul, WAKE_SECONDS + REPLAY_SECONDS)
        member = self.fleet.members[soul]
        if not await self.events.until(
            lambda: member.life.phase is Phase.READY and not member.occupation, WAKE_SECONDS
        ):
            raise ZooError(f"{soul} is {self.fleet.state(soul)}; try again when it is idle")
        member.show_duty()
        member.labels = Labels(outside="a replay", private="a replay")
        try:
            return await asyncio.wait_for(REPLAY.call(member.wire, recording), REPLAY_SECONDS)
        except TimeoutError:
            member.feed(Event.UNWANTED)
            raise ZooError(f"the replay did not end within {REPLAY_SECONDS} s, so {soul} was restarted") from None

    def _keep(self, closing: Closing) -> None:
        if closing.result.tape:
            self.recordings.add(closing.run.id, closing.result.tape)
        if closing.run.id % TRIM_EVERY == 0:
            self.recordings.trim()


def _divergences(record: RunRecord, again: ReplayResult) -> list[Divergence]:
    found = [
        Divergence(at=f"call {step.call}", recorded=step.recorded, replayed=step.replayed)
        for step in again.steps
        if not step.same
    ]
    if record["reply"] != again.reply:
        found.append(Divergence(at="the reply", recorded=record["reply"], replayed=again.reply))
    # Prime may have added to the recorded error that the work would be tried again.
    if record["error"] != again.error and not (again.error and (record["error"] or "").startswith(again.error)):
        found.append(Divergence(at="the error", recorded=record["error"], replayed=again.error))
    return found
