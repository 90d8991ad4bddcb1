"""Prints what `zoo reload` would change."""

import time
from collections.abc import Iterator

from bridges.authority.grants import SETTINGS
from bridges.host.paths import Home
from prime.cli.home import database, settings_of
from prime.cli.output import paint, say, show, show_json, write
from prime.home.locks import supervisor_pid
from prime.oversight.preview import GrantChange, Preview, preview
from prime.oversight.reload import last_good_settings, require_same_paths
from zoolib.database import Database
from zoolib.errors import NotRunning
from zoolib.text import one_line, to_json

VALUE_CHARS = 100


def show_preview(home: Home, as_json: bool) -> None:
    """Compare zoo.toml with the settings in force, or while the Zoo is down with those that it last ran by."""
    new, is_up = settings_of(home), supervisor_pid(home)
    if not home.last_good_settings.exists():
        raise NotRunning("zoo.toml is valid, but the Zoo has not run yet, so nothing is in force to compare it with")
    old = last_good_settings(home)
    if is_up:
        require_same_paths(old, new)
    db = database(home) if old.paths == new.paths else Database(old.paths.under(home).database, readonly=True)
    found = preview(old, new, db, time.time())
    if as_json:
        show_json(found)
        return
    for title, lines in _sections(found):
        if lines:
            write(paint(title, bold=True) + "\n")
            show("\n".join(f"  {' '.join(line.splitlines())}" for line in lines))
    is_changed = any(found.values())
    say(
        f"Nothing is applied yet; `zoo {'reload' if is_up else 'up'}` does that."
        if is_changed
        else "Nothing would change."
    )


def _sections(found: Preview) -> Iterator[tuple[str, list[str]]]:
    told_below = {
        *(f"souls.{grant['holder']}.caps" for grant in found["grants"]),
        *(f"souls.{job['soul']}.jobs" for job in found["jobs"]),
        *(f"souls.{soul['soul']}" for soul in found["souls"]),
    }
    settings = (each for each in found["settings"] if ".".join(each["key"].split(".")[:3]) not in told_below)
    yield "Settings", [f"{each['key']}: {_value(each['old'])} -> {_value(each['new'])}" for each in settings]
    yield "Grants", list(map(_grant, found["grants"]))
    yield "Jobs", [f"{job['soul']}, {job['change']}: {job['schedule']}: {job['title']}" for job in found["jobs"]]
    yield "Souls", [f"{soul['soul']}: {soul['change']}" for soul in found["souls"]]
    yield "Dropped, and not restored by undoing the edit", found["dropped"]


def _value(value: object) -> str:
    return "none" if value is None else one_line(to_json(value), VALUE_CHARS)


def _grant(grant: GrantChange) -> str:
    holder, scope = grant["holder"], to_json(grant["scope"])
    if grant["cap"] == "approve":
        return f"{holder} {'must' if grant['change'] == 'gains' else 'need no longer'} ask you for {scope}"
    lent = "" if grant["giver"] == SETTINGS else f", which {grant['giver']} had lent"
    return f"{holder} {grant['change']} {grant['cap']}{'' if grant['scope'] is True else f' {scope}'}{lent}"
