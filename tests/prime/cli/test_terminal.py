"""The command on a terminal: help, completion, colour, progress and the doctor."""

import json
import os
import pty
import re
import subprocess
import sys
from contextlib import contextmanager

import click
import pytest

from prime.cli.main import zoo as root
from prime.cli.output import paint, say
from prime.cli.sections import OTHERS, by_section
from prime.control import progress
from tests.support.zoo import ZOO


def commands(group=root, path="zoo"):
    for name in group.list_commands(click.Context(group)):
        found = group.get_command(click.Context(group), name)
        yield f"{path} {name}", found
        if isinstance(found, click.Group):
            yield from commands(found, f"{path} {name}")


@contextmanager
def terminal():
    """A terminal to write to, and a way to read it up to some text."""
    ours, theirs = pty.openpty()

    def read_to(text):
        seen = b""
        while text.encode() not in seen:
            seen += os.read(ours, 1)
        return seen.decode()

    with open(ours, "rb"), open(theirs, "w") as screen:
        yield screen, read_to


def test_every_help_has_an_example_of_its_command():
    lacking = [path for path, found in commands() if path.split()[-1] not in found.help.partition("Examples:")[2]]
    assert lacking == []


def test_the_help_lists_each_command_once_under_its_purpose():
    context = click.Context(root)
    text = root.get_help(context).partition("\nEvery day:\n")[2]
    listed = re.findall(r"^  (\S+)", text, re.MULTILINE)
    assert listed[:2] == ["status", "ask"]
    assert sorted(listed) == root.list_commands(context)
    assert OTHERS not in by_section(listed), "give the new command a section in prime/cli/sections.py"


def test_a_command_with_no_section_is_still_listed():
    assert by_section(["novel", "ask"]) == {"Every day": ["ask"], OTHERS: ["novel"]}


def test_bash_completes_commands_and_souls(new_zoo):
    new_zoo.home.run.mkdir(parents=True)
    new_zoo.home.last_status.write_text(json.dumps({"souls": [{"name": n, "role": ""} for n in ("sage", "herald")]}))
    script = new_zoo.cli("completion", "bash").stdout + """
        COMP_WORDS=(zoo dash) COMP_CWORD=1; _zoo_completion "$0"
        COMP_WORDS=(zoo restart S) COMP_CWORD=2; _zoo_completion "$0"
        echo "${COMPREPLY[@]}"
    """  # fmt: skip
    program = new_zoo.home.root / "zoo"
    program.write_text(f"#!/bin/sh\nexec {' '.join(ZOO)}\n")
    program.chmod(0o700)
    assert subprocess.check_output(["bash", "-c", script, program], env=new_zoo.environment) == b"dashboard sage\n"


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_colour_is_only_for_a_terminal_that_wants_it(monkeypatch, variables, coloured):
    monkeypatch.setattr(os, "environ", variables)
    assert paint("ok", "ok") == "ok"
    with terminal() as (screen, _), monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", screen)
        assert ("\x1b[32m" in paint("ok", "ok")) == coloured


def test_progress_shows_on_a_terminal_and_makes_way_for_output(monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    with terminal() as (screen, read_to), monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", screen)
        with progress.progress("Working"):
            read_to("Working…")
            say("A result")
        assert read_to("A result").endswith("\r\x1b[KA result")


def test_watch_redraws_and_gives_the_screen_back(new_zoo):
    with terminal() as (screen, read_to):
        with subprocess.Popen([*ZOO, "status", "--watch"], env=new_zoo.environment, stdout=screen) as watching:
            assert "\x1b[?1049h" in read_to("not running")
            read_to("not running")
            watching.terminate()
        assert read_to("\x1b[?1049l")


def test_the_doctor_names_each_fix_and_fails_on_a_fault(new_zoo):
    new_zoo.cli("init")
    (new_zoo.roots.kapnet / "identities/sage/sk.hex").chmod(0o644)
    (new_zoo.home.root / "hooks").mkdir(exist_ok=True)
    (new_zoo.home.root / "hooks/odd.yaml").write_text("events: [alert]")
    found = {line["check"]: line for line in new_zoo.lines("doctor", status=1)}
    assert found.keys() >= {"sandbox", "python", "disk", "folders", "keys", "model"}
    assert found["keys"]["state"] == "fault" and "chmod 600" in found["keys"]["text"]
    assert "needs a url" in found["hooks"]["text"]
