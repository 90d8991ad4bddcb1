"""Hermes' `cron/jobs.json`, as a soul's `jobs`. No I/O."""

from pydantic import ValidationError

from bridges.host.messages import Json
from prime.settings.schema import Job
from zoolib.errors import ZooError
from zoolib.text import one_line, parse_json
from zoolib.validation import first_fault

_NOT_KEPT = ("deliver", "skills", "model", "workdir", "context_from", "enabled_toolsets")


def translate(untrusted_text: str) -> tuple[list[Job], dict[str, str]]:
    """Give the jobs that carry over, and the reason for each other job and each lost detail."""
    found = parse_json(untrusted_text)
    found = found.get("jobs") if isinstance(found, dict) else found
    if not isinstance(found, list):
        raise ZooError('expected {"jobs": […]}')
    jobs, left = [], {}
    for number, given in enumerate(found, 1):
        job = given if isinstance(given, dict) else {}
        label = f"job {number}" + (f" ({one_line(str(job['name']), 50)})" if job.get("name") else "")
        try:
            jobs.append(_job(job))
        except ZooError as error:
            left[label] = str(error)
            continue
        if lost := [key for key in _NOT_KEPT if job.get(key) and job[key] != "local"]:
            left[label] = f"it runs, but without its {', '.join(lost)}"
    return jobs, left


def _job(job: Json) -> Job:
    if job.get("enabled", True) is not True or str(job.get("state")).strip().lower() in ("paused", "completed"):
        raise ZooError("it is paused or finished")
    if job.get("script") or job.get("no_agent"):
        raise ZooError("it runs a script; write a duty for that")
    match job:
        case {"schedule": {"kind": "once", "run_at": at}} if not job.get("last_run_at"):
            when = {"at": at}
        case {"repeat": {"times": times}} if times:
            raise ZooError("it runs a fixed number of times, and the jobs of zoo.toml run once or for ever")
        case _:
            when = {"schedule": _schedule(job.get("schedule"))}
    try:
        return Job.model_validate(when | {"prompt": job.get("prompt")})
    except ValidationError as error:
        raise ZooError(first_fault(error)) from None


def _schedule(schedule: object) -> object:
    match schedule:
        case {"kind": "interval", "minutes": int(minutes)}:
            return f"every {minutes}m" if minutes % 60 else f"every {minutes // 60}h"
        case {"kind": "cron", "expr": expression}:
            return expression
        case {"kind": "once"}:
            raise ZooError("it was to run once, and has run or names no time")
        case str():
            return schedule
    raise ZooError(f"its schedule is no interval in whole minutes and no cron line: {one_line(repr(schedule), 80)}")
