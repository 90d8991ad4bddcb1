import asyncio
import os
import signal
import socket
import sys
from contextlib import AsyncExitStack

import psutil
import pytest

from bridges.host.sandboxes import Mount, Program
from prime.sandbox import guard, keeper
from prime.sandbox.programs import Programs
from tests.support.zoo import is_gone, until
from zoolib.errors import Denied, ZooError


def sh(script, seconds=60, keep=20_000, **options):
    return asyncio.run(Programs().run(Program(["sh", "-c", script], **options), seconds, keep=keep))


def test_a_program_gives_its_status_and_both_streams():
    done = sh("echo out; echo err >&2; echo kept > note; cat note; exit 3")
    assert (done.status, done.output) == (3, "out\nerr\nkept\n")


def test_only_the_given_environment_is_there(monkeypatch):
    monkeypatch.setenv("OPERATORS_TOKEN", "hunter2")
    output = sh("env; cat /proc/*/environ /proc/*/cmdline", environment={"GIVEN": "yes"}).output
    assert "GIVEN=yes" in output and "hunter2" not in output


def test_mounts_have_their_modes_and_nothing_else_is_seen(tmp_path):
    (tmp_path / "wiki/mine").mkdir(parents=True)
    (tmp_path / "private").write_text("unseen")
    mounts = [Mount(tmp_path / "wiki", "/w"), Mount(tmp_path / "wiki", "/w/mine", True, "mine")]
    output = sh(f"echo a > /w/a; echo b > /w/mine/b; cat {tmp_path}/private", mounts=mounts).output
    assert "Read-only" in output and "unseen" not in output
    assert [path.name for path in (tmp_path / "wiki").rglob("*")] == ["mine", "b"]


def test_a_link_is_never_mounted(tmp_path):
    (tmp_path / "wiki").mkdir()
    (tmp_path / "wiki/mine").symlink_to(tmp_path)
    done = sh("ls /w", mounts=[Mount(tmp_path / "wiki", "/w", beneath="mine")])
    assert done.status == 125 and "leads through a link" in done.output


def test_no_set_id_file_is_left_in_a_mount(tmp_path):
    sh("cd /w; touch a b; chmod 4755 a; chmod 755 b", mounts=[Mount(tmp_path, "/w", True)])
    assert [(tmp_path / name).stat().st_mode & 0o7777 for name in "ab"] == [0o644, 0o755]


@pytest.mark.parametrize("network", [False, True])
def test_the_network_is_there_only_on_request(network):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket; socket.create_connection({server.getsockname()})"
        done = asyncio.run(Programs().run(Program([sys.executable, "-c", code], python=True, network=network), 60))
    assert (done.status == 0) == network, done.output


def test_orphans_are_reaped():
    script = "(true & echo $! > pid); while [ -e /proc/$(cat pid) ]; do sleep 0.01; done"
    assert sh(script, seconds=30).status == 0


def test_a_long_output_keeps_its_ends():
    output = sh("echo first; seq 100000; echo last", keep=100).output
    assert output.startswith("first") and output.endswith("last\n") and "left out" in output and len(output) < 150


def test_a_program_that_never_stops_writing_runs_out_of_time():
    assert sh("yes", seconds=0.3).status is None


def test_pipes_carry_a_conversation_and_no_process_outlives_the_block():
    async def talk():
        async with Programs().start(Program(["sh", "-c", "setsid sleep 600 & cat"])) as process:
            process.stdin.write(b"hello\n")
            assert await process.stdout.readline() == b"hello\n"
            return psutil.Process(process.pid).children(recursive=True)

    family = asyncio.run(talk())
    assert len(family) >= 3 and not any(process.is_running() for process in family)


def test_a_missing_program_is_named():
    done = asyncio.run(Programs().run(Program(["no-such-program"]), 60))
    assert done.status == 127 and "no-such-program cannot be run" in done.output


def test_nothing_runs_unconfined():
    with pytest.raises(Denied, match="--no-sandbox"):
        asyncio.run(Programs(enforced=False).run(Program(["true"]), 60))


def test_a_program_that_fills_a_disk_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(guard, "_room", lambda folders: [40 - len(list(folder.iterdir())) for folder in folders])
    mounts = [Mount(tmp_path, "/w", True)]
    assert sh("true", mounts=[Mount(tmp_path / "gone", "/w", True)]).status == 125
    assert sh("touch /w/a; sleep 0.2", mounts=mounts).status == 0
    done = sh("while :; do mktemp -p /w; sleep 0.01; done", mounts=mounts)
    assert done.status == 137 and done.output.endswith(f"[{guard.FILLED}]")


