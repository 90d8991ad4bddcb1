"""Calls Prime over the control socket."""

import itertools
import json
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from bus import unix
from identities.errors import NotRunning, UsageError, ZooError, error_of
from prime.cli.progress import progress
from prime.home import Home
from prime.supervision.locks import supervisor_pid

RESTART_SECONDS = 15  # How long a command waits for a Prime that supervisord is bringing back.


class NoAnswer(ZooError):
    """The Zoo is running, but its Prime is frozen or between two lives."""


class Waiting(NoAnswer):
    """Prime waits for a lost file, or for room on a full disk, where it cannot even leave word."""


def call(
    home: Home,
    method: str,
    /,
    on_event: Callable[[Any], object] = lambda event: None,
    timeout: float | None = 60,
    **params: object,
) -> Any:
    """`timeout` bounds each silence. Leaving early, as Ctrl-C does, cancels the call."""
    try:
        with progress("Waiting for the Zoo"), _connect(home, timeout) as connection, connection.makefile("rb") as lines:
            with suppress(ConnectionError):  # Prime hangs up on a command that is too long, and says why.
                connection.sendall(json.dumps({"method": method, "params": params}).encode() + b"\n")
            for line in lines:
                message = json.loads(line)
                if "error" in message:
                    raise error_of(message["kind"], message["error"])
                if "result" in message:
                    return message["result"]
                on_event(message["event"])
    except TimeoutError:
        raise NoAnswer("Prime does not answer; supervisord will restart it. See `zoo logs`.") from None
    except (ConnectionResetError, json.JSONDecodeError):
        pass
    raise NoAnswer("Prime ended before it answered. What it had accepted is kept; see `zoo runs` and `zoo logs`.")


def apply_live(home: Home) -> None:
    """Have a running Zoo take up changed settings, keys or secrets."""
    if supervisor_pid(home):
        call(home, "reload_settings")


def _connect(home: Home, timeout: float | None) -> socket.socket:
    give_up = time.monotonic() + min(timeout or RESTART_SECONDS, RESTART_SECONDS)
    for tries in itertools.count():
        try:
            return unix.connect(home.control_socket, timeout)
        except (FileNotFoundError, ConnectionRefusedError, BlockingIOError):
            if supervisor_pid(home) is None:
                raise NotRunning(f"the Zoo in {home.root} is not running; start it with `zoo up`") from None
            if tries % 50 == 10:
                _require_no_obstacle(home)
            if time.monotonic() > give_up:
                raise TimeoutError from None
            time.sleep(0.01)
    raise AssertionError


def _require_no_obstacle(home: Home) -> None:
    from prime.disks import lack_of_room
    from prime.losses import Lost, require_whole
    from prime.settings.paths import quick_roots

    with suppress(UsageError):
        try:
            require_whole(roots := quick_roots(home))
        except Lost as error:
            raise Waiting(f"The Zoo waits: {error}.") from None
        if why := lack_of_room(home, roots):
            raise Waiting(f"The Zoo waits: {why}.")
