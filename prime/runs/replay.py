"""Keeps each run's tape, and has its soul play it again."""

import asyncio
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from bridges.host.api import Config
from bridges.host.events import Events
from bridges.host.result import Closing
from bridges.host.service import Service
from identities.secrets import Mask
from prime.control.api import ReplayApi
from prime.history.runs import Runs
from prime.settings.schema import Settings
from prime.supervision.fleet import Fleet
from prime.supervision.lifecycle import Event, Phase
from zoolib.database import Database, Schema
from zoolib.errors import UsageError, ZooError

MOST_KEPT_BYTES = 256 << 20
TRIM_EVERY = 200
WAKE_SECONDS = 30
REPLAY_SECONDS = 60

SCHEMA = Schema(
    "replay",
    [
        "CREATE TABLE tapes (run INTEGER PRIMARY KEY, size INTEGER NOT NULL, tape TEXT NOT NULL)",
        "CREATE INDEX tape_sizes ON tapes (size)",  # So that their sum reads no tape.
    ],
)


class _Step(BaseModel):
    call: int
    recorded: str | None
    replayed: str | None
    answer: str
    same: bool


class _Replayed(BaseModel):
    """What the soul reports."""

    reply: str = ""
    error: str | None = None
    steps: list[_Step] = Field(max_length=2000)


@dataclass(eq=False)
class Replays(Service, ReplayApi):
    settings: Config[Settings]
    db: Database
    events: Events
    mask: Mask
    runs: Runs
    fleet: Fleet

    def __post_init__(self) -> None:
        self.db.migrate(SCHEMA)
        self.events.run_closed.listen(self._keep)

    async def replay(self, run: int) -> dict[str, Any]:
        record = self.runs.get(run)
        if record is None:
            raise UsageError(f"there is no run {run}; `zoo runs` lists them")
        tape = self.db.value("SELECT tape FROM tapes WHERE run = ?", run)
        if tape is None:
            raise ZooError(f"run {run} has no tape: it is not over, was cut short, read too much, or is too old")
        try:
            again = _Replayed.model_validate(await self._play(self.settings().soul_named(record["soul"]), tape))
        except ValidationError:
            raise ZooError(f"{record['soul']} gave a malformed account of the replay") from None
        found = self.mask.within(again.model_dump())
        differences = [
            {"at": f"call {step['call']}", "recorded": step["recorded"], "replayed": step["replayed"]}
            for step in found["steps"]
            if not step["same"]
        ]
        if found["error"] and (record["error"] or "").startswith(found["error"]):
            record["error"] = found["error"]  # The rest is Prime's note that the work would be tried again.
        differences += [
            {"at": f"the {part}", "recorded": record[part], "replayed": found[part]}
            for part in ("reply", "error")
            if record[part] != found[part]
        ]
        return {"run": run, "soul": record["soul"], "diverged": bool(differences), "divergences": differences, **found}

    async def prune(self, before: float) -> None:
        sql = """DELETE FROM tapes WHERE run IN (
            SELECT run FROM tapes WHERE run < (SELECT coalesce(min(id), 9e18) FROM runs) LIMIT 200)"""
        while self.db.run(sql).rowcount:
            await asyncio.sleep(0)

    async def _play(self, soul: str, tape: str) -> object:
        self.fleet.require_free(soul)
        self.fleet.keep_awake(soul, WAKE_SECONDS + REPLAY_SECONDS)
        member = self.fleet.members[soul]
        if not await self.events.until(
            lambda: member.life.phase is Phase.READY and not member.occupation, WAKE_SECONDS
        ):
            raise ZooError(f"{soul} is {self.fleet.state(soul)}; try again when it is idle")
        try:
            return await asyncio.wait_for(member.wire.call("replay", tape), REPLAY_SECONDS)
        except TimeoutError:
            member.feed(Event.UNWANTED)
            raise ZooError(f"the replay did not end within {REPLAY_SECONDS} s, so {soul} was restarted") from None

    def _keep(self, closing: Closing) -> None:
        if tape := closing.result.tape:
            self.db.insert("tapes", run=closing.run.id, size=len(tape), tape=tape)
        if closing.run.id % TRIM_EVERY == 0:
            with self.db.transaction():
                surplus = self.db.value("SELECT total(size) FROM tapes") - MOST_KEPT_BYTES
                while surplus > 0:
                    surplus -= self.db.value(
                        "DELETE FROM tapes WHERE run = (SELECT min(run) FROM tapes) RETURNING size"
                    )
