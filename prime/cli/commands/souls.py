"""Looking at one soul, and holding or releasing it."""

import json

import click

from bridges.host.paths import Home
from prime.cli.commands.runs import RUN_HEADINGS, run_cells
from prime.cli.decorators import command, json_option
from prime.cli.output import clock_time, relative, show, show_json, table
from prime.control.api import FleetApi, InspectApi, SoulState
from prime.control.client import call
from zoolib.errors import UsageError
from zoolib.text import dollars


@command("zoo inspect scribe")
@click.argument("soul")
@json_option
def inspect(home: Home, soul: str, as_json: bool) -> None:
    """Show one soul: its state, key, capabilities, runs and denials."""
    from souls.toolbox import offered_names

    found = call(home, InspectApi.inspect, soul=soul)
    usable = offered_names(found["methods"], filter(found["methods"].get, found["methods"]))
    tools = [name for name in usable if name not in found["tools_off"]]
    if as_json:
        show_json({**found, "tools": tools})
        return
    show(f"{found['name']}, the {found['role']} (tier {found['tier']}). {found['about']}")
    facts = {
        "state": f"{found['state']}, pid {found['pid'] or '-'}, {found['restarts']} restarts, {found['queued']} queued",
        "key": f"{found['npub']} ({found['identity']})",
        "schedule": f"{found['schedule']}; next {relative(found['next_run'])}",
        "tokens": f"{found['tokens_today']:,} of {found['daily_tokens']:,} today",
        "cost": f"{dollars(found['cost_today'])} of {dollars(found['daily_cost'])} today",
        "home": found["home"],
        "holds": "; ".join(f"{cap} = {json.dumps(scope)}" for cap, scope in found["caps"].items()),
        "tools": ", ".join(tools) or "none",
    }
    if off := [name + " (it has no such tool)" * (name not in usable) for name in found["tools_off"]]:
        facts["off"] = ", ".join(off)
    for label, text in facts.items():
        show(f"  {label:<9}{text}")
    if found["runs"]:
        click.echo("\n" + "\n".join(table(RUN_HEADINGS, map(run_cells, found["runs"]))))
    if found["denials"]:
        rows = ([clock_time(entry["at"]), entry["method"], entry["detail"]] for entry in found["denials"])
        click.echo("\n" + "\n".join(table(["DENIED", "CALL", "WHY"], rows)))


@command("zoo start sage")
@click.argument("soul", metavar="SOUL", default="")
def start(home: Home, soul: str) -> None:
    """Wake a soul, also one that was stopped or has failed."""
    _require(soul, "`zoo up` starts the whole Zoo")
    _report(call(home, FleetApi.start, soul=soul))


@command("zoo stop sage")
@click.argument("soul", metavar="SOUL", default="")
def stop(home: Home, soul: str) -> None:
    """Stop a soul until `zoo start`. Its signals wait."""
    _require(soul, "`zoo down` stops the whole Zoo")
    _report(call(home, FleetApi.stop, soul=soul))


@command("zoo restart scribe")
@click.argument("soul", metavar="SOUL", default="")
def restart(home: Home, soul: str) -> None:
    """Give a soul a fresh process and a fresh restart budget."""
    _require(soul, "`zoo down && zoo up` restarts the whole Zoo")
    _report(call(home, FleetApi.restart, soul=soul))


@command("zoo pause", "zoo pause herald")
@click.argument("soul", required=False)
def pause(home: Home, soul: str | None) -> None:
    """Stop all work, or one soul's, even across a reboot. Runs go back to their queues."""
    call(home, FleetApi.pause, soul=soul)
    show(f"{soul or 'The Zoo'} is paused.")


@command("zoo resume", "zoo resume herald")
@click.argument("soul", required=False)
def resume(home: Home, soul: str | None) -> None:
    """Undo `zoo pause`: for one soul, or for the Zoo. A soul that was paused by name stays paused."""
    held = call(home, FleetApi.resume, soul=soul)
    if soul and held:
        show(f"{held[0]} is paused with the whole Zoo, and goes on after `zoo resume`.")
        return
    show(f"{soul or 'The Zoo'} is resumed.")
    for name in held:
        show(f"{name} stays paused until `zoo resume {name}`.")


def _require(soul: str, otherwise: str) -> None:
    if not soul:
        raise UsageError(f"name a soul; {otherwise}")


def _report(soul: SoulState) -> None:
    show(f"{soul['name']} is {soul['state']}" + (f", as pid {soul['pid']}." if soul["pid"] else "."))
