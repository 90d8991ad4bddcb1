"""The bus, as the operator."""

import json
import time
from typing import TYPE_CHECKING

import click

from bridges.host.messages import Json
from bridges.host.paths import Home
from bus.signal_json import SignalJson
from prime.cli.decorators import command, json_option
from prime.cli.home import database
from prime.cli.output import clock_time, say, show, show_json, show_list
from prime.control.api import SignalApi
from prime.control.client import call
from zoolib.errors import UsageError, ZooError, suggestion
from zoolib.text import one_line, parse_json

if TYPE_CHECKING:
    from bus.log import BuriedSignal


def parse_data(text: str) -> Json:
    try:
        data = parse_json(text)
    except ZooError as error:
        raise UsageError(f'--data: {error}. Write it like \'{{"text": "hello"}}\'.') from None
    if not isinstance(data, dict):
        raise UsageError("""--data must be an object, like '{"text": "hello"}'""")
    return data


@command("""zoo send request --to scribe --data '{"text": "Sum up today."}'""", "zoo send heartbeat")
@click.argument("type")
@click.option("--to", default="broadcast", metavar="SOUL", show_default=True)
@click.option("--data", default="{}", metavar="JSON")
@json_option
def send(home: Home, type: str, to: str, data: str, as_json: bool) -> None:
    """Send a signal, and print its id once it is on the disk."""
    sent = call(home, SignalApi.send_signal, type=type.lower(), to=to, data=parse_data(data))
    show_json(sent) if as_json else show(sent["id"])


@command("zoo signals", "zoo signals --type alert -f", "zoo signals --thread 3fa9c1d2")
@click.option("--type", metavar="TYPE")
@click.option("--thread", metavar="ID", help="A thread's id, or its first characters.")
@click.option("--dead", is_flag=True, help="List dead letters instead.")
@click.option("-n", "--limit", type=click.IntRange(1, 10**7), default=200, show_default=True, help="How many.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing new ones.")
@json_option
def signals(
    home: Home, type: str | None, thread: str | None, dead: bool, limit: int, follow: bool, as_json: bool
) -> None:
    """List the latest signals, oldest first. A sender marked ? was not verified."""
    from bus.log import SignalLog
    from bus.signal import TYPES

    if type and (type := type.lower()) not in TYPES:
        raise UsageError(f"{type!r} is no type of signal. {suggestion(type, TYPES)}")
    log = SignalLog(database(home, follows=follow))
    if dead:
        show_list(
            log.dead_letters(limit=limit), as_json, ["WHEN", "SOUL", "WHY", "SIGNAL"], _letter, "No dead letters."
        )
        return
    thread = thread and log.thread_named(thread)
    found, last = log.search(type=type, thread=thread, limit=limit), 0
    if not (found or follow or as_json):
        say("No signals match.")
    while True:
        for last, signal in found.items():  # noqa: B007 - The next search starts after `last`.
            show_json(signal.as_json()) if as_json else show(_line(signal.as_json()))
        if not follow:
            return
        time.sleep(0 if found else 0.2)
        found = log.search(type=type, thread=thread, after=last, limit=500)


def _line(signal: SignalJson) -> str:
    route = f"{signal['from']}{'' if signal['verified'] else '?'} > {signal['to']}"
    text = signal["data"].get("text") or json.dumps(signal["data"], ensure_ascii=False)
    when = clock_time(signal["timestamp"])
    return f"{when}  {signal['thread'][:8]:<8}  {signal['signal']:<13}  {route:<22}  {one_line(str(text), 120)}"


def _letter(letter: "BuriedSignal") -> list[object]:
    return [clock_time(letter["at"]), letter["soul"], letter["reason"], _line(letter["signal"])]
