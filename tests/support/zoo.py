"""Drives a real Zoo in a scratch home."""

import json
import os
import subprocess
import sys
import textwrap
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from bridges.host.paths import Home
from bus.log import SignalLog
from prime.control import client
from prime.history.runs import Runs
from prime.home.locks import supervisor_pid
from prime.home.setup import write_first_settings
from prime.settings import edit
from prime.settings.paths import quick_roots
from prime.supervision import launch
from tests.support import preloaded
from zoolib.database import Database

ZOO = [sys.executable, "-P", "-m", "prime.cli.main"]
_READ_AFTER_IMPORTS = {"PATH", "HOME", "ZOO_HOME", "TZ", "SSL_CERT_FILE"}
_TEXT = {"capture_output": True, "text": True}


def until(condition, timeout=60):
    """Wait for a condition, and return its value."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < timeout, f"still false after {timeout} s"
        time.sleep(min(0.01 + waited / 20, 0.05) if Zoo.thrifty else 0.01)  # Each look costs Prime some work.
    return value


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def is_running(process, word):
    """Whether a process lives and has this word in its command. It may end while it is asked."""
    try:
        return not is_gone(process) and word in process.cmdline()
    except psutil.NoSuchProcess:
        return False


class Zoo:
    """`cli` runs the real command. `call` speaks to the same Prime without the cost of a new process."""

    thrifty = False  # Then `cli` skips a command's imports, and `until` slows down. It would falsify a benchmark.

    def __init__(self, folder, name="home"):
        self.home = Home.at(Path(folder, name))
        self.command = ZOO
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "ZOO_HOME": str(self.home.root),
            "TZ": "UTC",
        }

    @property
    def roots(self):
        return quick_roots(self.home)

    @property
    def shared(self):
        return self.roots.shared_rw

    def cli(self, *arguments, status=0, input=""):
        words = list(map(str, arguments))
        if self.thrifty and self.command is ZOO and self.environment.keys() <= _READ_AFTER_IMPORTS:
            done = preloaded.run(words, self.environment, input)
        else:
            done = subprocess.run([*self.command, *words], env=self.environment, input=input, check=False, **_TEXT)
        assert status is None or done.returncode == status, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def spawn(self, *arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE}
        return subprocess.Popen([*self.command, *arguments], env=self.environment, text=True, **pipes)

    def supervisorctl(self, *arguments):
        command = [sys.executable, "-m", "supervisor.supervisorctl", "-c", self.home.run / "supervisord.conf"]
        return subprocess.run([*command, *arguments], capture_output=True, text=True, check=False).stdout

    def lines(self, *arguments, **options):
        return [json.loads(line) for line in self.cli(*arguments, "--json", **options).stdout.splitlines()]

    def call(self, method, /, on_event=lambda event: None, **params):
        return client.request(self.home, method, params, on_event, timeout=120)

    def up(self, *flags):
        self.cli("up", *flags)
        return self

    def down(self):
        family = self.processes()
        launch.stop(self.home)
        until(lambda: all(map(is_gone, family)))

    def processes(self):
        pid = supervisor_pid(self.home)
        return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)] if pid else []

    def configure(self, changes):
        """Set dotted keys, or with None unset them."""
        write_first_settings(self.home, print)
        edit.change(self.home, {edit.parse_key(key): value for key, value in changes.items()})
        client.apply_live(self.home)
        return self

    @contextmanager
    def configured(self, changes):
        before = self.home.settings_file.read_text()
        try:
            yield self.configure(changes)
        finally:
            self.home.settings_file.write_text(before)
            client.apply_live(self.home)

    def use(self, model):
        return self.configure({"model.url": model.url, "model.name": "scripted"})

    def add_soul(self, name, duty="", toml=""):
        """Make or change a soul of the operator's own. Its duty runs inside the real sandbox."""
        folder = self.roots.hermes_home(name)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "soul.toml").write_text(textwrap.dedent(toml))
        (folder / "duty.py").write_text(textwrap.dedent(duty))
        client.apply_live(self.home)
        return self

    def status(self):
        return self.call("status")

    def soul(self, name):
        return next(soul for soul in self.status()["souls"] if soul["name"] == name)

    def alerts(self):
        return {alert["cause"]: alert["text"] for alert in self.status()["alerts"]}

    def ask(self, soul, text="Hello.", **params):
        return self.call("ask", soul=soul, text=text, **params)

    def run(self, soul, **data):
        return self.call("run_duty", soul=soul, data=data)

    def send(self, type, to="broadcast", **data):
        return self.call("send_signal", type=type, to=to, data=data)

    def settle(self):
        until(lambda: all(s["state"] != "busy" and not s["queued"] for s in self.status()["souls"]))

    def database(self):
        return closing(Database(self.roots.database, readonly=True))

    def rows(self, sql, *values):
        with self.database() as db:
            return db.rows(sql, *values)

    def signals(self, **terms):
        with self.database() as db:
            return [signal.as_json() for signal in SignalLog(db).search(limit=10**6, **terms).values()]

    def runs(self, soul=None):
        with self.database() as db:
            return Runs(db).recent(soul, 10**6)
