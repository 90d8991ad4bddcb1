"""Calls that wait for the operator."""

import time
from collections.abc import Callable

import click

from bridges.host.authority import Allowance, Approval
from bridges.host.paths import Home
from prime.cli.commands.grants import duration, value_of
from prime.cli.decorators import command, json_option
from prime.cli.home import database
from prime.cli.output import relative, say, show, show_json
from prime.control.api import ApprovalApi
from prime.control.client import Client, call
from zoolib.errors import UsageError, ZooError

_ids_argument = click.argument("ids", metavar="ID...", nargs=-1, required=True, type=click.IntRange(0, 2**62))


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


@command("zoo approve 3", "zoo approve 3 4 7", "zoo approve 3 --for 1h", "zoo approve 3 --task")
@_ids_argument
@click.option("--for", "seconds", metavar="TIME", callback=duration, help="Also let its like pass for this long.")
@click.option("--task", "for_task", is_flag=True, help="Also let its task send more to where this could leak.")
@click.option("--trust", is_flag=True, help="Also add where this could leak to the soul's `trusted`.")
@json_option
def approve(home: Home, ids: tuple[int, ...], seconds: float | None, for_task: bool, trust: bool, as_json: bool) -> int:
    """Carry out exactly those calls, each once.

    They go in the order given, and one that fails stops no other.
    """
    from bridges.authority.approvals import ending_of

    allow: Allowance = "always" if trust else "task" if for_task else "once"

    def decide(id: int) -> int:
        done = Client(home, timeout=None).call(ApprovalApi.approve, id=id, seconds=seconds, allow=allow)
        if as_json:
            show_json(done)
        else:
            show(f"Approval {id} {ending_of(done)}")
        return int(done["state"] not in ("done", "queued"))

    return _decide_each(ids, decide, as_json)


@command('zoo deny 3 --reason "Too early."', "zoo deny 3 4 7")
@_ids_argument
@click.option("--reason", default="", help="What the soul is told.")
@json_option
def deny(home: Home, ids: tuple[int, ...], reason: str, as_json: bool) -> int:
    """Refuse calls.

    One that cannot be refused stops no other.
    """

    def decide(id: int) -> int:
        denied = call(home, ApprovalApi.deny, id=id, reason=reason)
        if as_json:
            show_json(denied)
        else:
            show(f"Approval {id} is denied.")
        return 0

    return _decide_each(ids, decide, as_json)


@command("zoo amend 3 '{text = \"Shorter.\"}'")
@click.argument("id", type=click.IntRange(0, 2**62))
@click.argument("arguments")
@json_option
def amend(home: Home, id: int, arguments: str, as_json: bool) -> None:
    """Change some arguments of a waiting call. A new request takes its place, and waits in turn."""
    if not isinstance(changes := value_of(arguments), dict):
        raise UsageError("ARGUMENTS is a table in TOML or JSON, such as '{text = \"Shorter.\"}'")
    _show(call(home, ApprovalApi.edit_approval, id=id, arguments=changes), as_json)


def _decide_each(ids: tuple[int, ...], decide: Callable[[int], int], as_json: bool) -> int:
    """Decide each approval alone, and give the highest of their exit statuses."""
    if len(ids) == 1:
        return decide(ids[0])
    statuses = []
    for id in dict.fromkeys(ids):
        try:
            statuses.append(decide(id))
        except ZooError as error:
            statuses.append(error.exit_code)
            if as_json:
                show_json({"id": id, "error": str(error)})
            else:
                say(f"zoo: {id}: {error}")
    return max(statuses)


def _show(item: Approval, as_json: bool) -> None:
    times = f"asked {relative(item['asked'])}, expires {relative(item['expires'])}"
    heading = f"{item['id']}: {item['soul']} wants to use {item['cap']} ({times})"
    if as_json:
        show_json(item)
    else:
        show("\n    ".join([heading, *item["detail"].split("\n")]))
        if party := item["party"]:
            say(f"    With --task, its task may go on sending to {party}. With --trust, {item['soul']} always may.")
