"""Passes each request to the soul whose job it is, and its answer back."""

import re

from bridges.fleet.capability import FleetFacts
from bridges.host.messages import GivenSignal, Json
from souls.roster.courier import rounds
from souls.roster.habits import send_once, use
from souls.work import Work
from zoolib.errors import ZooError, suggestion

_ADDRESSED = re.compile(r"\s*@?([\w-]{1,32})\s*[:,]\s*(\S.*)", re.DOTALL)


def run(work: Work) -> str:
    """Chase overdue requests and enter dead letters, or pass on a request for a duty that names a role."""
    if "role" in work.request:
        return _route(work, work.request)
    return f"{rounds.chase(work)}\n{rounds.sort_dead_letters(work)}"


def on_signals(work: Work, signals: list[GivenSignal]) -> str | None:
    has_dead_letter = any(str(signal["data"].get("cause")).startswith("dead-letter:") for signal in signals)
    return rounds.sort_dead_letters(work) if has_dead_letter else None


def on_request(work: Work, signal: GivenSignal) -> str:
    """Pass a request to the role that it names. Without one the model picks a soul, or leads the steps itself."""
    data, names = signal["data"], _directory(work)
    if addressed := _with_role(data, names):
        return _route(work, addressed)
    if not work.has_model:
        roles = ", ".join(name for name, soul in names.items() if name != soul)
        raise ZooError(f'no model is set to pick a soul; open the text with a role, like "advisor: …". Roles: {roles}')
    reply = work.converse(signal)
    picked = reply.strip(" \n.*`\"'").lower()  # A model that calls no tools can still name a soul.
    return _route(work, data | {"role": picked}) if picked in names and not _has_asked(work) else reply


def on_response(work: Work, signal: GivenSignal) -> str:
    """Let the model take the next step of a task that it leads. Otherwise the answer is the result, word for word."""
    served = next((its["data"] for its in use(work, FleetFacts.fleet_thread) if its["served"]), {})
    if work.in_conversation and not _with_role(served, _directory(work)):
        return work.converse(signal)
    data = signal["data"]
    if data.get("outcome") == "partial":
        work.partly_failed(f"{signal['from']}: {data.get('error')}")
    elif data.get("outcome") in ("failed", "cancelled"):
        raise ZooError(f"{signal['from']} {data.get('text')}")
    return str(data.get("text", ""))


def _with_role(data: Json, names: dict[str, str]) -> Json | None:
    """Give a request's data if it names a role: as `role`, or at the start of its text ("librarian: …")."""
    if "role" in data:
        return data
    found = _ADDRESSED.fullmatch(str(data.get("text", "")))
    return data | {"role": found[1], "text": found[2]} if found and found[1].lower() in names else None


def _directory(work: Work) -> dict[str, str]:
    """Map each role, alias and name to a soul. Of several souls in a role, one that can work comes first."""
    souls = [soul for soul in use(work, FleetFacts.fleet_directory) if soul["name"] != work.name]
    best_last = sorted(souls, key=lambda soul: (soul["state"] not in rounds.FIXES, -soul["queued"]))
    roles = {soul["role"]: soul["name"] for soul in best_last}
    aliases = {alias: soul["name"] for soul in reversed(souls) for alias in soul["aliases"]}
    return roles | aliases | {soul["name"]: soul["name"] for soul in souls}


def _route(work: Work, data: Json) -> str:
    role, names = str(data["role"]).strip().lower()[:65], _directory(work)
    soul = role if "@" in role else names.get(role)
    if soul is None:
        raise ZooError(f"no soul has the role {role!r}. {suggestion(role, names)}")
    send_once(work, "request", soul, **{key: value for key, value in data.items() if key != "role"})
    return f"Passed to {soul}."


def _has_asked(work: Work) -> bool:
    asked = [signal["from"] for signal in use(work, FleetFacts.fleet_thread) if signal["signal"] == "request"]
    return asked[-1:] == [work.name]
