"""Calls that wait for the operator."""

import time

import click

from bridges.host.authority import Approval
from bridges.host.paths import Home
from prime.cli.commands.grants import duration, value_of
from prime.cli.decorators import command, json_option
from prime.cli.home import database
from prime.cli.output import relative, say, show, show_json
from prime.control.api import ApprovalApi
from prime.control.client import Client, call
from zoolib.errors import UsageError


@command("zoo approvals")
@json_option
def approvals(home: Home, as_json: bool) -> None:
    """List the calls that wait for you, each in full."""
    from bridges.authority.approvals import Approvals
    from zoolib.clock import Clock

    waiting = [item for item in Approvals(database(home), Clock()).in_state("pending") if item["expires"] > time.time()]
    for item in waiting:
        _show(item, as_json)
    if not as_json:
        say("Answer with `zoo approve ID` or `zoo deny ID`." if waiting else "Nothing waits for you.")


@command("zoo approve 3", "zoo approve 3 --for 1h")
@click.argument("id", type=click.IntRange(0, 2**62))
@click.option("--for", "seconds", metavar="TIME", callback=duration, help="Also let its like pass for this long.")
@json_option
def approve(home: Home, id: int, seconds: float | None, as_json: bool) -> int:
    """Carry out exactly that call, once."""
    from bridges.authority.approvals import ending_of

    done = Client(home, timeout=None).call(ApprovalApi.approve, id=id, seconds=seconds)
    if as_json:
        show_json(done)
    else:
        show(f"Approval {id} {ending_of(done)}")
    return int(done["state"] not in ("done", "queued"))


@command('zoo deny 3 --reason "Too early."')
@click.argument("id", type=click.IntRange(0, 2**62))
@click.option("--reason", default="", help="What the soul is told.")
def deny(home: Home, id: int, reason: str) -> None:
    """Refuse a call."""
    call(home, ApprovalApi.deny, id=id, reason=reason)
    show(f"Approval {id} is denied.")


@command("zoo amend 3 '{text = \"Shorter.\"}'")
@click.argument("id", type=click.IntRange(0, 2**62))
@click.argument("arguments")
@json_option
def amend(home: Home, id: int, arguments: str, as_json: bool) -> None:
    """Change some arguments of a waiting call. A new request takes its place, and waits in turn."""
    if not isinstance(changes := value_of(arguments), dict):
        raise UsageError("ARGUMENTS is a table in TOML or JSON, such as '{text = \"Shorter.\"}'")
    _show(call(home, ApprovalApi.edit_approval, id=id, arguments=changes), as_json)


def _show(item: Approval, as_json: bool) -> None:
    times = f"asked {relative(item['asked'])}, expires {relative(item['expires'])}"
    heading = f"{item['id']}: {item['soul']} wants to use {item['cap']} ({times})"
    if as_json:
        show_json(item)
    else:
        show("\n    ".join([heading, *item["detail"].split("\n")]))
