"""The doctor judges memory by the tightest bound: the machine's, a cgroup's, or a qube's maximum."""

import pytest

from bridges.host.paths import Home
from prime.doctor.memory import check_memory
from prime.settings.load import load

QUBE = {"usr/share/qubes/marker-vm": "4.2"}


@pytest.fixture
def judge(tmp_path, monkeypatch):
    def judge(total, free, files=None, xenstore=None, pid=None, toml=""):
        meminfo = f"MemTotal: {total << 10} kB\nMemAvailable: {free << 10} kB\nHugePages_Total: 0\n"
        cases = "".join(f"memory/{key}) echo {mb << 10};; " for key, mb in (xenstore or {}).items())
        program = f'#!/bin/sh\ncase "$1" in {cases}*) exit 1;; esac\n'
        for name, text in {"proc/meminfo": meminfo, "xenstore-read": program, **(files or {})}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))
        (tmp_path / "xenstore-read").chmod(0o700)
        monkeypatch.setenv("PATH", str(tmp_path))
        ((state, text),) = check_memory(load(Home.at(tmp_path / "home"), toml), pid, tmp_path)
        return f"{state}: {text}"

    return judge


@pytest.mark.parametrize(
    ("total", "free", "pid", "state"),
    [
        (4000, 3000, None, "ok"),
        (350, 340, None, "warning"),
        (200, 190, None, "fault"),
        (4000, 300, None, "warning"),
        (4000, 300, 7, "ok"),
    ],
)
def test_the_machine_must_have_room(judge, total, free, pid, state):
    assert judge(total, free, pid=pid).startswith(f"{state}: this machine has {total:,} MB")


def test_a_larger_fleet_needs_more(judge):
    assert judge(600, 590).startswith("ok")
    assert judge(600, 590, toml="souls.sage.caps.browser = true").startswith("warning")


@pytest.mark.parametrize(
    "files",
    [
        {"proc/7/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "max", "sys/fs/cgroup/a/memory.max": 200 << 20},
        {"proc/7/cgroup": "0::/a\n", "sys/fs/cgroup/a/memory.high": 200 << 20},
        {"proc/7/cgroup": "4:memory:/docker/a\n0::/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": 200 << 20},
    ],
)
def test_the_running_zoos_cgroup_bounds_it(judge, files):
    found = judge(8000, 7000, files | {"proc/self/cgroup": "0::/\n"}, pid=7)
    assert found.startswith("fault: the cgroup /") and "allows 200 MB" in found


@pytest.mark.parametrize(
    ("xenstore", "says"),
    [
        ({"static-max": 400, "hotplug-max": 4000}, "ok: this qube may grow to 4,000 MB"),
        ({"static-max": 4000}, "ok: this qube may grow to 4,000 MB"),
        ({"static-max": 400}, "warning: this qube may grow to 400 MB"),
        ({}, "maximum cannot be read"),
    ],
)
def test_a_qube_is_judged_by_its_maximum(judge, xenstore, says):
    assert says in judge(390, 90, QUBE, xenstore)
