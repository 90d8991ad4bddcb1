"""Prime's side of a browser, against drivers that a page has taken over. Each runs in the real sandbox."""

import asyncio
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from bridges.browser import sessions
from bridges.browser.messages import Step
from bridges.declare import Call
from bridges.run import Run
from prime.sandbox.programs import Programs
from zoolib.errors import ZooError


def take(monkeypatch, code, runs=1):
    async def swap(program, run, told):
        return replace(program, command=[sys.executable, "-uc", f"import os, json, signal\ninput()\n{code}"])

    async def go():
        held = sessions.Sessions(Programs(), SimpleNamespace(for_browser=swap))
        step = Step(method="navigate", arguments={}, hosts=[])
        return [await held.take(Call(Run(n, "s", "t"), True), step, may_start=True) for n in range(runs)]

    monkeypatch.setattr(sessions, "find_chromium", lambda: "")
    return asyncio.run(go())


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("print('[' * 100_000)", "no proper answer"),
        ("print('a' * (9 << 20))", "no proper answer"),
        ("print(json.dumps({'text': '', 'cookies': 'a' * 99_999}))", "no proper answer"),
        ("exit('out of luck')", "has ended: out of luck"),
        ("held = b'a' * (300 << 20); signal.pause()", "memory"),
    ],
)
def test_a_driver_that_misbehaves_is_ended_with_the_cause(monkeypatch, code, said):
    monkeypatch.setattr(sessions, "MEMORY_MB", 128)
    with pytest.raises(ZooError, match=said):
        take(monkeypatch, code)


def test_a_page_that_never_responds_is_ended(monkeypatch):
    monkeypatch.setattr(sessions, "STEP_SECONDS", 0.3)
    with pytest.raises(ZooError, match="did not respond"):
        take(monkeypatch, "signal.pause()")


def test_a_driver_sees_no_file_of_the_operators_and_no_network(monkeypatch, tmp_path):
    seen = f"[os.path.exists(p) for p in ({str(tmp_path)!r}, '/etc/resolv.conf', '/run')], socket.if_nameindex()"
    (text,) = take(monkeypatch, f"import socket; print(json.dumps({{'text': repr(({seen}))}})); input()")
    assert text.startswith("([False, False, False], [(1, 'lo')") and "eth" not in text


def test_only_so_many_browsers_are_open(monkeypatch):
    monkeypatch.setattr(sessions, "MOST_AT_ONCE", 1)
    monkeypatch.setattr(sessions, "ROOM_SECONDS", 0.05)
    with pytest.raises(ZooError, match="which is the most"):
        take(monkeypatch, "print(json.dumps({'text': ''})); input()", runs=2)
