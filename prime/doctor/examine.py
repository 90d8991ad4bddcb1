"""Runs the checks: first those that need no settings, then all that `checks` holds."""

import os
import platform
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from typing import Literal

from bridges.host.paths import Home
from prime.control.api import StatusApi
from prime.control.client import Client
from prime.doctor import checks
from prime.doctor.memory import check_memory
from prime.event_hooks.find import find_hooks
from prime.home import installed, remedies
from prime.home.locks import supervisor_pid
from prime.home.secrets import secret_store
from prime.sandbox import cgroups, landlock
from prime.sandbox.confine import obstacle
from prime.settings.load import load
from prime.settings.schema import Settings
from zoolib.discovery import modules_of
from zoolib.errors import ZooError

ANSWER_SECONDS = 10

State = Literal["ok", "warning", "fault"]
Findings = Iterator[tuple[State, str]]


@dataclass(frozen=True)
class Finding:
    check: str
    state: State
    text: str


def examine(home: Home) -> Iterator[Finding]:
    yield from _named("python", _python())
    yield from _named("sandbox", _sandbox())
    yield from _named("limits", _limits(home))
    yield from _named("code", _code(home))
    try:
        settings = load(home)
    except ZooError as error:
        yield Finding("settings", "fault", str(error))
        return
    if not home.settings_file.exists():
        yield Finding("settings", "warning", f"there is no Zoo in {home.root} yet; run `zoo up`")
        return
    yield Finding("settings", "ok", str(home.settings_file))
    yield from _named("memory", check_memory(settings, supervisor_pid(home)))
    roots = settings.paths.under(home)
    for module in modules_of(checks):
        for name, check in module.CHECKS.items():
            yield from _named(name, check(settings, roots))
    yield from _named("hooks", _hooks(home, settings))
    yield from _named("alerts", _alerts(home))


def _named(check: str, findings: Findings) -> Iterator[Finding]:
    try:
        yield from (Finding(check, state, text) for state, text in findings)
    except (ZooError, OSError, sqlite3.Error) as error:
        yield Finding(check, "fault", str(error))


def _python() -> Findings:
    hermes = version("hermes-agent")
    if hermes != "0.19.0":
        yield "fault", f"Hermes is {hermes}, but the Zoo needs 0.19.0; reinstall the Zoo in its own environment"
    else:
        yield "ok", f"Python {platform.python_version()}, Hermes {hermes}"


def _code(home: Home) -> Findings:
    if supervisor_pid(home):
        yield ("fault", installed.CHANGED) if installed.has_changed(home) else ("ok", "unchanged since the start")


def _sandbox() -> Findings:
    if why := obstacle():
        yield "fault", f"souls cannot be sandboxed ({why}). {remedies.for_namespaces()}"
    else:
        yield "ok", "namespaces and seccomp" + (f", with Landlock {landlock.abi()}" if landlock.abi() else "")


def _limits(home: Home) -> Findings:
    """Say how the running Zoo bounds its souls. Most machines delegate no cgroup to a shell, so that is no warning."""
    if not (pid := supervisor_pid(home)):
        return
    fix = "the unit of `zoo deploy systemd` asks for"
    if "cpu" in (controllers := cgroups.controllers_of(pid)):
        yield "ok", "a cgroup bounds the memory, CPU and tasks of each soul and helper"
    elif controllers:
        yield "warning", f"a cgroup bounds the memory and tasks of each soul and helper, but not the CPU, which {fix}"
    else:
        yield "ok", f"each soul's address space is bounded, but not its CPU: the Zoo has no cgroup, which {fix}"


def _hooks(home: Home, settings: Settings) -> Findings:
    """Check the event hooks, with this shell's variables. Nothing is sent."""
    roots = settings.paths.under(home)
    found = find_hooks(home, settings, secret_store(roots).read(), os.environ)
    yield from (("warning", text) for text in found.faults.values())
    if found.targets:
        yield "ok", f"{len(found.targets)} in force"


def _alerts(home: Home) -> Findings:
    """Give what only the running Zoo has found, such as a port that is taken or a sign-in that has ended."""
    if supervisor_pid(home):
        for alert in Client(home, timeout=ANSWER_SECONDS).call(StatusApi.status)["alerts"]:
            yield "fault" if alert["fault"] else "warning", alert["text"]
