"""Opens the web page."""

import os
import sys
import time

import click

from bridges.host.paths import Home
from prime.cli.decorators import command
from prime.cli.home import database, roots_of, settings_of
from prime.cli.output import say, show
from prime.control.api import DashboardApi
from prime.control.client import call
from prime.home import locks
from zoolib.errors import NotRunning, ZooError


@command("zoo dashboard", "zoo dashboard --print-url", "zoo dashboard --metrics-token > zoo.token")
@click.option("--print-url", is_flag=True, help="Only print the address; open no browser.")
@click.option("--metrics-token", is_flag=True, help="Only print a token that opens /metrics and nothing else.")
@click.option("--new-token", is_flag=True, help="Replace the token, which signs out every browser and scraper.")
def dashboard(home: Home, print_url: bool, metrics_token: bool, new_token: bool) -> None:
    """Open the dashboard in a browser. Its address holds a token: whoever has that is the operator."""
    from prime.dashboard.access import Token

    database(home).close()
    token = Token.load(roots_of(home).private, renew=new_token)
    try:
        port = call(home, DashboardApi.dashboard)
    except NotRunning:
        port = 0 if metrics_token and not new_token else _start_viewer(home)
    show(token.metrics if metrics_token else token.url(port))
    if not (print_url or metrics_token):
        _open_in_browser(home, token.url(port))


def _start_viewer(home: Home) -> int:
    import subprocess

    from prime.dashboard import access
    from prime.supervision.launch import exclusively

    wanted = settings_of(home).dashboard.port
    with exclusively(home), (home.run / "viewer.log").open("wb") as log:
        access.stop_viewer(home)
        with access.listen(home, wanted) as listener:
            arguments = [sys.executable, "-P", "-m", "prime.dashboard.viewer", str(home.root), str(listener.fileno())]
            viewer = subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        while locks.holder(home.run / access.VIEWER_LOCK) is None:
            if viewer.poll() is not None:
                raise ZooError(f"the dashboard could not start; see {log.name}")
            time.sleep(0.02)
    say("The Zoo is not running, so the page shows its last state, read-only. It goes live with `zoo up`.")
    return access.last_port(home)


def _open_in_browser(home: Home, url: str) -> None:
    """Open the address by way of a private file, because every local user can read a browser's arguments."""
    import webbrowser

    from zoolib.folder import Folder

    page = f'<!doctype html><meta http-equiv="refresh" content="0; url={url}"><a href="{url}">Open the dashboard</a>\n'
    Folder(home.run, 0o600).write("dashboard.html", page.encode(), sync=False)
    has_browser = any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
    if not (has_browser and webbrowser.open((home.run / "dashboard.html").as_uri())):
        say("No browser could be opened from here; paste that address into one.")
