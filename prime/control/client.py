"""Calls Prime over the control socket."""

import inspect
import itertools
import json
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from bridges.host.messages import Json
from bridges.host.paths import Home
from prime.control.api import SettingsApi
from prime.control.progress import progress
from prime.home.locks import supervisor_pid
from zoolib import unix
from zoolib.errors import NotRunning, UsageError, ZooError, error_of

P = ParamSpec("P")
R = TypeVar("R")
RESTART_SECONDS = 15  # How long a command waits for a Prime that supervisord is bringing back.


class NoAnswer(ZooError):
    """The Zoo is running, but its Prime is frozen or between two lives."""


class HungUp(NoAnswer):
    """Prime ended in mid-call."""


class Waiting(NoAnswer):
    """Prime waits for a lost file, or for room on a full disk, where it cannot even leave word."""


@dataclass(frozen=True)
class Client:
    home: Home
    timeout: float | None = 60  # It bounds each silence.

    def call(self, method: Callable[Concatenate[Any, P], Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call a method of a `ControlApi`. Leaving early, as Ctrl-C does, cancels the call."""
        _, *given = inspect.signature(method).bind(self, *args, **kwargs).arguments.items()
        params = dict(given)
        emit = params.pop("emit", _ignore)
        return cast(R, request(self.home, method.__name__, params, emit, self.timeout))


def call(home: Home, method: Callable[Concatenate[Any, P], Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs) -> R:
    return Client(home).call(method, *args, **kwargs)


def _ignore(event: object) -> None:
    pass


def request(
    home: Home, method: str, params: Json, on_event: Callable[[Any], object] = _ignore, timeout: float | None = 60
) -> object:
    """Call a method by its name, and give its result."""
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
    raise HungUp("Prime ended before it answered. What it had accepted is kept; see `zoo runs` and `zoo logs`.")


def apply_live(home: Home) -> None:
    """Have a running Zoo take up changed settings, keys or secrets."""
    if supervisor_pid(home):
        call(home, SettingsApi.reload_settings)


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
    from prime.home.disks import lack_of_room
    from prime.home.losses import Lost, require_whole
    from prime.settings.paths import quick_roots

    with suppress(UsageError):
        try:
            require_whole(roots := quick_roots(home))
        except Lost as error:
            raise Waiting(f"The Zoo waits: {error}.") from None
        if why := lack_of_room(home, roots):
            raise Waiting(f"The Zoo waits: {why}.")
