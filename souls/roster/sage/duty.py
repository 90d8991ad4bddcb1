"""Tells the operator once of each change that is worth making, and sums up each week. It needs no model."""

import re

from bridges.fleet.capability import FleetFacts
from souls.roster import markdown
from souls.roster.habits import fingerprint, read, use, write
from souls.roster.sage import advice, weekly
from souls.work import Work

PAGE = "wiki/advice/trends.md"
MOST_GIVEN = 10
QUIET_SECONDS = 7 * 86400  # Advice must have been gone for so long before it is told again.


def run(work: Work) -> str:
    routines = use(work, FleetFacts.fleet_routines, days=advice.DAYS)
    days = use(work, FleetFacts.fleet_days, days=advice.DAYS)
    found = advice.find(routines, use(work, FleetFacts.fleet_status), days, work.now)[:MOST_GIVEN]
    _keep_page(work, found)
    _tell(work, found)
    work.summary = f"{markdown.counted(len(found), 'change')} advised." if found else "No advice."
    lines = [f"{each.why}:\n  {each.command}" for each in found] or [work.summary]
    return "\n".join(filter(None, [*lines, weekly.when_due(work)]))


def _keep_page(work: Work, found: list[advice.Advice]) -> None:
    """Write the page only when a command has come or gone, so that it is no news in the log before then."""
    page = read(work, PAGE) or ""
    if not page.startswith("# Advice") or re.findall(r"^```\n(.*)\n```$", page, re.M) != [a.command for a in found]:
        body = f"As of {work.now:%Y-%m-%d}.\n\n{_worded(found)}" if found else "Nothing needs changing."
        write(work, PAGE, markdown.page("Advice", body))


def _tell(work: Work, found: list[advice.Advice]) -> None:
    now = work.now.timestamp()
    told = {mark: at for mark, at in work.memory.get("told", {}).items() if at > now - QUIET_SECONDS}
    if (new := [each for each in found if fingerprint(each.subject) not in told]) and work.holds("message_operator"):
        work.call("message_operator", text=_worded(new))
    work.memory["told"] = told | {fingerprint(each.subject): now for each in found}


def _worded(found: list[advice.Advice]) -> str:
    return "\n\n".join(f"{markdown.inert(each.why, 800)}:\n\n```\n{each.command}\n```" for each in found)
