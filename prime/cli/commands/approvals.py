"""Calls that wait for the operator."""

import click

from prime.cli.client import call
from prime.cli.kit import command, database, json_option
from prime.cli.output import relative, say, show, show_json
from prime.home import Home


@command("zoo approvals")
@json_option
def approvals(home: Home, as_json: bool) -> None:
    """List the calls that wait for you, each in full."""
    from bridges.approvals import Approvals
    from bus.clock import Clock

    waiting = Approvals(database(home), Clock()).in_state("pending")
    for item in waiting:
        heading = f"{item['id']}: {item['soul']} wants to use {item['cap']} (asked {relative(item['asked'])})"
        show_json(item) if as_json else show(f"{heading}\n    {item['detail']}")
    if not as_json:
        say("Answer with `zoo approve ID` or `zoo deny ID`." if waiting else "Nothing waits for you.")


@command("zoo approve 3")
@click.argument("id", type=click.IntRange(0, 2**62))
@json_option
def approve(home: Home, id: int, as_json: bool) -> int:
    """Carry out exactly that call, once."""
    done = call(home, "approve", timeout=None, id=id)
    show_json(done) if as_json else show(f"Approval {id} is {done['state']}: {done['result']}")
    return int(done["state"] != "done")


@command('zoo deny 3 --reason "Too early."')
@click.argument("id", type=click.IntRange(0, 2**62))
@click.option("--reason", default="", help="What the soul is told.")
def deny(home: Home, id: int, reason: str) -> None:
    """Refuse a call."""
    call(home, "deny", id=id, reason=reason)
    show(f"Approval {id} is denied.")
