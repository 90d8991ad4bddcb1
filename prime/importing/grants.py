"""Works out the grants that let a soul do what its profile did, and applies them once the operator agrees."""

from collections.abc import Iterator, Mapping
from typing import Any

from bridges.authority.credentials import Credential, store_pool
from bridges.files.scope import mode_of
from bridges.host import hosts, web_rules
from bridges.host.paths import Home
from prime.home.presets import fit_budget
from prime.home.secrets import secret_store
from prime.importing import supplies
from prime.importing.profile import Profile
from prime.importing.soul import SECRETS, Grant, Report, Target
from prime.settings import edit
from prime.settings.load import load
from prime.settings.schema import Caps

_MEANINGS = {
    "shell": "run commands in a sandbox",
    "web": "read any public host; a write waits for you",
    "network": "let its commands and its browser read any public host; a write waits for you",
    "search": "search the web",
    "browser": "drive a browser",
    "memory": "keep memories",
    "sessions": "search its earlier conversations",
    "schedule": "set reminders and jobs",
    "own_skills": "write skills, each with your approval",
    "delegate": "start helpers",
    "todo": "keep a plan",
}


def offer(to: Target, profile: Profile, folders: Mapping[str, str], tools: list[str]) -> list[Grant]:
    """Give what the soul lacks of the profile's tools and folders. Nothing that it holds is narrowed."""
    soul = to.settings.souls.get(to.soul)
    wanted = profile.toolsets.caps(name for each in profile.all_toolsets for name in each)
    if any(each.job.script for each in profile.jobs):
        wanted |= {"shell", "network"}
    places = {f"store/{to.soul}": "", **folders} if "files" in wanted else {}
    places |= {name: path for name, path in folders.items() if any(each.workdir == path for each in profile.jobs)}
    asked = [host for each in profile.jobs for host in profile.uses.hosts_of(each.job)]
    found = _lacking((soul.caps if soul else Caps()).model_dump(), wanted, places, tools, ["*", *asked])
    grants = [Grant(("souls", to.soul, "caps", cap), value, meaning) for cap, value, meaning in found]
    return grants + supplies.offer(to, profile, has_commands="shell" in wanted)


def apply(home: Home, report: Report) -> None:
    store = secret_store(load(home).paths.under(home))
    for grant in report.grants:
        if grant.setting[0] == SECRETS:
            credential = Credential(**grant.value)
            store_pool(store, credential, store.read()[f"env {report.soul} {credential.variable}"])
    edit.change(home, {grant.setting: grant.value for grant in report.grants if grant.setting[0] != SECRETS})
    report.granted = True
    if report.soul and (budget := fit_budget(home, report.soul)):
        report.notes.append(budget)


def _lacking(
    held: Mapping[str, Any], wanted: set[str], folders: Mapping[str, str], tools: list[str], asked: list[str]
) -> Iterator[tuple[str, object, str]]:
    if new := {name: path for name, path in folders.items() if mode_of(held["files"], name) != "rw"}:
        shown = ", ".join(f"{name} ({path})" if path else name for name, path in new.items())
        yield "files", held["files"] | dict.fromkeys(new, "rw"), f"read and change {shown}"
    for cap in filter(wanted.__contains__, _MEANINGS):
        if cap in ("web", "network"):
            if added := _uncovered(held[cap], asked):
                also = ", ".join(host for host in added if host != "*")
                yield cap, held[cap] + added, _MEANINGS[cap] + (also and f". Its jobs also read {also}")
        elif not held[cap]:
            yield cap, True, _MEANINGS[cap]
    if "shell" in wanted and not held["shell"] and "shell" in held["approve"]:
        rest = [name for name in held["approve"] if name != "shell"]
        yield "approve", rest, "its commands do not wait for you; `zoo undo` takes their changes back"
    if more := [tool for tool in tools if tool not in held["mcp"]]:
        yield "mcp", held["mcp"] + more, f"call {', '.join(more)}"


def _uncovered(scope: list[str], asked: list[str]) -> list[str]:
    """Give the entries to add. `*` covers no other port and no private address, which a job may name."""
    held, added = list(web_rules.places(scope)), []
    for entry in asked:
        place = hosts.parse_entry(entry)
        if entry not in scope and not any(each.covers(place) for each in held):
            held.append(place)
            added.append(entry)
    return added
