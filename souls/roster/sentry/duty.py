"""Calls the roll, and checks disk, memory, load and mounts."""

from contextlib import suppress

from bridges.fleet.capability import FleetFacts
from souls.roster.habits import judge, may_use, send_once, use
from souls.roster.sentry import checks
from souls.work import Work
from zoolib.errors import Denied, UsageError
from zoolib.text import to_json

EXPLAIN = "Explain in a few sentences what most likely causes these anomalies, and what the operator should do first."


def run(work: Work) -> str:
    roll, host = use(work, FleetFacts.fleet_roll_call), use(work, FleetFacts.fleet_host)
    known = [a for a in use(work, FleetFacts.fleet_status)["alerts"] if not a["cause"].startswith(f"duty:{work.name}:")]
    mounted = work.memory["mounts"] = checks.mounts(host, work.memory.get("mounts", {}), work.now.timestamp())
    found = *checks.of_roll(roll, known), *checks.of_host(host, work.options), *checks.of_folders(host, mounted, known)
    for cause, text in found:
        work.alert(cause, text)

    absent = "".join(f", {name} {answer}" for name, answer in roll.items() if answer != "present")
    disk, _ = checks.least_room(host) or (0, "")
    anomalies = work.alerts | {alert["cause"]: alert["text"] for alert in known}
    lines = [
        f"Roll call: {list(roll.values()).count('present')} of {len(roll)} present{absent}.",
        f"Host: {disk:,} MiB of disk and {host['memory']['free'] // checks.MIB:,} MiB of memory free.",
        *anomalies.values(),
    ]
    work.summary = lines[0]
    return "\n".join([*lines, _explain(work, anomalies, "\n".join([*lines, to_json(host)]))]).strip()


def _explain(work: Work, anomalies: dict[str, str], facts: str) -> str:
    """Have the model explain the anomalies. A new explanation also goes into Scribe's log."""
    before = work.memory.get("judgement", {}).get("text")
    explanation = judge(work, anomalies, EXPLAIN, facts)
    if explanation and work.memory["judgement"]["text"] != before and may_use(work, "signal_send"):
        with suppress(Denied, UsageError):  # Scribe may be switched off, or out of reach.
            send_once(work, "alert", "scribe", cause="explanation", text=explanation)
    return explanation
