"""Bringing agents in from elsewhere."""

import sys
from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bridges.host.paths import Home
from prime.cli.decorators import command, group, json_option
from prime.cli.home import home_of_hermes
from prime.cli.output import say, show, show_json
from prime.control.client import apply_live

if TYPE_CHECKING:
    from prime.importing.soul import Report

imports = group("import", "Turn agents that you already have into souls.", "zoo import hermes --dry-run")


@command("zoo import hermes", "zoo import hermes --grant", "zoo import hermes --only work --as clerk", under=imports)
@click.argument("hermes_home", required=False, type=click.Path(path_type=Path))
@click.option(
    "--only", multiple=True, metavar="PROFILE", help="This profile, and not all. `default` is the main agent."
)
@click.option("--as", "new_name", metavar="SOUL", help="The soul's name, for a single profile.")
@click.option("--grant", is_flag=True, help="Give the grants that it shows, without asking.")
@click.option("--dry-run", is_flag=True, help="Say what would carry over, and change nothing.")
@json_option
def hermes(
    home: Home,
    hermes_home: Path | None,
    only: tuple[str, ...],
    new_name: str | None,
    dry_run: bool,
    as_json: bool,
    grant: bool = False,
) -> int:
    """Make a soul of the main agent and each profile in $HERMES_HOME, or ~/.hermes. The originals are only read."""
    reports = import_hermes(home, hermes_home, only, new_name, grant=grant, dry_run=dry_run, as_json=as_json)
    return int(any(report.soul is None for report in reports))


def import_hermes(
    home: Home,
    hermes_home: Path | None = None,
    only: Collection[str] = (),
    new_name: str | None = None,
    *,
    grant: bool = False,
    dry_run: bool = False,
    as_json: bool = False,
) -> list["Report"]:
    """Import a Hermes home, and show what came of it. On a terminal it asks for each soul's grants, unless `grant`."""
    from prime.importing import grants
    from prime.importing.hermes import carry_over, note_waiting

    place = home_of_hermes(hermes_home).resolve()
    reports = carry_over(home, place, say, only=only, new_name=new_name, dry_run=dry_run)
    asks = sys.stdin.isatty() and not as_json
    try:
        for report in reports:
            if not as_json:
                _show(report, dry_run)
            if report.grants and not dry_run and (grant or (asks and click.confirm("Grant these?", err=True))):
                grants.apply(home, report)
    finally:
        if not dry_run:
            apply_live(home)
    if not dry_run:
        note_waiting(home, reports)
    for report in reports:
        if as_json:
            show_json(asdict(report))
        else:
            _show_next_steps(report, dry_run)
    if not dry_run and any(report.jobs or report.chats for report in reports):
        say("Stop Hermes' gateway (`hermes gateway stop`), or both will run the jobs and read the chats.")
    return reports


def _show(report: "Report", dry_run: bool) -> None:
    if report.soul is None:
        show(f"{report.profile}: not imported")
    else:
        verb = "would become" if dry_run else "is now"
        facts = {"files": len(report.files), "jobs": report.jobs, "secrets": len(report.secrets)}
        more = {
            "model": report.model,
            "chats": " ".join(report.chats),
            "MCP servers": " ".join(report.servers),
            "skills off": len(report.skills_off),
        }
        counts = ", ".join(f"{name}: {value}" for name, value in (facts | more).items() if value or name in facts)
        show(f"{report.profile} {verb} the {'new ' if report.new else ''}soul {report.soul} ({counts})")
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for what, why in report.left.items():
        kind, colon, name = what.partition(": ")
        groups[kind + colon if colon else "", why].append(name or what)
    for (kind, why), names in groups.items():
        show(f"  not carried over: {kind}{', '.join(names)}: {why}")
    if report.grants:
        show(f"  To work as it did in Hermes, {report.soul} needs these grants:")
    for each in report.grants:
        show(f"    {each.setting[-1]:<11}{each.meaning}")


def _show_next_steps(report: "Report", dry_run: bool) -> None:
    lines = [*report.notes, *(f"job {job} waits for {', '.join(lacks)}." for job, lacks in report.waiting.items())]
    if report.grants and not dry_run:
        lines.insert(0, "It has the grants." if report.granted else "Nothing is granted; import again with --grant.")
    for line in lines:
        show(f"{report.soul}: {line}")
