"""The command that shows the labels of files, and clears `outside` from those that the operator vouches for."""

import os

import click

from bridges.changes.marks.api import MarksApi
from bridges.host.paths import Home
from prime.cli.decorators import command, json_option
from prime.cli.output import show, show_json
from prime.control.client import call
from zoolib.text import counted


@command("zoo labels wiki/research")
@click.argument("path")
@click.option("--vouch", is_flag=True, help="Clear `outside` from it and all beneath it. Read those files first.")
@json_option
def labels(home: Home, path: str, vouch: bool, as_json: bool) -> None:
    """Show the labels that a soul gets from a file or a folder. PATH is as souls name it, or starts with / or a dot."""
    is_on_disk = path.partition("/")[0] in ("", ".", "..", "~")
    named = os.path.abspath(os.path.expanduser(path)) if path and is_on_disk else path
    found = call(home, MarksApi.file_labels, path=named, vouch=vouch)
    if as_json:
        show_json(found)
        return
    if vouch:
        show(f"Cleared `outside` from {counted(found['cleared'], 'path')}.")
    for each in (found, *found["outside"]):
        spelled = ", ".join(f"{label} ({source})" for label, source in each["labels"].items())
        show(f"{'' if each is found else '  '}{each['path']}: {spelled or 'no labels'}")
    if more := found["outside_count"] - len(found["outside"]):
        show(f"  … and {more:,} more")
