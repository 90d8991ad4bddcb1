"""Bringing the Zoo up and down."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from bridges.host.paths import Home
from bridges.host.status import Status
from prime.cli.decorators import command
from prime.cli.home import roots_of, settings_of
from prime.cli.output import say, show
from prime.control.api import ReadyApi, StatusApi
from prime.control.client import Client, NoAnswer
from prime.home import disks, losses
from prime.home.locks import prime_pid, supervisor_pid
from zoolib.errors import NotRunning, UsageError, ZooError

if TYPE_CHECKING:
    from subprocess import Popen

    from prime.supervision.notify import Notifier

START_SECONDS = 120


@command("zoo init", "zoo init --qubes", "zoo --home /srv/zoo init", guarded=False)
@click.option("--qubes", is_flag=True, help="Use /media/user and the other folders of a qube.")
@click.option("--new-disk", is_flag=True, help="Start afresh in a folder whose disk seems to be away.")
@click.option("--accept-loss", is_flag=True, help="Go on without settings, a database or a key that is lost.")
def init(home: Home, qubes: bool, new_disk: bool, accept_loss: bool) -> None:
    """Make the home, its settings and its keys, without starting anything."""
    from prime.home import exposure, setup
    from prime.supervision.launch import exclusively

    with exclusively(home):
        if accept_loss:
            if supervisor_pid(home):
                raise UsageError(f"a Zoo is running in {home.root}; run `zoo down` first")
            setup.accept_loss(home, say)
        if qubes and not supervisor_pid(home):
            setup.use_qubes_folders(home, say)
        roots = setup.initialise(home, say, new_disk=new_disk).paths.under(home)
    if exposed := exposure.open_to_others(roots):
        say(f"{exposed[0]['path']} is open to others. {exposed[0]['fix']}.")
    show(f"The Zoo's home is {home.root}. Start it with `zoo up`.")


@command("zoo up", "zoo up --all --foreground", guarded=False)
@click.option("--all", "keep_awake", is_flag=True, help="Keep every soul awake.")
@click.option("--foreground", is_flag=True, help="Wait for absent disks, stay, and go down on Ctrl-C.")
@click.option("--no-sandbox", is_flag=True, help="Run souls unconfined, where namespaces are unavailable.")
def up(home: Home, keep_awake: bool, foreground: bool, no_sandbox: bool) -> int:
    """Start the Zoo, and return once it is ready. Harmless to repeat."""
    from prime.supervision.notify import Notifier

    notifier = Notifier()
    if not foreground:
        _bring_up(home, keep_awake, not no_sandbox)
        return 0
    try:
        return _stay(home, notifier, keep_awake, not no_sandbox)
    except (ZooError, OSError) as error:
        notifier.failed(f"The Zoo cannot start: {error}")
        raise


@command("zoo down")
def down(home: Home) -> None:
    """Stop the Zoo. Work in progress waits in its queue. Harmless to repeat."""
    from prime.dashboard.access import stop_viewer
    from prime.supervision import launch, wanted

    if not home.run.is_dir():
        show("The Zoo is not running.")
        return
    with launch.exclusively(home):
        wanted.withdraw(home)
        stop_viewer(home)
        show("The Zoo is down." if launch.stop(home) else "The Zoo is not running.")


def _stay(home: Home, notifier: "Notifier", keep_awake: bool, sandboxed: bool) -> int:
    """Wait for the disks, start the Zoo and stay beside it, until it fails or `zoo down` ends it at any of these."""
    from prime.supervision.foreground import attend
    from prime.supervision.wanted import Wanted, Withdrawn

    wanted = Wanted(home, notifier.folder)

    def waiting(text: str) -> None:
        wanted.require()
        notifier.waiting(text)

    def make_way() -> None:
        wanted.require()
        if notifier.is_service:
            _take_over(home, sandboxed)

    try:
        wanted.require()
        disks.wait(home, roots_of(home), say, each_second=waiting)
        server = _bring_up(home, keep_awake, sandboxed, before_tied_start=make_way)
        if server and attend(home, server, notifier):
            wanted.require()
            return 1
    except Withdrawn:
        say(text := "`zoo down` was run, so the Zoo stays down.")
        notifier.ready(text)  # systemd takes an exit before readiness for a failure, and would start it again.
    wanted.finish()
    return 0


def _take_over(home: Home, sandboxed: bool) -> None:
    """Stop a Zoo that was started by hand, which systemd can neither watch nor bound, unless no other could start."""
    from prime.supervision import launch

    if sandboxed:
        _require_sandbox(UsageError)  # The unit does not try again after this exit status.
    if supervisor_pid(home):
        settings_of(home)
        say("Taking over from the Zoo that was started by hand.")
        launch.stop(home)


def _require_sandbox(failure: type[ZooError]) -> None:
    from prime.home import remedies
    from prime.sandbox.confine import obstacle

    if why := obstacle():
        raise failure(f"souls cannot be sandboxed here ({why}). {remedies.for_namespaces()}")


def _bring_up(
    home: Home, keep_awake: bool, sandboxed: bool, before_tied_start: Callable[[], None] | None = None
) -> "Popen[bytes] | None":
    """Have the Zoo ready, and give its supervisord if this call started it.

    With `before_tied_start`, which is called under the lock, that Zoo ends when this process does.
    """
    from prime.supervision import launch

    foreground = before_tied_start is not None
    with launch.exclusively(home):
        losses.require_whole(roots_of(home))
        if before_tied_start:
            before_tied_start()
        try:
            server, status = None, _ready(home, None)
        except NotRunning:  # None was running, or it was about to end.
            server = _start(home, keep_awake, foreground, sandboxed)
            status = _first_ready(home, server)
    _greet(status, fresh=server is not None)
    if server is None and (keep_awake or foreground or not sandboxed):
        say("It keeps the flags that it was started with; to change them, run `zoo down` first.")
    return server


def _start(home: Home, keep_awake: bool, foreground: bool, sandboxed: bool) -> "Popen[bytes]":
    from prime.home import claims, first_start
    from prime.supervision import launch

    if sandboxed:
        _require_sandbox(ZooError)
    if not prime_pid(home):  # Else the claims are those of this home's own Prime, which is ending.
        claims.require_free(roots_of(home))
    roots = first_start.request(home, say)
    say("Starting the Zoo…")
    return launch.start(home, roots, sandboxed=sandboxed, keep_awake=keep_awake, tied=foreground)


def _first_ready(home: Home, server: "Popen[bytes]") -> Status:
    """Wait for a Zoo that was just started, and stop it if it fails."""
    from prime.home import first_start
    from prime.supervision import launch

    try:
        return _ready(home, server)
    except ZooError:
        launch.stop(home)
        raise
    finally:
        first_start.report(home, say)  # Its error says more than that Prime has ended.


def _ready(home: Home, server: "Popen[bytes] | None") -> Status:
    give_up = time.monotonic() + START_SECONDS
    while time.monotonic() < give_up:
        if not server and not supervisor_pid(home):
            raise NotRunning("the Zoo is not running")
        if server and (server.poll() is not None or home.start_error.exists()):
            complaint = home.start_error if home.start_error.exists() else home.run / "boot.log"
            raise ZooError(f"the Zoo could not start: {complaint.read_text(errors='replace').strip()[-2000:]}")
        try:
            Client(home, timeout=0.5).call(StatusApi.status)
            return Client(home, timeout=START_SECONDS).call(ReadyApi.ready)
        except (NotRunning, NoAnswer):
            time.sleep(0.01)
    raise ZooError(f"the Zoo was not ready after {START_SECONDS} s; see `zoo logs`")


def _greet(status: Status, fresh: bool) -> None:
    states = [soul["state"] for soul in status["souls"]]
    awake = sum(state in ("idle", "busy") for state in states)
    others = "".join(f", {states.count(s)} {s}" for s in sorted(set(states) - {"idle", "busy"}))
    show(f"The Zoo is {'up' if fresh else 'already up'}: {awake} souls awake{others}. Sandbox: {status['sandbox']}.")
    for alert in status["alerts"]:
        show(f"! {alert['text']}")
    model = 'zoo ask scribe "What is in the log?"' if status["model"] else "zoo model set --url URL --name NAME"
    show(f"\nTry next:\n  zoo {'resume' if status['paused'] else 'status'}\n  zoo run sentry\n  {model}")
