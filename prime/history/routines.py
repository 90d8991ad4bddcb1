"""What each schedule has run and cost, read from the record of tasks."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile

from bridges.fleet.api import Routine
from bridges.inbox.markers import is_silent
from bridges.schedule.job import Job
from bus.signal import PRIME
from prime.history.tasks import DUTY, TITLE_CHARS
from prime.settings.schema import Settings
from zoolib.database import Database, Row
from zoolib.text import one_line


def sum_up(db: Database, settings: Settings, jobs: Sequence[Job], since: float) -> list[Routine]:
    """Sum up each duty and job that is still scheduled. A job is known by its words, which outlast its id."""
    repeating = [job for job in jobs if job.shown(None)["state"] == "active" and not job.times.at]
    planned: list[tuple[str, str, Job | None]] = [(name, soul.schedule, None) for name, soul in settings.fleet.items()]
    planned += [(job.soul, job.schedule, job) for job in repeating if job.soul in settings.fleet]
    done, found = _tasks(db, since), list[Routine]()
    for soul, schedule, job in planned:
        tasks = done[soul, one_line(job.prompt, TITLE_CHARS) if job else DUTY]
        if not tasks or schedule.strip().lower() == "never":
            continue
        failing = sum(1 for _ in takewhile(lambda task: task["state"] == "failed", tasks))
        limit, is_too_slow = settings.souls[soul].timeout_seconds, "timeout_seconds" in (tasks[0]["error"] or "")
        found.append(
            Routine(
                soul=soul,
                job=job.id if job else "",
                schedule=schedule,
                is_yours=not (job and job.origin),
                runs=len(tasks),
                silent=sum(task["silent"] for task in tasks) if job and job.place else 0,
                failing=0 if is_too_slow and tasks[0]["seconds"] < 0.9 * limit else failing,  # It has more time now.
                too_slow_for=limit if is_too_slow else 0,
                task=tasks[0]["id"],
                tokens=sum(task["tokens"] for task in tasks),
                cost=sum(task["cost"] for task in tasks),
            )
        )
    return found


def _tasks(db: Database, since: float) -> dict[tuple[str, str], list[Row]]:
    """Group the scheduled tasks that have ended by soul and title, the latest first."""
    db.connection.create_function("is_silent", 1, is_silent)
    rows = db.rows(
        """SELECT tasks.id, tasks.soul, title, state, substr(tasks.error, 1, 300) AS error, sum(tokens) AS tokens,
        total(cost) AS cost, state = 'done' AND is_silent(coalesce(result, '')) AS silent,
        coalesce(max(ended - started), 0) AS seconds
        FROM tasks JOIN runs ON thread = tasks.id AND serves != ''
        WHERE asker = ? AND updated >= ? AND state != 'cancelled' AND tasks.id NOT IN (SELECT thread FROM open_requests)
        GROUP BY tasks.id ORDER BY updated DESC""",
        *(PRIME, since),
    )
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["soul"], row["title"]].append(row)
    return grouped
