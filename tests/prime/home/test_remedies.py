"""Each kind of machine gets the cure that works, and lasts, there."""

import os
import re
from pathlib import Path

import pytest

from prime.doctor.checks.home import CHECKS
from prime.home import disks, exposure, machine, remedies
from prime.home.setup import initialise
from prime.oversight.reports import FleetReports
from souls.roster.warden import findings
from tests.support.backups import write

QUBE = {"usr/share/qubes/marker-vm": "4.3", "bin/qubesdb-read": "#!/bin/sh\necho my-zoo"}
SUDO = {"bin/sudo": ""}


@pytest.fixture
def on(tmp_path, monkeypatch):
    """Make this a machine that has these files, and only the programs among them."""

    def on(files):
        for name, text in files.items():
            write(tmp_path / "machine" / name, text, 0o755)
        monkeypatch.setattr(machine, "ROOT", tmp_path / "machine")
        monkeypatch.setenv("PATH", str(tmp_path / "machine/bin"))
        monkeypatch.delenv("SUDO_USER", raising=False)

    return on


@pytest.mark.parametrize(
    ("files", "spelling"),
    [
        (SUDO, "`sudo ls 'a b'`"),
        (QUBE | SUDO, "`sudo ls 'a b'`"),
        ({}, "`ls 'a b'` as root"),
        (SUDO | {"usr/share/kicksecure/marker": ""}, "`sudo ls 'a b'` in the sysmaint session"),
        (QUBE | SUDO | {"usr/share/whonix/marker": ""}, "`qvm-run -u root --pass-io my-zoo 'ls "),
        (QUBE, "`qvm-run -u root --pass-io my-zoo 'ls "),
    ],
)
def test_root_is_reached_as_the_machine_allows(on, files, spelling):
    on(files)
    assert machine.as_root("ls", "a b").startswith(spelling)


@pytest.mark.parametrize(
    ("files", "cure"),
    [
        ({"proc/sys/user/max_user_namespaces": "0\n"}, "`user.max_user_namespaces=10000` in /etc/sysctl.d/"),
        ({"proc/sys/kernel/unprivileged_userns_clone": "0\n"} | QUBE, "clone=1` in the template's /etc/sysctl.d/"),
        ({"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}, "deploy apparmor`"),
        ({"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "0\n"}, "in the container"),
    ],
)
def test_refused_namespaces_get_the_cure_for_the_switch_that_is_off(on, files, cure):
    on(files)
    assert cure in remedies.for_namespaces()


@pytest.mark.parametrize(("kind", "cure"), [("exfat", "umask=077"), ("fuseblk", "umask=077"), ("ext4", "chmod 600")])
def test_doctor_and_warden_advise_chmod_only_where_it_works(on, new_zoo, tmp_path, kind, cure):
    settings = initialise(new_zoo.configure({"paths.private": str(disk := tmp_path / "My Disk")}).home, print)
    (disk / "prime.key").chmod(0o755)
    point = str(disk).replace(" ", r"\040")
    on({"proc/self/mounts": f"/dev/a / ext4 rw 0 0\n/dev/b {point} tmpfs rw 0 0\n/dev/c {point} {kind} rw 0 0\n"})
    ((state, text),) = CHECKS["keys"](settings, new_zoo.roots)
    (finding,) = findings._keys({"open_files": exposure.open_to_others(new_zoo.roots)})
    assert state == "fault"
    for advice in (text, finding.text):
        assert "prime.key" in advice and cure in advice and ("chmod" in advice) == (kind == "ext4")


def test_a_new_disk_that_is_roots_gets_its_chown_before_any_key_is_made(on, new_zoo, tmp_path, monkeypatch):
    (disk := tmp_path / "disk").mkdir()
    new_zoo.configure({"paths.private": str(disk)})
    on(SUDO)
    with monkeypatch.context() as as_another_user:
        as_another_user.setattr(os, "access", lambda path, mode: not (Path(path) == disk and mode & os.W_OK))
        as_another_user.setattr(os, "geteuid", lambda: 4242)
        as_another_user.setenv("LOGNAME", "user")
        with pytest.raises(disks.DiskAway, match=f"`sudo chown user: {disk}`"):
            initialise(new_zoo.home, print)
        assert f"`sudo install -d -o user {disk}/zoo`" in remedies.for_closed(disk / "zoo")
    assert not new_zoo.roots.kapnet.exists()


def test_no_cure_takes_over_a_folder_in_use_or_makes_one_that_cannot_be_reached(on, tmp_path, monkeypatch):
    on(SUDO)
    write(tmp_path / "srv/www/index.html", "")
    (tmp_path / "new/lost+found").mkdir(parents=True)
    monkeypatch.setattr(os, "geteuid", lambda: 4242)
    monkeypatch.setattr(os, "access", lambda path, mode: not mode & os.W_OK and Path(path).name != "www")
    assert "chown" in remedies.for_closed(tmp_path / "new")
    assert "srv belongs to another user. Have its owner" in remedies.for_closed(tmp_path / "srv")
    assert "www belongs to another user. Have its owner" in remedies.for_closed(tmp_path / "srv/www/zoo")
    assert "index.html is a file" in remedies.for_closed(tmp_path / "srv/www/index.html/zoo")


def test_the_sysctl_file_is_read_after_those_of_hardened_systems(on):
    on({"proc/sys/user/max_user_namespaces": "0\n"})
    (name,) = re.findall(r"/etc/sysctl.d/([^,]+)", remedies.for_namespaces())
    assert name > "990-security-misc.conf"


def test_sentry_is_told_how_far_a_ballooned_qube_may_grow(on, new_zoo):
    on({"run/qubes-service/meminfo-writer": "", "bin/xenstore-read": "#!/bin/sh\necho 4096000"})
    assert FleetReports._host(new_zoo)["memory"]["ceiling"] == 4000 << 20
