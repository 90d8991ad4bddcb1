"""Checks what the Zoo depends on."""

import sys
import textwrap
from dataclasses import asdict

from bridges.host.paths import Home
from prime.cli.decorators import command, json_option
from prime.cli.output import paint, say, screen_size, show_json, write
from prime.control.progress import progress
from zoolib.text import visible

_INDENT = 18


@command("zoo doctor")
@json_option
def doctor(home: Home, as_json: bool) -> int:
    """Check what the Zoo depends on, and give the fix for each fault."""
    from prime.doctor.examine import examine

    faults = 0
    with progress("Checking"):
        for finding in examine(home):
            faults += finding.state == "fault"
            if as_json:
                show_json(asdict(finding))
            else:
                write(_line(finding.state, finding.check, finding.text))
    if not as_json:
        say(f"\n{faults} to mend, each with its fix above." if faults else "\nNo faults.")
    return int(faults > 0)


def _line(state: str, check: str, text: str) -> str:
    """Format one finding. On a terminal, long advice is folded under itself."""
    lines = [visible(text)]
    if sys.stdout.isatty():
        lines = textwrap.wrap(lines[0], screen_size()[0] - _INDENT, break_long_words=False, break_on_hyphens=False)
    return f"{paint(state.ljust(8), state)}{check:<9} " + f"\n{'':{_INDENT}}".join(lines) + "\n"
