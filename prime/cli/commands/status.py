"""The Zoo at a glance."""

import sys
import time
from typing import NoReturn

import click

from bridges.host.messages import Alert
from bridges.host.paths import Home
from bridges.host.status import Status
from prime.cli.decorators import command, json_option
from prime.cli.output import say, screen_size, show_json
from prime.cli.status_screen import render
from prime.control.api import StatusApi
from prime.control.client import Client, NoAnswer, Waiting
from prime.control.progress import is_terminal
from prime.home.last_status import last_status, stopped, unanswered, waiting
from prime.home.locks import prime_pid, supervisor_pid
from prime.home.losses import Lost, require_whole
from prime.settings.paths import SettingsLost, quick_roots, read_settings
from zoolib.errors import NotRunning, UsageError

PATIENCE = 2
_ENTER, _LEAVE = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"  # The other screen, with no cursor.
_TOP, _CLEAR_LINE, _CLEAR_BELOW = "\x1b[H", "\x1b[2K", "\x1b[J"


@command("zoo status", "zoo status --watch", "zoo status --json", guarded=False, any_user=True)
@click.option("--watch", is_flag=True, help="Keep showing it, until Ctrl-C.")
@click.option("--all", "everything", is_flag=True, help="Show every soul and alert, also beyond one screen.")
@json_option
def status(home: Home, watch: bool, everything: bool, as_json: bool) -> int:
    """Show every soul, and whatever needs you."""
    if watch and not as_json and is_terminal(sys.stdout):
        _watch(home)
    while True:
        found = current_status(home)
        if as_json:
            show_json(found)
        else:
            click.echo("\n".join(_lines(found, sys.stdout.isatty() and not everything)))
        if not (found["running"] or as_json) and (loss := _loss(home)):
            say(f"It cannot start: {loss}")
        if not watch:
            return 0 if found["healthy"] else 1 if found["running"] else NotRunning.exit_code
        time.sleep(1)


def current_status(home: Home) -> Status:
    """Return the status, even when Prime cannot answer or has not yet seen that a vital file is gone."""
    found = _reported(home)
    if loss := _loss(home):
        others = [alert for alert in found["alerts"] if loss not in alert["text"]]
        alert: Alert = {"cause": "lost", "soul": None, "text": loss, "fault": True, "since": None}
        return found | {"healthy": False, "alerts": [alert, *others]}
    return found


def _loss(home: Home) -> str | None:
    try:
        read_settings(home)
        require_whole(quick_roots(home))
    except (SettingsLost, Lost) as error:
        return str(error)
    except UsageError as error:
        return str(error) if home.has_cut_restore() else None
    return None


def _reported(home: Home) -> Status:
    try:
        return Client(home, timeout=PATIENCE).call(StatusApi.status)
    except (NotRunning, NoAnswer) as error:
        last, supervisor = last_status(home), supervisor_pid(home)
        if not supervisor:
            return stopped(last)
        if isinstance(error, Waiting):
            return waiting(last, supervisor, str(error))
        return unanswered(last, supervisor, prime_pid(home))


def _lines(found: Status, one_screen: bool) -> list[str]:
    columns, rows = screen_size()
    return render(found, columns, rows - 1 if one_screen else None)  # The prompt takes a row.


def _watch(home: Home) -> NoReturn:
    """Keep showing the status. Each picture is drawn over the last, so that nothing flickers."""
    import signal

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.echo(_ENTER, nl=False)
    try:
        while True:
            lines = _lines(current_status(home), one_screen=True)
            click.echo(_TOP + "".join(f"{_CLEAR_LINE}{line}\n" for line in lines) + _CLEAR_BELOW, nl=False)
            time.sleep(1)
    finally:
        click.echo(_LEAVE, nl=False)
