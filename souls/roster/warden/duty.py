"""Writes the security report, and holds an alert up for each kind of grave finding."""

from datetime import datetime

from bridges.fleet.api import (
    Security,
)
from bridges.fleet.capability import FleetFacts
from souls.roster import markdown
from souls.roster.habits import DATED, judge, keep_newest, use, write
from souls.roster.markdown import counted, inert
from souls.roster.warden.findings import SEVERITIES, Finding, examine, idle_by_design, not_searched
from souls.work import Work

REPORT, EARLIER = "wiki/security/report.md", "wiki/security/reports"
REPORTS_KEPT = 26
RANK = "Rank the five findings that matter most to this operator, the worst first, with one sentence each on why."


def run(work: Work) -> str:
    security, holders = use(work, FleetFacts.fleet_security), use(work, FleetFacts.fleet_grants)
    found, idle = examine(security, holders), ", ".join(idle_by_design(security, holders))
    for finding in reversed(found):
        if finding.severity == "high":
            work.alert(finding.check.replace(" ", "-"), f"{finding.text} Then run `zoo run {work.name}`.")
    if missed := not_searched(security["secrets"]):
        work.partly_failed(missed)
    lines = [f"{finding.severity}: {finding.text}" for finding in found]
    ranking = judge(work, (finding.name for finding in found), RANK, "\n".join(lines))
    counts = ", ".join(
        f"{sum(finding.severity == severity for finding in found)} {severity}" for severity in SEVERITIES
    )
    work.summary = f"Findings: {counts}."
    text = markdown.page(
        f"Security report of {work.now:%Y-%m-%d}",
        work.summary,
        markdown.section("Ranking", markdown.quoted(ranking)),
        *(_section(check, looked_at, found) for check, looked_at in _checks(work, security).items()),
        idle and f"Also unused, but kept for when their work needs them: {idle}.",
    )
    for path in (REPORT, f"{EARLIER}/{work.now:%Y-%m-%d}.md"):
        write(work, path, text)
    keep_newest(work, EARLIER, REPORTS_KEPT, DATED)
    weighty = [line for line in lines if not line.startswith("low")][:20]
    return "\n".join([f"{work.summary} See {REPORT}.", *weighty, ranking]).strip()


def _checks(work: Work, security: Security) -> dict[str, str]:
    """Say what each check looked at, so that an empty section still says something."""
    since = f"{datetime.fromtimestamp(security['use']['since'], work.now.tzinfo):%Y-%m-%d}"
    missing = ", ".join(f"{inert(soul)} {count:,}" for soul, count in security["use"].get("missing_tools", {}).items())
    harmless = missing and f" A model's calls of a tool that it lacks do nothing, and are no findings: {missing}."
    return {
        "key modes": "Looked at the files that hold keys and secrets.",
        "secrets": f"Searched {counted(security['secrets']['looked_at'], 'shared file')}.",
        "audit chain": f"Entries that hold: {security['audit']['entries']:,}.",
        "sandbox": f"The sandbox is {'enforced' if security['sandbox']['enforced'] else 'off'}.",
        "denials": f"Since {since}.{harmless}",
        "wide grants": "Looked at every grant in force.",
        "unused grants": f"Since {since}.",
    }


def _section(check: str, looked_at: str, found: list[Finding]) -> str:
    items = markdown.bullets(f"**{f.severity}**: {inert(f.text, 800)}" for f in found if f.check == check)
    return markdown.section(check.capitalize(), f"{looked_at}\n\n{items}" if items else f"{looked_at} Nothing found.")
