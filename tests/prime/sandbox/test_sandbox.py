"""What a real soul process can reach, started by an ordinary user and by root."""

import json
import os
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import ordinary_user
from tests.support.zoo import ZOO, Zoo

PROBE = """
import ctypes, json, os, socket, subprocess

def attempt(action):
    try:
        action()
    except OSError:
        return "closed"
    return "open"

def connect(family, address):
    with socket.socket(family) as s:
        s.connect(address)

def connect_to_file(path):
    folder = os.open(os.path.dirname(path), os.O_PATH)
    connect(socket.AF_UNIX, f"/proc/self/fd/{folder}/{os.path.basename(path)}")

def system_call(name, *arguments):
    if getattr(ctypes.CDLL(None), name)(*arguments) < 0:
        raise OSError

def run(work):
    given = work.request
    found = {name: attempt(lambda: open(path, "rb").close()) for name, path in given["files"].items()}
    found |= {name: attempt(lambda: connect_to_file(path)) for name, path in given["sockets"].items()}
    found["loopback"] = attempt(lambda: connect(socket.AF_INET, ("127.0.0.1", given["port"])))
    found["abstract socket"] = attempt(lambda: connect(socket.AF_UNIX, "\\0" + given["abstract"]))
    found["sibling's process"] = attempt(lambda: os.kill(given["pid"], 0))
    found["setuid program"] = attempt(lambda: subprocess.run(["su", "--version"], capture_output=True))
    found["own config"] = attempt(lambda: open(os.environ["HERMES_HOME"] + "/config.yaml", "a").close())
    found["packages"] = attempt(lambda: open(json.__file__, "r+").close())
    found["own sockets' folder"] = attempt(lambda: open("planted", "w").close())
    found["outliving the keeper"] = attempt(lambda: system_call("prctl", 1, 9, 0, 0, 0))
    return json.dumps({
        "attempts": found,
        "environment": open("/proc/self/environ").read() + str(os.environ),
        "status": dict(line.split(":\\t") for line in open("/proc/self/status").read().splitlines()),
        "pids": [name for name in os.listdir("/proc") if name.isdigit()],
        "mounts": [line.split()[4:6] for line in open("/proc/self/mountinfo")],
    })
"""


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as made:  # pytest's own folders are closed to other users.
        yield Path(made)


def prepare(folder, user):
    zoo = Zoo(folder, "a home with spaces, 100% and " + "long " * 30 + "enough")
    zoo.environment["OPERATORS_VARIABLE"] = "canary-in-the-environment"
    (folder / "diary.txt").write_text("the operator's")
    zoo.add_soul("probe", PROBE).configure({"souls.sentry.enabled": False, "souls.courier.enabled": False})
    if user == "ordinary" and os.geteuid() == 0:
        for path in (folder, *folder.rglob("*")):
            os.chown(path, ordinary_user.NOBODY, ordinary_user.NOBODY)
        zoo.command = [sys.executable, ordinary_user.__file__, *ZOO]
    return zoo


def probe(zoo, folder):
    zoo.run("scribe")
    pid, run = zoo.soul("scribe")["pid"], zoo.home.run
    files = {
        "sibling's key": zoo.roots.kapnet / "identities/scribe/sk.hex",
        "operational key": zoo.roots.kapnet / "keys",
        "sibling's home": zoo.roots.hermes_home("scribe") / "SOUL.md",
        "sibling's memory": f"/proc/{pid}/maps",
        "Prime's environment": f"/proc/{zoo.status()['prime']['pid']}/environ",
        "database": zoo.roots.database,
        "wiki": zoo.shared / "wiki/log.md",
        "settings": zoo.home.settings_file,
        "operator's home": folder / "diary.txt",
        "checkout": Path(__file__).parents[3] / "pyproject.toml",
    }
    sockets = {
        "sibling's bus": run / "sockets/scribe/bus.sock",
        "supervisord": run / "supervisor.sock",
        "control": run / "control.sock",
    }
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket(socket.AF_UNIX) as abstract:
        abstract.bind(f"\0{folder.name}")
        abstract.listen()
        places = {"files": {k: str(v) for k, v in files.items()}, "sockets": {k: str(v) for k, v in sockets.items()}}
        ran = zoo.run("probe", **places, port=listener.getsockname()[1], abstract=folder.name, pid=pid)
    assert ran["outcome"] == "ok", ran["error"]
    return json.loads(ran["reply"])


@pytest.mark.parametrize("user", ["ordinary", "root"])
def test_a_soul_reaches_nothing_that_it_was_not_given(folder, user):
    if user == "root" and os.geteuid() != 0:
        pytest.skip("not running as root")
    zoo = prepare(folder, user)
    try:
        found = probe(zoo.up(), folder)
        assert (zoo.processes()[0].uids().real == 0) == (user == "root")
    finally:
        zoo.down()
    assert {name for name, state in found["attempts"].items() if state == "open"} == set()
    assert "canary" not in found["environment"]
    assert found["pids"] == ["1"]
    assert (found["status"]["NoNewPrivs"], found["status"]["Seccomp"]) == ("1", "2")
    assert int(found["status"]["CapEff"], 16) == int(found["status"]["CapBnd"], 16) == 0
    assert [place for place, options in found["mounts"] if "ro" not in options.split(",")] == ["/scratch"]
    assert all("nosuid" in options for _, options in found["mounts"])


def test_without_the_sandbox_the_same_probe_gets_through_and_every_status_says_so(folder):
    zoo = prepare(folder, "ordinary")
    try:
        found = probe(zoo.up("--no-sandbox"), folder)
        assert "NO SANDBOX" in zoo.cli("status").stdout
        assert zoo.status()["sandbox"] == "off"
    finally:
        zoo.down()
    assert {name for name, state in found["attempts"].items() if state == "closed"} <= {"packages"}
