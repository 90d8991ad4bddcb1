"""Keeps each run's tape, and has its soul play it again."""

import asyncio
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field, ValidationError

from bus.database import Schema
from identities.errors import UsageError, ZooError
from prime.attempt import Closing
from prime.part import Part, control
from prime.parts.fleet import Fleet
from prime.supervision.lifecycle import Event, Phase

if TYPE_CHECKING:
    from prime.zoo import Zoo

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


class Replay(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        zoo.db.migrate(SCHEMA)
        zoo.events.run_closed.listen(self._keep)

    @control
    async def replay(self, run: int) -> dict[str, Any]:
        """No run is begun, so Prime would refuse the soul any effect that it attempted."""
        record = self.zoo.runs.get(run)
        if record is None:
            raise UsageError(f"there is no run {run}; `zoo runs` lists them")
        tape = self.zoo.db.value("SELECT tape FROM tapes WHERE run = ?", run)
        if tape is None:
            raise ZooError(f"run {run} has no tape: it is not over, was cut short, read too much, or is too old")
        try:
            again = _Replayed.model_validate(await self._play(self.zoo.settings.soul_named(record["soul"]), tape))
        except ValidationError:
            raise ZooError(f"{record['soul']} gave a malformed account of the replay") from None
        found = self.zoo.mask.within(again.model_dump())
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
        while self.zoo.db.run(sql).rowcount:
            await asyncio.sleep(0)

    async def _play(self, soul: str, tape: str) -> object:
        fleet = self.zoo.part(Fleet)
        fleet.require_free(soul)
        fleet.keep_awake(soul, WAKE_SECONDS + REPLAY_SECONDS)
        member = fleet.members[soul]
        if not await self.zoo.events.until(
            lambda: member.life.phase is Phase.READY and not member.occupation, WAKE_SECONDS
        ):
            raise ZooError(f"{soul} is {fleet.state(soul)}; try again when it is idle")
        try:
            return await asyncio.wait_for(member.wire.call("replay", tape), REPLAY_SECONDS)
        except TimeoutError:
            member.feed(Event.UNWANTED)
            raise ZooError(f"the replay did not end within {REPLAY_SECONDS} s, so {soul} was restarted") from None

    def _keep(self, closing: Closing) -> None:
        db = self.zoo.db
        if tape := closing.result.tape:
            db.insert("tapes", run=closing.run.id, size=len(tape), tape=tape)
        if closing.run.id % TRIM_EVERY == 0:
            with db.transaction():
                surplus = db.value("SELECT total(size) FROM tapes") - MOST_KEPT_BYTES
                while surplus > 0:
                    surplus -= db.value("DELETE FROM tapes WHERE run = (SELECT min(run) FROM tapes) RETURNING size")
