"""The Zoo at a glance."""

import time
from typing import Any

import click

from identities.errors import NotRunning
from identities.text import one_line
from prime.cli.client import NoAnswer, call
from prime.cli.kit import command, json_option
from prime.cli.output import Word, paint, relative, show_json, table
from prime.home import Home
from prime.last_status import last_status, stopped, unanswered
from prime.supervision.locks import prime_pid, supervisor_pid

PATIENCE = 2
SHOWN_ALERTS = 4


@command("zoo status", "zoo status --watch", "zoo status --json")
@click.option("--watch", is_flag=True, help="Keep showing it, until Ctrl-C.")
@json_option
def status(home: Home, watch: bool, as_json: bool) -> int:
    """Show every soul, and whatever needs you."""
    while True:
        found = current_status(home)
        if as_json:
            show_json(found)
        else:
            if watch:
                click.clear()
            click.echo("\n".join(render(found)))
        if not watch:
            return 0 if found["healthy"] else 1 if found["running"] else NotRunning.exit_code
        time.sleep(1)


def current_status(home: Home) -> dict[str, Any]:
    """Answers even when Prime cannot."""
    try:
        return dict(call(home, "status", timeout=PATIENCE))
    except (NotRunning, NoAnswer):
        supervisor = supervisor_pid(home)
        return unanswered(last_status(home), supervisor, prime_pid(home)) if supervisor else stopped(last_status(home))


def render(found: dict[str, Any]) -> list[str]:
    if not found["running"]:
        return ["The Zoo is not running. Start it with `zoo up`."]
    health = "healthy" if found["healthy"] else "unhealthy"
    facts = [paint(health, health, bold=True), *[paint("paused", "paused")] * found["paused"]]
    facts.append("sandbox enforced" if found["sandbox"] == "enforced" else paint("NO SANDBOX", "fault"))
    facts.append(f"model {one_line(found['model'], 30)}" if found.get("model") else "no model")
    lines = ["Zoo: " + ", ".join(facts), ""]
    headings = ["SOUL", ">TIER", "STATE", ">PID", ">QUEUE", ">RESTARTS", ">TOKENS", "LAST RUN", "NEXT"]
    lines += table(headings, map(_row, found["souls"]))
    if "daily_tokens" in found:
        cost = f", costing {found['cost_today']:.2f}" if found["cost_today"] else ""
        lines += ["", f"Today: {found['tokens_today']:,} of {found['daily_tokens']:,} tokens{cost}."]
    if found.get("approvals"):
        lines.append(paint(f"Waiting for you: {found['approvals']}. See `zoo approvals`.", "waiting"))
    for alert in found["alerts"][:SHOWN_ALERTS]:
        lines.append(paint("! ", "fault" if alert["fault"] else "warning") + one_line(alert["text"], 156))
    if (more := len(found["alerts"]) - SHOWN_ALERTS) > 0:
        lines.append(f"… and {more} more; `zoo status --json` has them all.")
    return lines


def _row(soul: dict[str, Any]) -> list[object]:
    last = relative(soul["last_run"]) + " !" * (soul["last_outcome"] == "failed")
    counts = [soul["pid"], soul["queued"], soul["restarts"], f"{soul['tokens_today']:,}"]
    return [soul["name"], soul["tier"], Word(soul["state"]), *counts, last, relative(soul["next_run"])]
