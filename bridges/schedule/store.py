"""Stores the jobs that souls have set, and the state of each one-off job of zoo.toml."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from datetime import tzinfo
from typing import Protocol

from bridges.host.delivery import ReplyTo
from bridges.schedule.job import Job, WrittenJob, with_states
from bus.labels import Labels
from zoolib.database import Database, Row, Schema
from zoolib.text import to_json

GRACE_SECONDS = 86400  # A one-off job that is new to the Zoo still runs if it is overdue by no more than this.
MAX_DONE = 50  # Of each soul's own jobs.

SCHEMA = Schema(
    "job_book",
    [
        """
        CREATE TABLE job_book (
            soul TEXT NOT NULL, key TEXT NOT NULL, schedule TEXT NOT NULL, prompt TEXT NOT NULL, place TEXT NOT NULL,
            name TEXT NOT NULL, origin TEXT NOT NULL, is_private INTEGER NOT NULL, state TEXT NOT NULL,
            runs_left INTEGER, changed REAL NOT NULL, UNIQUE (soul, key));
        CREATE TABLE job_changes (soul TEXT NOT NULL, at REAL NOT NULL);
        CREATE TABLE jobs_read (at REAL NOT NULL)
        """,
        "ALTER TABLE job_book ADD labels TEXT NOT NULL DEFAULT ''",
    ],
)


class _Soul(Protocol):
    @property
    def jobs(self) -> Sequence[WrittenJob]: ...


class JobSettings(Protocol):
    """What this bridge reads of zoo.toml."""

    @property
    def fleet(self) -> Mapping[str, _Soul]: ...
    @property
    def zone(self) -> tzinfo: ...


class JobStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate(SCHEMA)

    def own(self, soul: str | None = None) -> list[Job]:
        """List the jobs that this soul, or any, has set."""
        return self._select("origin != '' AND soul = coalesce(?, soul)", soul)

    def written(self, settings: JobSettings, now: float) -> list[Job]:
        """List the jobs of zoo.toml with their states. It writes nothing."""
        written = (Job.written(name, job) for name, soul in settings.fleet.items() for job in soul.jobs)
        last_read = self._db.value("SELECT at FROM jobs_read") if self._db.has(SCHEMA) else None
        earliest = min(last_read or now, now - GRACE_SECONDS)  # Whatever was written since then was not yet overdue.
        jobs = {job.id: job for job in written}
        return with_states(list(jobs.values()), self._select("origin = ''"), settings.zone, earliest)

    def take_up(self, written: Sequence[Job], now: float) -> list[Job]:
        """Store the states of the jobs of zoo.toml, and give those that are missed from now on.

        One that has run is remembered for a while after it is taken out, so that it may be put back.
        """
        known = {job.id for job in self._select("origin = ''")}
        with self._db.transaction():
            self._db.run("DELETE FROM job_book WHERE origin = '' AND state = 'active'")
            for job in written:
                self.save(job, now)
            self._db.run("DELETE FROM jobs_read")
            self._db.insert("jobs_read", at=now)
        return [job for job in written if job.state == "missed" and job.id not in known]

    def save(self, job: Job, now: float) -> None:
        """Store a job. Of one in zoo.toml only the state is needed, and only if it runs once."""
        if not (job.origin or job.times.at):
            return
        row = asdict(job if job.origin else replace(job, prompt="", given=None))
        del row["given"]
        with self._db.transaction():
            self.remove(job)
            self._db.insert(
                "job_book", **row | {"place": to_json(row["place"]), "labels": job.labels.dump()}, changed=now
            )
            sql = """DELETE FROM job_book WHERE rowid IN (SELECT rowid FROM job_book
                WHERE soul = ? AND origin != '' AND state = 'done' ORDER BY rowid DESC LIMIT -1 OFFSET ?)"""
            self._db.run(sql, job.soul, MAX_DONE)

    def remove(self, job: Job) -> None:
        self._db.run("DELETE FROM job_book WHERE soul = ? AND key = ?", job.soul, job.key)

    def count_change(self, soul: str, now: float) -> None:
        self._db.insert("job_changes", soul=soul, at=now)

    def changes(self, soul: str, since: float, now: float) -> int:
        sql = "SELECT count(*) FROM job_changes WHERE soul = ? AND at BETWEEN ? AND ?"
        return int(self._db.value(sql, soul, since, now))

    def prune(self, before: float, written: Sequence[Job]) -> None:
        """Forget the jobs that ended long ago, but for those that zoo.toml still has."""
        self._db.run("DELETE FROM job_changes WHERE at < ?", before)
        kept = {job.id for job in written}
        for job in self._select("state IN ('done', 'missed') AND changed < ?", before):
            if job.id not in kept:
                self.remove(job)

    def _select(self, condition: str, *values: object) -> list[Job]:
        if not self._db.has(SCHEMA):  # A reader may find the database of an older version.
            return []
        return list(map(_job, self._db.rows(f"SELECT * FROM job_book WHERE {condition} ORDER BY rowid", *values)))


def _job(row: Row) -> Job:
    place = json.loads(row["place"])
    fields = {name: value for name, value in row.items() if name != "changed"}
    labels = Labels.load(row.get("labels"))
    return replace(Job(**fields), labels=labels, place=place and ReplyTo(**place), is_private=bool(row["is_private"]))
