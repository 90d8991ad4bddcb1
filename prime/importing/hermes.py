"""Imports a whole Hermes home: its main agent, and each of its profiles."""

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path

from bridges.host.paths import Home
from prime.home.setup import initialise
from prime.importing.adopt import Adoption
from prime.importing.soul import Report
from prime.importing.tree import UNUSED
from prime.runs.readiness import jobs_in_files
from prime.settings.load import load
from prime.settings.roster import check_name
from prime.supervision.launch import exclusively
from zoolib.errors import UsageError, ZooError, suggestion
from zoolib.text import one_line

MAIN = "hermes"
_OF_AN_AGENT = ("SOUL.md", "config.yaml", ".env", "cron/jobs.json", "memories/*", "skills/*")


def find_profiles(hermes_home: Path) -> dict[str, Path]:
    """Find the main agent and the profiles of a Hermes home, those of its `profiles` folder, or one profile."""
    folder = hermes_home if hermes_home.name == "profiles" else hermes_home / "profiles"
    names = sorted(os.listdir(folder)) if folder.is_dir() else []
    found = {name: folder / name for name in names if (folder / name).is_dir() and not name.startswith(".")}
    if folder != hermes_home and any(any(hermes_home.glob(pattern)) for pattern in _OF_AN_AGENT):
        name = MAIN if found else hermes_home.name.lstrip(".")
        found = {"default" if name in found else name: hermes_home} | found
    if not found:
        raise UsageError(f"{hermes_home} holds no Hermes agent; name a home like ~/.hermes, or one of its profiles")
    return found


def carry_over(
    home: Home,
    hermes_home: Path,
    say: Callable[[str], None],
    *,
    only: Collection[str] = (),
    new_name: str | None = None,
    dry_run: bool = False,
) -> list[Report]:
    """Make a soul of each agent, and grant nothing. `prime.importing.grants.apply` gives what a report offers."""
    profiles = _chosen(find_profiles(hermes_home), only)
    if new_name and len(profiles) > 1:
        raise UsageError("--as names one soul; choose its profile with --only PROFILE")
    if dry_run:
        reports = _adopt_all(home, profiles, new_name, dry_run)
    else:
        with exclusively(home):
            initialise(home, say)
            reports = _adopt_all(home, profiles, new_name, dry_run)
            initialise(home, say)  # The new souls get their keys and folders.
    if not only:
        reports[0].left |= dict.fromkeys(_strays(hermes_home, profiles.values()), UNUSED)
    return reports


def note_waiting(home: Home, reports: list[Report]) -> None:
    """Add to each report what its soul's jobs still lack, and which of them will not run."""
    for job in jobs_in_files(home, load(home)):
        title = f"{job['id']} ({one_line(job['name'] or job['prompt'], 50)})"
        for report in (report for report in reports if report.soul == job["soul"]):
            if job["lacks"]:
                report.waiting[title] = job["lacks"]
            elif job["state"] in ("paused", "missed"):
                why = "`enabled = true` in zoo.toml starts it" if job["state"] == "paused" else "its time has passed"
                report.notes.append(f"job {title} is {job['state']}; {why}.")


def _chosen(profiles: dict[str, Path], only: Collection[str]) -> dict[str, Path]:
    wanted = {MAIN if name == "default" and name not in profiles else name for name in only}  # Hermes' name for it.
    if unknown := wanted - set(profiles):
        name = min(unknown)[:40]
        raise UsageError(f"there is no profile named {name!r}. {suggestion(name, profiles)}")
    return {name: place for name, place in profiles.items() if name in wanted or not only}


def _strays(hermes_home: Path, places: Collection[Path]) -> list[str]:
    """List what lies beside the profiles, and so belongs to no agent."""
    folders = {place.parent for place in places if place != hermes_home} | ({hermes_home} - set(places))
    found = (folder / name for folder in folders for name in os.listdir(folder))
    return sorted(str(path) for path in found if path not in places and path not in folders)


def _adopt_all(home: Home, profiles: dict[str, Path], new_name: str | None, dry_run: bool) -> list[Report]:
    reports: list[Report] = []
    for name, place in profiles.items():
        try:
            soul = _soul_name(home, new_name or name)
            if any(report.soul == soul for report in reports):
                raise UsageError(f"another profile has become {soul}.")
            report = Adoption(home, place, soul, dry_run=dry_run).run(reports)
        except ZooError as error:
            report = Report(name, left={"the whole profile": f"{error} Try --only {name} --as NAME."})
        report.profile = name
        reports.append(report)
    return reports


def _soul_name(home: Home, profile: str) -> str:
    """Name the soul for a profile. A profile that is named like a soul, or like its alias, becomes that soul."""
    name = re.sub(r"[ .]+", "-", profile.lower())
    name = next((proper for proper, soul in load(home).souls.items() if name in (proper, *soul.aliases)), name)
    check_name(name)
    return name
