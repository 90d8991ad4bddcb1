"""Hermes' `cron/jobs.json`, as a soul's `jobs`. No I/O."""

import json
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from pydantic import ValidationError

from bridges.host.delivery import INBOX
from bridges.host.messages import Json
from prime.importing.chats import OURS
from prime.importing.config import is_off, names, whole_number
from prime.importing.files import table
from prime.importing.toolsets import Toolsets
from prime.settings.schema import Job
from zoolib.errors import ZooError
from zoolib.text import check_plain, one_line
from zoolib.validation import first_fault

_CARRIED = "name prompt schedule repeat skill skills script no_agent deliver origin enabled enabled_toolsets workdir"
_BOOKKEEPING = ("id", "state", "schedule_display", "created_", "updated_", "paused_", "last_", "next_")
_OF_HERMES = (".hermes/", "HERMES_HOME")
_MOVED = re.compile(
    r"(?:(?:~|\$HOME|/root|/(?:home|Users)/[\w.-]{1,64})/\.hermes(?:/profiles/[\w.-]{1,64})?|\$\{?HERMES_HOME\}?)"
    r"/(scripts|skills)/"
)


@dataclass
class ImportedJob:
    label: str
    key: str  # The same in each import.
    job: Job
    workdir: str  # A path of this machine.
    toolsets: list[str]


def translate(
    untrusted_text: str, toolsets: Toolsets, home_platform: str = "", operator: str = ""
) -> tuple[list[ImportedJob], dict[str, str]]:
    """Give the jobs that carry over, and the reason for each other job and each lost detail.

    `home_platform` is where Hermes delivers what has no chat of its own, and `operator` their id on Telegram.
    """
    jobs, left = [], {}
    for number, entry in enumerate(_entries(untrusted_text), 1):
        given = table(entry)
        label = f"job {number}" + (f" ({one_line(str(given['name']), 50)})" if given.get("name") else "")
        lost = _lost(given)
        try:
            job = _job(given, toolsets, _platform(given, home_platform, operator, lost))
        except ZooError as error:
            left[label] = str(error)
            continue
        key = str(given.get("id") or [job.name, job.schedule, job.at, job.text])
        jobs.append(ImportedJob(label, key, job, str(given.get("workdir") or ""), names(given.get("enabled_toolsets"))))
        left |= {f"{label}'s {what}": why for what, why in lost.items()}
    return jobs, left


def with_our_paths(prompt: str) -> str:
    """Point a prompt's paths to where a command finds the profile's scripts and skills now."""
    return _MOVED.sub(lambda found: "/scripts/" if found[1] == "scripts" else "/skills/own/", prompt)


def is_like(job: Job, other: Job) -> bool:
    """Whether a job of the Zoo is this imported one."""
    has = (other.schedule, other.at, with_our_paths(other.text), other.script)
    return has == (job.schedule, job.at, job.text, job.script)


def _entries(untrusted_text: str) -> list[object]:
    try:
        found = json.loads(untrusted_text, strict=False)  # Like Hermes, it takes a raw line break in a string.
    except (ValueError, RecursionError) as error:
        raise ZooError(f"not valid JSON: {error}") from None
    check_plain(found)
    found = found.get("jobs") if isinstance(found, dict) else found
    if not isinstance(found, list):
        raise ZooError('expected {"jobs": […]}')
    return found


def _lost(given: Json) -> dict[str, str]:
    others = [key for key, value in given.items() if value and key not in _CARRIED.split()]
    others = [key for key in others if not key.startswith(_BOOKKEEPING) and not key.endswith(("_snapshot", "_claim"))]
    lost = dict.fromkeys(others, "a job of the Zoo has no such setting, and uses its soul's model")
    if not given.get("no_agent") and any(word in with_our_paths(str(given.get("prompt"))) for word in _OF_HERMES):
        lost["paths"] = "no soul sees Hermes' home; name a granted folder in its prompt"
    return lost


def _job(given: Json, toolsets: Toolsets, platform: str) -> Job:
    state, script = str(given.get("state")).strip().lower(), _script(str(given.get("script") or "").strip())
    if state == "completed":
        raise ZooError("it is finished")
    fields: Json = {"name": one_line(str(given.get("name") or ""), 200), "script": script, "deliver": platform or INBOX}
    fields["enabled"] = state != "paused" and bool(given.get("enabled", True)) and not is_off(given.get("enabled"))
    needs = {platform} - {""} | ({"network"} if script else set())
    if not given.get("no_agent"):
        fields["skills"] = names(given.get("skill") if given.get("skills") is None else given["skills"])
        fields["prompt"] = with_our_paths(str(given.get("prompt") or (script and "Report on the script's output.")))
        needs |= {"model"} | toolsets.needs(names(given.get("enabled_toolsets")))
    try:
        return Job.model_validate(fields | _timing(given) | {"needs": sorted(needs)})
    except ValidationError as error:
        raise ZooError(first_fault(error)) from None


def _script(written: str) -> str:
    """Give a script's place in `scripts/`, the only folder from which Hermes runs one."""
    if not written.startswith(("/", "~")):
        return written and str(PurePosixPath(written))
    if "/scripts/" not in written:
        raise ZooError("its script lies outside scripts/, where Hermes does not run it either")
    return written.rpartition("/scripts/")[2]


def _timing(given: Json) -> Json:
    match given:
        case {"schedule": {"kind": "once", "run_at": at}} if not given.get("last_run_at"):
            return {"at": at}
        case {"schedule": {"kind": "once"}}:
            raise ZooError("it was to run once, and has run or names no time")
        case {"repeat": {"times": int(times), "completed": done}, "next_run_at": str(at)} if done == times - 1:
            return {"at": at}
        case {"repeat": {"times": times}} if times:
            raise ZooError("it runs a fixed number of times, and the jobs of zoo.toml run once or for ever")
        case {"schedule": {"kind": "interval", "minutes": written}} if minutes := whole_number(written):
            return {"schedule": f"every {minutes}m" if minutes % 60 else f"every {minutes // 60}h"}
        case {"schedule": {"kind": "cron", "expr": schedule}} | {"schedule": str(schedule)}:
            return {"schedule": schedule}
    shown = one_line(repr(given.get("schedule")), 80)
    raise ZooError(f"its schedule is no interval in whole minutes and no cron line: {shown}")


def _platform(given: Json, home_platform: str, operator: str, lost: dict[str, str]) -> str:
    """Give the first of a job's platforms that the Zoo has, if any. What it cannot deliver to is added to `lost`."""
    origin, chosen = table(given.get("origin")), ""
    for target in names(",".join(names(given.get("deliver"))).split(",")):
        name, _, chat = target.partition(":")
        if (name := name.lower()) == "origin" and origin.get("platform"):
            name, chat = str(origin["platform"]).lower(), str(origin.get("chat_id") or "")
        elif name in ("origin", "all"):
            name = home_platform or "local"
        what = f"delivery to {one_line(name, 30)}"
        if name in OURS and chosen in ("", OURS[name]):
            chosen = OURS[name]
            if chat and not (name == "telegram" and chat.isdigit() and operator in ("", chat)):
                lost[f"{what}:{one_line(chat, 40)}"] = "a result goes to whoever is paired, and to no other chat"
        elif name != "local":
            lost[what] = "a result goes to `zoo inbox`, and to at most one of the Zoo's chat platforms"
    return chosen
