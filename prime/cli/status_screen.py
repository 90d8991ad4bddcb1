"""Fits the Zoo's status to a screen. What needs the operator is the last to be left out."""

import textwrap
from collections import Counter

import click

from bridges.host.messages import Alert
from bridges.host.status import SoulStatus, Status
from prime.cli.output import Word, paint, relative, table, width_of
from zoolib.text import counted, dollars, one_line

FEWEST_SOULS = 10  # Alerts push the table down to this many rows, and no further.
ALERT_LINES = 3
_HEADINGS = ["SOUL", ">TIER", "STATE", ">PID", ">QUEUE", ">RESTARTS", ">TOKENS", ">COST", "LAST RUN", "NEXT"]
_DISPENSABLE = [">PID", ">TIER", ">RESTARTS", "NEXT", ">TOKENS", ">COST", "LAST RUN"]  # In the order that they go.
_FAILURES = ("failed", "partial")
_URGENCY = ["failed", "hung", "backoff", "busy", "starting", "stopped", "paused", "idle", "asleep"]


def render(found: Status, columns: int, rows: int | None = None) -> list[str]:
    """Lay out the status in lines. With no `rows`, nothing is left out."""
    if not found["running"]:
        return ["The Zoo is not running. Start it with `zoo up`."]
    head, foot = [_headline(found, columns), ""], ["", *_totals(found)]
    if rows is None:
        return [*head, *_souls(found["souls"], columns), *foot, *_alerts(found["alerts"], columns, None)]
    room = rows - len(head) - len(foot) - 1
    alerts = _alerts(found["alerts"], columns, max(ALERT_LINES, room - min(len(found["souls"]), FEWEST_SOULS)))
    return [*head, *_some_souls(found["souls"], columns, room - len(alerts)), *foot, *alerts]


def _headline(found: Status, columns: int) -> str:
    health = "healthy" if found["healthy"] else "unhealthy"
    facts = [paint(health, health, bold=True)]
    if found["paused"]:
        facts.append(paint("paused", "paused"))
    facts.append("sandbox enforced" if found["sandbox"] == "enforced" else paint("NO SANDBOX", "fault"))
    start = f"Zoo: {', '.join(facts)}, "
    model = f"model {found['model']}" if found.get("model") else "no model"
    return start + one_line(model, max(8, columns - _width(start)))


def _totals(found: Status) -> list[str]:
    lines = []
    if "daily_tokens" in found:
        cost = f", and {dollars(found['cost_today'])} of {dollars(found['daily_cost'])}" if found["cost_today"] else ""
        lines.append(f"Today: {found['tokens_today']:,} of {found['daily_tokens']:,} tokens{cost}.")
    if found.get("approvals"):
        lines.append(paint(f"Waiting for you: {found['approvals']}. See `zoo approvals`.", "waiting"))
    unread, questions = found.get("inbox", 0), found.get("questions", 0)
    if unread or questions:
        asking = f", and {counted(questions, 'open question')}" if questions else ""
        lines.append(paint(f"Inbox: {unread:,} unread{asking}. See `zoo inbox`.", "waiting" if questions else None))
    return lines


def _alerts(alerts: list[Alert], columns: int, room: int | None) -> list[str]:
    lines: list[str] = []
    for shown, alert in enumerate(sorted(alerts, key=lambda alert: not alert["fault"])):
        left = len(alerts) - shown
        most = None if room is None else min(ALERT_LINES, room - len(lines) - (left > 1))
        if most is not None and most < 1 + (left > 1):
            return [*lines, f"… and {left} more alerts; see `zoo status --all`."]
        wrapped = textwrap.wrap(one_line(alert["text"], 600), columns - 2, max_lines=most, placeholder=" …")
        first, *rest = wrapped or [""]
        lines += [paint("! ", "fault" if alert["fault"] else "warning") + first, *(f"  {line}" for line in rest)]
    return lines


def _some_souls(souls: list[SoulStatus], columns: int, room: int) -> list[str]:
    if len(souls) <= room:
        return _souls(souls, columns)
    ranked, kept = sorted(souls, key=_urgency), max(1, room - 1)
    states = Counter(soul["state"] for soul in ranked[kept:])
    rest = f"… and {', '.join(f'{count} {state}' for state, count in states.most_common())}"
    hint = "; see `zoo status --all`."
    return [*_souls([s for s in souls if s in ranked[:kept]], columns), one_line(rest, columns - len(hint)) + hint]


def _urgency(soul: SoulStatus) -> tuple[bool, bool, int]:
    rank = _URGENCY.index(soul["state"])
    return rank > _URGENCY.index("backoff"), soul["last_outcome"] not in _FAILURES, rank


def _souls(souls: list[SoulStatus], columns: int) -> list[str]:
    headings, rows = list(_HEADINGS), [dict(zip(_HEADINGS, _cells(soul), strict=True)) for soul in souls]
    if not any(soul["cost_today"] for soul in souls):
        headings.remove(">COST")
    for dispensable in [heading for heading in _DISPENSABLE if heading in headings]:
        lines = table(headings, ([row[heading] for heading in headings] for row in rows))
        if max(map(_width, lines)) <= columns:
            break
        headings.remove(dispensable)
    return lines


def _cells(soul: SoulStatus) -> list[object]:
    last = relative(soul["last_run"]) + (" !" if soul["last_outcome"] in _FAILURES else "")
    counts = [soul["pid"], soul["queued"], soul["restarts"], f"{soul['tokens_today']:,}", dollars(soul["cost_today"])]
    return [soul["name"], soul["tier"], Word(soul["state"]), *counts, last, relative(soul["next_run"])]


def _width(line: str) -> int:
    return width_of(click.unstyle(line))
