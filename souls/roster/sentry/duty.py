"""Calls the roll, and checks disk, memory, load and mounts."""

from contextlib import suppress
from typing import Any

from identities.errors import Denied, UsageError
from identities.text import to_json
from souls.roster.habits import judge, send_once
from souls.work import Work

MIB = 1 << 20
EXPLAIN = "Explain in a few sentences what most likely causes these anomalies, and what the operator should do first."


def run(work: Work) -> str:
    roll, host = work.call("fleet_roll_call"), work.call("fleet_host")
    for name, answer in roll.items():
        if answer == "silent":
            work.alert(f"silent-{name}", f"{name} did not answer the roll call. See `zoo logs {name}`.")
    if (free := host["memory"]["free"] // MIB) < work.options["least_memory_mb"]:
        work.alert("memory", f"Only {free} MiB of memory are free.")
    if host["load"] > work.options["most_load"]:
        work.alert("load", f"The host is overloaded: {host['load']:.0f} tasks wait for each core.")
    _check_folders(work, host["folders"])

    absent = "".join(f", {name} {answer}" for name, answer in roll.items() if answer != "present")
    disk = min((folder["free"] for folder in host["folders"].values() if folder.get("writable")), default=0) // MIB
    lines = [
        f"Roll call: {list(roll.values()).count('present')} of {len(roll)} present{absent}.",
        f"Host: {disk:,} MiB of disk and {free:,} MiB of memory free.",
    ]
    anomalies = work.alerts | _alerts_of_others(work)
    lines += anomalies.values()
    return "\n".join([*lines, _explain(work, anomalies, "\n".join([*lines, to_json(host)]))]).strip()


def _alerts_of_others(work: Work) -> dict[str, str]:
    alerts = work.call("fleet_status")["alerts"]
    return {alert["cause"]: alert["text"] for alert in alerts if not alert["cause"].startswith(f"duty:{work.name}:")}


def _explain(work: Work, anomalies: dict[str, str], facts: str) -> str:
    """A new explanation also goes into Scribe's log."""
    before = work.memory.get("judgement", {}).get("text")
    explanation = judge(work, anomalies, EXPLAIN, facts)
    if explanation and explanation != before and work.holds("signal_send"):
        with suppress(Denied, UsageError):  # Scribe may be switched off, or out of reach.
            send_once(work, "alert", "scribe", cause="explanation", text=explanation)
    return explanation


def _check_folders(work: Work, folders: dict[str, dict[str, Any]]) -> None:
    mounted = set(work.memory.get("mounted", []))
    for name, folder in folders.items():
        if not folder["present"] or (name in mounted and not folder["own_mount"]):
            work.alert(f"mount-{name}", f"The folder {name} is gone, or its disk is no longer mounted.")
        elif not folder["writable"] and name != "shared_ro":
            work.alert(f"mount-{name}", f"The folder {name} has become read-only.")
        elif folder["writable"] and folder["free"] // MIB < work.options["least_disk_mb"]:
            work.alert("disk", f"Only {folder['free'] // MIB} MiB of disk are free under {name}.")
    work.memory["mounted"] = sorted(mounted | {name for name, f in folders.items() if f.get("own_mount")})
