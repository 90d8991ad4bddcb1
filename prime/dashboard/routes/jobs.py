"""Jobs and reminders."""

import time
from typing import TypedDict

from bridges.host.tasks import TaskState
from bridges.schedule.api import JobApi, ShownJob
from bridges.schedule.store import JobStore
from prime.dashboard.routing import Reader, Routes
from prime.history.tasks import TaskStore, stored_holds
from prime.runs.schedules import ScheduleStore

routes = Routes(JobApi.jobs, JobApi.run_job, JobApi.remove_job)


class LastTask(TypedDict):
    id: str
    state: TaskState
    updated: float


class StoredJob(ShownJob):
    last: LastTask | None


@routes.query
def stored_jobs(zoo: Reader) -> list[StoredJob]:
    """List the jobs, each with its latest task. Only Prime knows their next times."""
    jobs, entries = JobStore(zoo.db), ScheduleStore(zoo.db).entries()
    tasks, hold_on = TaskStore.reading(zoo.db), stored_holds(zoo.db)

    def last(soul: str, key: str) -> LastTask | None:
        entry = entries.get((soul, key))
        if not (row := entry and zoo.db.row("SELECT * FROM tasks WHERE id = ?", entry["signal"])):
            return None
        return {"id": row["id"], "state": tasks.summary_of(row, hold_on)["state"], "updated": row["updated"]}

    found = jobs.written(zoo.settings, time.time()) + jobs.own()
    return [{**job.shown(None), "last": last(job.soul, job.key)} for job in found]
