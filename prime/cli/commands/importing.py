"""Bringing agents in from elsewhere."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bridges.host.paths import Home
from prime.cli.decorators import command, group, json_option
from prime.cli.output import say, show, show_json
from prime.control.client import apply_live
from zoolib.errors import UsageError, suggestion

if TYPE_CHECKING:
    from prime.importing.adopt import Report

imports = group("import", "Turn agents that you already have into souls.", "zoo import hermes --dry-run")


@command("zoo import hermes", "zoo import hermes --only work --as clerk", under=imports)
@click.argument("hermes_home", required=False, type=click.Path(path_type=Path))
@click.option("--only", multiple=True, metavar="PROFILE", help="This profile, and not all.")
@click.option("--as", "new_name", metavar="SOUL", help="The soul's name, for a single profile.")
@click.option("--dry-run", is_flag=True, help="Say what would carry over, and change nothing.")
@json_option
def hermes(
    home: Home, hermes_home: Path | None, only: tuple[str, ...], new_name: str | None, dry_run: bool, as_json: bool
) -> int:
    """Make a soul of each profile in $HERMES_HOME, or ~/.hermes. The originals are only read."""
    from prime.home.setup import initialise
    from prime.importing.adopt import find_profiles
    from prime.supervision.launch import exclusively

    profiles = find_profiles((hermes_home or Path(os.environ.get("HERMES_HOME") or "~/.hermes")).expanduser().resolve())
    if unknown := set(only) - set(profiles):
        name = min(unknown)[:40]
        raise UsageError(f"there is no profile named {name!r}. {suggestion(name, profiles)}")
    profiles = {name: place for name, place in profiles.items() if name in only or not only}
    if new_name and len(profiles) > 1:
        raise UsageError("--as names one soul; choose its profile with --only PROFILE")
    if dry_run:
        reports = _adopt_all(home, profiles, new_name, dry_run)
    else:
        with exclusively(home):
            initialise(home, say)
            reports = _adopt_all(home, profiles, new_name, dry_run)
            initialise(home, say)  # The new souls get their keys and folders.
        apply_live(home)
    for report in reports:
        if as_json:
            show_json(asdict(report))
        else:
            _show(report, dry_run)
    if not dry_run and any(report.jobs for report in reports):
        say("The jobs now run here as well; stop them in Hermes.")
    return int(any(report.soul is None for report in reports))


def _adopt_all(home: Home, profiles: dict[str, Path], new_name: str | None, dry_run: bool) -> list["Report"]:
    from prime.importing.adopt import Adoption, Report, soul_name
    from zoolib.errors import ZooError

    reports: list[Report] = []
    for name, place in profiles.items():
        try:
            soul = soul_name(home, new_name or name)
            if any(report.soul == soul for report in reports):
                raise UsageError(f"another profile has become {soul}.")
            reports.append(Adoption(home, place, soul, dry_run=dry_run).run())
        except ZooError as error:
            reports.append(Report(name, left={"the whole profile": f"{error} Try --only {name} --as NAME."}))
    return reports


def _show(report: "Report", dry_run: bool) -> None:
    if report.soul is None:
        show(f"{report.profile}: not imported")
    else:
        verb = "would become" if dry_run else "is now"
        model = f", model: {report.model}" if report.model else ""
        counts = f"files: {len(report.files)}, jobs: {report.jobs}, secrets: {len(report.secrets)}{model}"
        show(f"{report.profile} {verb} the {'new ' if report.new else ''}soul {report.soul} ({counts})")
    for what, why in report.left.items():
        show(f"  not carried over: {what}: {why}")
