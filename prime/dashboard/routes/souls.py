"""A soul's page: its settings, runs, log and buttons."""

import os
from typing import TypedDict, cast

from bridges.host.authority import AuditEntry
from bridges.host.messages import Json, Outcome, RunRecord
from bus.log import SignalLog
from prime.control.api import FleetApi, RunApi
from prime.dashboard.markdown import Node, to_tree
from prime.dashboard.routing import Number, Reader, Routes, Words
from prime.history.runs import Runs
from zoolib.errors import UsageError
from zoolib.folder import Folder, Missing

LOG_BYTES = 64 << 10

routes = Routes(FleetApi.start, FleetApi.stop, FleetApi.restart, RunApi.run_duty)


class SoulAbout(TypedDict):
    name: str
    about: str
    schedule: str


class RunLine(TypedDict):
    id: int
    trigger: str
    kind: str
    started: float
    ended: float | None
    outcome: Outcome | None
    tokens: int
    cost: float
    question: str | None  # Its start.
    result: str | None  # The start of its error or its reply.


class RunDetails(RunRecord):
    prompt: str  # What it was asked or told, as Prime handed it over.
    transcript: list[Json]
    calls: list[AuditEntry]
    reply_tree: list[Node]


@routes.query
def soul(zoo: Reader, name: Words) -> SoulAbout:
    name = zoo.settings.soul_named(name)
    settings = zoo.settings.souls[name]
    return {"name": name, "about": settings.about, "schedule": settings.schedule}


@routes.query
def runs(zoo: Reader, soul: Words, before: Number | None = None) -> list[RunLine]:
    columns = """id, trigger, kind, started, ended, outcome, tokens, cost,
        (SELECT substr(json_extract(data, '$.text'), 1, 200) FROM signals WHERE id = runs.signal) AS question,
        substr(coalesce(error, reply), 1, 200) AS result"""
    Runs(zoo.db)  # A home of an older release lacks the cost.
    return cast(list[RunLine], zoo.newest("runs", columns, "id", {"soul = ?": soul, "id < ?": before}))


@routes.query
def run(zoo: Reader, id: Number) -> RunDetails:
    runs = Runs(zoo.db)
    if (found := runs.get(id)) is None:
        raise UsageError(f"there is no run {id}; old runs are forgotten after oversight.keep_days")
    sql = "SELECT * FROM audit WHERE soul = ? AND run = ? ORDER BY id LIMIT 500"
    calls = cast(list[AuditEntry], zoo.db.rows(sql, found["soul"], id))
    signal = SignalLog(zoo.db).get(found["signal"])
    return {
        **found,
        "prompt": signal.text if signal else "",
        "transcript": runs.transcript(id),
        "calls": calls,
        "reply_tree": to_tree(found["reply"] or ""),
    }


@routes.query
def log(zoo: Reader, soul: Words) -> list[str]:
    try:
        with Folder(zoo.roots.logs).open(f"{zoo.settings.soul_named(soul)}.log") as file:
            start = file.seek(max(0, file.seek(0, os.SEEK_END) - LOG_BYTES))
            lines = file.read(LOG_BYTES).decode(errors="replace").removesuffix("\n").split("\n")
    except Missing:
        return []
    return [line for line in (lines[1:] or lines if start else lines) if line]
