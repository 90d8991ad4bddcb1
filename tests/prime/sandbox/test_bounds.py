import asyncio
import os
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from bridges.host.paths import Home
from bridges.host.sandboxes import Program
from prime.sandbox import bounds, cgroups
from prime.sandbox.programs import Programs
from prime.sandbox.spec import Spec
from prime.supervision.process import SoulProcess
from prime.supervision.rpc import Process
from tests.support import ordinary_user
from tests.support.backups import write
from zoolib.errors import ZooError

PYTHON = shlex.quote(sys.executable)
GREEDY = "import time; taken = b'x' * ({} << 20); time.sleep(99)"


@pytest.fixture(params=["watched", "in a cgroup"])
def programs(request):
    """For the second, run pytest -n0 under `systemd-run --user --scope -p Delegate=yes`."""
    cgroups.claim()
    programs = Programs()
    if request.param == "watched":
        programs.cgroup = None
    elif not programs.cgroup:
        pytest.skip("no cgroup is delegated to this test")
    return programs


def run(programs, script, **options):
    return asyncio.run(programs.run(Program(["sh", "-c", script], python=True, **options), 60))


def test_the_memory_of_all_processes_counts_together(programs):
    done = run(programs, f'for n in 1 2 3; do {PYTHON} -c "{GREEDY.format(50)}" & done; wait', memory_mb=128)
    assert done.status == 137 and "[it needed more than 128 MiB of memory, so it was killed]" in done.output


def test_reserved_and_shared_memory_do_not_count_against_it(programs):
    code = """
import mmap, os, time
reserved, taken = mmap.mmap(-1, 64 << 30, mmap.MAP_PRIVATE, prot=0), b'x' * (60 << 20)
os.fork(), os.fork(), time.sleep(1.2)"""
    done = run(programs, f'{PYTHON} -c "{code}"', memory_mb=160)
    assert (done.status, done.output) == (0, "")


def test_too_many_processes_end_it(programs):
    done = run(programs, "for n in $(seq 30); do (sleep 99 &); done 2>/dev/null; exec sleep 99", tasks=20)
    assert done.status and "more than 20 processes and threads" in done.output


def test_a_server_that_is_killed_for_its_memory_names_the_setting(programs):
    async def serve():
        command = [sys.executable, "-c", GREEDY.format(200)]
        async with programs.start(Program(command, python=True, memory_mb=64, memory_setting="a.memory_mb")) as process:
            await process.wait()
            raise OSError("it hung up")

    with pytest.raises(ZooError, match=r"64 MiB of memory, so it was killed; the operator can raise a\.memory_mb"):
        asyncio.run(serve())


@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests run as an ordinary user already")
def test_an_ordinary_user_can_watch_a_process_that_hides_itself():
    hiding = "import ctypes; ctypes.CDLL(None).prctl(4, 0); " + GREEDY.format(200)
    code = f"""
import asyncio, sys
from bridges.host.sandboxes import Program
from prime.sandbox.programs import Programs
print(asyncio.run(Programs().run(Program([sys.executable, "-c", {hiding!r}], python=True, memory_mb=64), 30)))"""
    command = [sys.executable, ordinary_user.__file__, sys.executable, "-c", code]
    assert "more than 64 MiB" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_proc_shows_a_program_only_its_processes_and_a_few_facts():
    script = "for f in $(find /proc/[a-z]* -type f ! -path '/proc/[0-9]*'); do echo $f; done; echo x > /proc/sys/a"
    *shown, refusal = run(Programs(), script).output.splitlines()
    facts = {"cpuinfo", "meminfo", "stat", "uptime", "loadavg", "version", "filesystems"}
    assert {path.removeprefix("/proc/") for path in shown} == facts | {"sys/kernel/osrelease", "sys/kernel/pid_max"}
    assert "Read-only" in refusal


@pytest.fixture
def unit(tmp_path, monkeypatch):
    """A plain folder in the place of a service's cgroup. It shows what is written, and not what the kernel does."""
    (tmp_path / "cgroup.procs").write_text(f"{os.getpid()}\n")
    moved = tmp_path / cgroups.MAIN
    monkeypatch.setattr(cgroups, "_own", lambda *pid: moved if moved.exists() else tmp_path)
    return tmp_path


def delegate(unit):
    try:
        os.setxattr(unit, "user.delegate", b"1")
    except OSError:
        pytest.skip("this disk has no extended attributes")


