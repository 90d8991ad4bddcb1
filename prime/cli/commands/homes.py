"""The commands that show and empty the homes of the souls' commands."""

import click

from bridges.host.paths import Home
from bridges.shell.api import HomeInfo, HomesApi
from prime.cli.decorators import command, group, json_option
from prime.cli.output import show, show_json, show_list
from prime.control.client import call

homes = group("homes", "Where the souls' commands keep environments and caches.", "zoo homes list")


@command("zoo homes list", name="list", under=homes)
@json_option
def list_homes(home: Home, as_json: bool) -> None:
    """List the homes, with their size and place."""
    headings = ["SOUL", "SIZE", "LIMIT", "PATH"]
    show_list(call(home, HomesApi.homes), as_json, headings, _cells, "No soul's command has used a home yet.")


@command("zoo homes clear forger", under=homes)
@click.argument("soul")
@json_option
def clear(home: Home, soul: str, as_json: bool) -> None:
    """Empty a soul's home. Its commands must then install what they need again."""
    cleared = call(home, HomesApi.clear_home, soul=soul)
    if as_json:
        show_json(cleared)
    else:
        show(f"Emptied the home of {cleared['soul']}, which held {_size(cleared['bytes'])}.")


def _cells(info: HomeInfo) -> list[object]:
    return [info["soul"], _size(info["bytes"]), _size(info["limit"]), info["path"]]


def _size(count: int) -> str:
    return f"{count / (1 << 20):,.1f} MiB"