def test_the_reason_for_the_kill_follows_all_output(tmp_path, monkeypatch):
    monkeypatch.setattr(guard, "_room", lambda folders: [1 if any(folder.iterdir()) else 40 for folder in folders])
    done = sh("yes & sleep 0.3; touch /w/full; wait", mounts=[Mount(tmp_path, "/w", True)])
    assert done.status == 137 and done.output.startswith("y\n") and done.output.endswith(f"[{guard.FILLED}]")


def test_an_open_sandbox_gives_a_program_only_its_descriptors_and_outlives_a_missing_one():
    async def two_programs():
        reader, writer = os.pipe()
        async with Programs().open(Program(())) as sandbox:
            commands = [["no-such-program"], ["sh", "-c", "ls /proc/$$/fd; yes | head -1"]]
            statuses = [await sandbox.spawn(command, {1: writer, 2: writer}).status for command in commands]
        os.close(writer)
        output = os.read(reader, 4096)
        os.close(reader)
        return statuses, output.decode().splitlines()

    statuses, (missing, *rest) = asyncio.run(two_programs())
    assert statuses == [127, 0] and "no-such-program cannot be run" in missing and rest == ["1", "2", "y"]


def launcher():
    sh("true")
    return psutil.Process(keeper._launcher()[0].pid)


def test_sandboxes_that_start_together_hold_nothing_of_each_other():
    async def crowd():
        async with AsyncExitStack() as stack:
            starts = (Programs().start(Program(["cat"])) for _ in range(20))
            cats = await asyncio.gather(*map(stack.enter_async_context, starts))
            for number, cat in enumerate(cats):  # Each ends only if no later one holds its pipe.
                cat.stdin.write(b"%d" % number)
                assert await cat.stdout.readexactly(len(str(number))) == b"%d" % number
                assert psutil.Process(cat.pid).num_fds() == 4  # Its streams, and a handle on itself.
                cat.stdin.close()
                assert (await cat.stdout.read(), await cat.wait()) == (b"", 0)

    forker = launcher()
    before = psutil.Process().num_fds(), forker.num_fds()
    asyncio.run(crowd())
    assert psutil.Process().num_fds() <= before[0]
    until(lambda: forker.num_fds() <= before[1])


def test_a_killed_launcher_takes_its_sandboxes_along_and_is_replaced():
    async def orphan():
        async with Programs().start(Program(["sh", "-c", "echo; sleep 600"])) as process:
            await process.stdout.readline()
            family = psutil.Process(process.pid).children(recursive=True)
            first.kill()
            return await process.wait(), family

    first = launcher()
    status, family = asyncio.run(orphan())
    assert status == -signal.SIGKILL and family
    until(lambda: all(map(is_gone, [first, *family])))
    assert launcher() != first and sh("exit 3").status == 3


@pytest.mark.parametrize("ending", ["thaw", "kill"])
def test_a_start_that_is_cut_while_the_launcher_stands_still_leaves_nothing(ending, monkeypatch):
    async def cut():
        starting = asyncio.create_task(Programs().run(Program(["sleep", "600"]), 600))
        await ordered.wait()
        if ending == "kill":
            frozen.kill()
        else:
            starting.cancel()
            frozen.resume()
        await starting

    frozen, ordered, order = launcher(), asyncio.Event(), keeper._order
    others = set(frozen.children())
    frozen.suspend()
    monkeypatch.setattr(keeper, "_order", lambda descriptors: (order(descriptors), ordered.set()))
    with pytest.raises(ZooError if ending == "kill" else asyncio.CancelledError):
        asyncio.run(cut())
    assert until(lambda: is_gone(frozen)) if ending == "kill" else set(frozen.children()) <= others


def test_a_sandbox_that_prime_has_stopped_following_is_killed(monkeypatch):
    async def give_up(self):
        """As when a second cancel cuts the wait."""

    async def leave():
        async with Programs().start(Program(["sh", "-c", "echo; exec sleep 600"])) as process:
            await process.stdout.readline()
            return psutil.Process(process.pid).children(recursive=True)

    monkeypatch.setattr(keeper.Keeper, "end", give_up)
    family = asyncio.run(leave())
    assert family and until(lambda: all(map(is_gone, family)))
