"""Checks what the Zoo depends on."""

from dataclasses import asdict

import click

from identities.text import visible
from prime.cli.kit import command, json_option
from prime.cli.output import paint, show_json
from prime.home import Home


@command("zoo doctor")
@json_option
def doctor(home: Home, as_json: bool) -> int:
    """Check what the Zoo depends on, and give the fix for each fault."""
    from prime.doctor.examine import examine

    faults = 0
    for finding in examine(home):
        faults += finding.state == "fault"
        if as_json:
            show_json(asdict(finding))
        else:
            click.echo(f"{paint(finding.state.ljust(8), finding.state)}{finding.check:<10}{visible(finding.text)}")
    return int(faults > 0)