def test_a_cgroup_that_is_not_delegated_or_not_ours_alone_is_left_alone(unit):
    cgroups.claim()
    delegate(unit)
    (unit / "cgroup.procs").write_text(f"1\n{os.getpid()}\n")
    cgroups.claim()
    assert os.listdir(unit) == ["cgroup.procs"] and cgroups.claimed() is None


@pytest.mark.parametrize("answer", ["yes", "no"])
def test_a_users_own_systemd_is_asked_since_it_marks_no_cgroup(tmp_path, monkeypatch, answer):
    unit = write(tmp_path / f"user@{os.getuid()}.service/app.slice/zoo.service/cgroup.procs", f"{os.getpid()}\n").parent
    write(tmp_path / "systemctl", f'#!/bin/sh\ncase "$*" in --user*Delegate*zoo.service) echo {answer};; esac', 0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(cgroups, "_own", lambda: unit)
    cgroups.claim()
    assert (unit / cgroups.MAIN).exists() == (answer == "yes")


def test_a_delegated_cgroup_gets_a_child_with_the_limits(unit):
    delegate(unit)
    cgroups.claim()
    control = unit / "cgroup.subtree_control"
    assert control.read_text() == "+cpu"  # The last of two writes.
    control.write_text("memory pids\n")
    with bounds.bounded(cgroups.claimed(), 64, 20) as bound:
        limits = {file.name: file.read_text() for file in bound.cgroup.iterdir()}
        assert limits == {"memory.max": str(64 << 20), "memory.swap.max": "0", "pids.max": "20"}
        (bound.cgroup / "memory.events").write_text("low 0\nmax 9\noom 1\noom_kill 1\n")
        (bound.cgroup / "pids.events").write_text("max 2\n")
        told = []
        asyncio.run(bound.watch(0, told.append))
    assert told == [bounds.Breach.MEMORY, bounds.Breach.TASKS]


def test_a_soul_is_bounded_in_cpu_too_and_its_death_for_memory_is_named(unit):
    delegate(unit)
    cgroups.claim()
    (unit / "cgroup.subtree_control").write_text("cpu memory pids\n")
    assert cgroups.controllers_of(os.getpid()) == {"cpu", "memory", "pids"}
    process, limits = SoulProcess(None, None, "sage", cgroups.claimed()), {}

    def die(spec, *_):
        limits.update({file.name: file.read_text() for file in Path(spec.cgroup).iterdir()})
        Path(spec.cgroup, "memory.events").write_text("oom 1\noom_kill 1\n")
        return asyncio.sleep(0)

    process._live = die
    asyncio.run(process.live(Spec([], {}, "/", memory_mb=1024), None, None))
    assert (limits["memory.max"], limits["pids.max"]) == (str(1 << 30), "128")
    assert (limits["cpu.max"], limits["cpu.weight.nice"]) == ("100000 100000", "5")
    assert "more than the 1,024 MiB of its setting memory_mb" in process.killed_for


HOGS = {
    "memory": "taken = b'x' * (200 << 20)",
    "threads": "import _thread, time\nfor _ in range(30): _thread.start_new_thread(time.sleep, (99,))",
}


@pytest.mark.parametrize("hog", HOGS)
def test_the_kernel_holds_a_soul_to_its_cgroup(tmp_path, hog):
    """The soul here has no limit but its cgroup's, and is started by a stand-in for the fork server."""
    cgroups.claim()
    if not (root := cgroups.claimed()):
        pytest.skip("no cgroup is delegated to this test")
    join = "import json, sys; open(json.load(open(sys.argv[1]))['cgroup'] + '/cgroup.procs', 'wb', 0).write(b'0')"
    command, children = [sys.executable, "-S", "-c", f"{join}\n{HOGS[hog]}", tmp_path / "run/launch/sage.json"], []

    async def start(name):
        children.append(await asyncio.to_thread(subprocess.Popen, command, stderr=subprocess.PIPE))
        return Process(children[0].pid)

    process = SoulProcess(Home(tmp_path), SimpleNamespace(start=start), "sage", root)
    (tmp_path / "run").mkdir()
    asyncio.run(process.live(Spec([], {}, "/", memory_mb=64, tasks=20), None, lambda: None))
    assert (b"can't start new thread" in children[0].communicate()[1]) == (hog == "threads")
    assert ("more than the 64 MiB" in process.killed_for) == (hog == "memory")
    assert not list(root.glob("bound-*"))


def test_a_cgroup_that_cannot_be_made_leaves_the_watch(tmp_path):
    with bounds.bounded(tmp_path / "gone", 64, 20) as bound:
        assert bound.cgroup is None
