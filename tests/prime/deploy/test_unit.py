"""`zoo up --foreground` under systemd's rules for Type=notify. tests/boot/check.sh does the same with a real systemd.

An exit before READY=1 is a failure, whatever its status, and after a failure the unit is started again.
"""

import os
import signal
import socket
import subprocess

import pytest

from bridges.host.paths import Home
from prime.home.locks import supervisor_pid
from prime.home.setup import initialise
from prime.supervision.wanted import Wanted, Withdrawn, withdraw
from tests.prime.health.test_disks import detach
from tests.support.zoo import until


@pytest.fixture
def hear(new_zoo, tmp_path):
    """Give the Zoo's commands a unit's variables, and wait for a message that they send to systemd."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(name := f"\0zoo-unit-{os.getpid()}")
        systemd.settimeout(90)
        (tmp_path / "runtime").mkdir()
        new_zoo.environment |= {"NOTIFY_SOCKET": f"@{name[1:]}", "RUNTIME_DIRECTORY": str(tmp_path / "runtime")}
        yield lambda start: until(lambda: (message := systemd.recv(4096).decode()).startswith(start) and message)


@pytest.mark.slow
def test_the_unit_takes_over_unless_it_cannot_start_and_no_restart_undoes_zoo_down(new_zoo, hear):
    zoo = new_zoo.up()
    by_hand = supervisor_pid(zoo.home)
    refuse = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'  # Only inside this new namespace.
    command = ["unshare", "-Ur", "sh", "-c", refuse, "-", *zoo.command, "up", "--foreground"]
    assert subprocess.run(command, env=zoo.environment, check=False).returncode == 2  # RestartPreventExitStatus
    assert "/etc/sysctl.d" in hear("STATUS=The Zoo cannot start: souls cannot be sandboxed")
    assert supervisor_pid(zoo.home) == by_hand

    with zoo.spawn("up", "--foreground") as unit:
        try:
            hear("READY=1")
            assert supervisor_pid(zoo.home) not in (None, by_hand)
            os.kill(supervisor_pid(zoo.home), signal.SIGKILL)
            assert unit.wait() == 1
        finally:
            unit.terminate()
    zoo.cli("down")
    zoo.cli("up", "--foreground")
    assert "stays down" in hear("READY=1") and not supervisor_pid(zoo.home)


def test_zoo_down_ends_the_wait_for_a_disk_and_a_later_start_waits_anew(new_zoo, hear, tmp_path):
    initialise(new_zoo.configure({"paths.private": str(tmp_path / "disk")}).home, print)
    detach(tmp_path / "disk")
    for _ in range(2):
        with new_zoo.spawn("up", "--foreground") as unit:
            try:
                hear("STATUS=The Zoo waits")
                new_zoo.cli("down")
                assert "stays down" in hear("READY=1") and unit.wait() == 0
            finally:
                unit.terminate()


def test_no_restart_undoes_zoo_down_in_a_home_that_could_not_be_written_at_first(tmp_path):
    (disk := tmp_path / "disk").touch()  # Nothing can be made beneath a file.
    first = Wanted(home := Home.at(disk / "zoo"), tmp_path)
    first.require()
    disk.unlink()
    first.require()
    withdraw(home)
    with pytest.raises(Withdrawn):
        Wanted(home, tmp_path).require()
