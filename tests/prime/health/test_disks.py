import asyncio
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing

import pytest

from identities.keystore import KeyStore
from prime.authority.granting import standing_caps
from prime.home import disks
from prime.home.setup import initialise, use_qubes_folders
from tests.support.backups import write
from tests.support.wired import wired
from tests.support.zoo import until
from zoolib.folder import Folder, Missing


@pytest.fixture
def media(tmp_path, monkeypatch):
    monkeypatch.setattr(disks, "MOUNT_AREAS", (tmp_path / "media",))
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / "media/user"


def detach(folder):
    folder.rename(folder.with_suffix(".disk"))
    folder.mkdir()


def attach(folder):
    folder.rmdir()  # Fails if anything was written into the mount point.
    folder.with_suffix(".disk").rename(folder)


def test_a_disk_that_was_never_attached_is_not_made(new_zoo, media):
    (media / "shared-rw").mkdir(parents=True)
    use_qubes_folders(new_zoo.home, print, media)
    with pytest.raises(disks.DiskAway, match=r"paths\.private"):
        initialise(new_zoo.home, print)
    assert not new_zoo.roots.kapnet.exists()
    (media / "private/lost+found").mkdir(parents=True)
    initialise(new_zoo.home, print)
    assert (sorted(os.listdir(media)), os.listdir(media / "shared-rw")) == (["private", "shared-rw"], [])
    assert set(disks.away(new_zoo.home, new_zoo.roots)) == {"shared_ro", "shared_rw"}


def test_a_new_disk_that_cannot_be_written_stays_away_and_ends_nothing(new_zoo, media, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    async def fail_a_run():
        zoo = wired(new_zoo.home)
        with closing(zoo.db):
            zoo.disks.grants.configure(standing_caps(zoo.disks.settings()))
            (media / "shared-rw/lost+found").mkdir()
            excused = [await zoo.disks.may_have_failed("scribe") for _ in range(2)]
            return excused, [alert["text"] for alert in zoo.disks.alerts.open()]

    for folder in ("shared-rw", "private/lost+found"):
        (media / folder).mkdir(parents=True)
    use_qubes_folders(new_zoo.home, print, media)
    initialise(new_zoo.home, print)
    monkeypatch.setattr("prime.health.disks.make_shared_folders", refuse)
    monkeypatch.setattr("prime.home.remedies.for_closed", lambda folder: f"Run chown on {folder.name}")
    excused, alerts = asyncio.run(fail_a_run())
    assert excused == [True, True] and "Run chown on shared-rw." in alerts


def test_an_empty_disk_that_is_mounted_is_told_from_its_mount_point(tmp_path):
    (tmp_path / "disk").mkdir()
    ask = "from prime.home import disks as d; d.MOUNT_AREAS = [d.Path()]; print(d.is_unmounted(d.Path('disk/zoo')))"
    script = '"$@" && mount -t tmpfs none disk && "$@"'
    command = ["unshare", "-Urm", "sh", "-c", script, "-", sys.executable, "-c", ask]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).split() == ["True", "False"]


def test_no_command_writes_into_a_mount_point(new_zoo, tmp_path):
    disks_of = {name: tmp_path / name for name in ("private", "kapnet", "skills")}
    settings = {"mcp.servers.far.url": "http://127.0.0.1:9/mcp", "nostr.relays": ["ws://127.0.0.1:9"]}
    initialise(new_zoo.configure(settings | {f"paths.{n}": str(path) for n, path in disks_of.items()}).home, print)
    list(map(detach, disks_of.values()))
    for words in ("peers id", "keys verify", "mcp remove far", "new gardener", "doctor"):
        done = new_zoo.cli(*words.split(), status=1, input="{}")
        assert "disk" in done.stderr + done.stdout, words
    assert not any(map(os.listdir, disks_of.values()))
    new_zoo.cli("init", "--new-disk")
    assert all(map(os.listdir, disks_of.values()))


def test_lost_keys_are_not_replaced_unless_the_operator_says_so(new_zoo, tmp_path):
    initialise(new_zoo.configure({"paths.kapnet": str(tmp_path / "stick")}).home, print)
    shutil.rmtree(tmp_path / "stick")
    with pytest.raises(disks.DiskAway, match="--new-disk"):
        initialise(new_zoo.home, print)
    initialise(new_zoo.home, print, new_disk=True)
    assert (tmp_path / "stick/keys").exists()


def test_no_opener_writes_into_a_guarded_root_that_is_empty(tmp_path, monkeypatch):
    monkeypatch.setattr(Folder, "guarded", {tmp_path})
    with pytest.raises(Missing, match="is its disk attached"):
        KeyStore(tmp_path).ensure("sage")
    assert os.listdir(tmp_path) == []


def test_a_root_in_use_is_not_moved_to_the_qubes_layout(new_zoo, media):
    write(new_zoo.home.root / "kapnet/keys", "11" * 32)
    use_qubes_folders(new_zoo.home, (said := []).append, media)
    assert (new_zoo.roots.kapnet, new_zoo.roots.private) == (new_zoo.home.root / "kapnet", media / "private")
    assert "paths.kapnet stays" in said[0]


def test_a_disk_that_fedora_has_mounted_is_used_or_else_pointed_to(new_zoo, media, tmp_path, monkeypatch):
    monkeypatch.setattr(disks, "MOUNT_AREAS", (tmp_path / "media", tmp_path / "run/media"))
    (fedora := tmp_path / "run/media/user").joinpath("private/lost+found").mkdir(parents=True)
    use_qubes_folders(new_zoo.home, print, media)
    assert (new_zoo.roots.private, new_zoo.roots.shared_rw) == (fedora / "private", media / "shared-rw")
    (fedora / "shared-rw/lost+found").mkdir(parents=True)
    assert f"at {fedora}/shared-rw, set paths.shared_rw" in disks.describe("shared_rw", media / "shared-rw")


@pytest.mark.slow
def test_under_systemd_the_zoo_waits_for_its_disks_and_is_vouched_for_only_while_well(new_zoo, tmp_path):
    zoo, shared, private = new_zoo, tmp_path / "shared", tmp_path / "private"
    initialise(zoo.configure({"paths.shared_rw": str(shared), "paths.private": str(private)}).home, print)
    detach(shared), detach(private)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(name := f"\0zoo-test-{os.getpid()}")
        systemd.settimeout(60)

        def hear(start):
            return until(lambda: (message := systemd.recv(4096).decode()).startswith(start) and message)

        zoo.environment |= {"NOTIFY_SOCKET": f"@{name[1:]}", "WATCHDOG_USEC": "400000"}
        with zoo.spawn("up", "--foreground") as up:
            try:
                assert "paths.private" in hear("STATUS=The Zoo waits")
                attach(private)
                hear("READY=1"), hear("WATCHDOG=1")

                until(lambda: "shared-folder" in zoo.alerts())
                zoo.send("store_update", text="While it was away.")
                with zoo.configured({"souls.scribe.schedule": "every 1s"}):
                    until(lambda: zoo.soul("scribe")["next_run"] < time.time() - 2)  # Its slot is held back.
                    attach(shared)
                    until(lambda: zoo.soul("scribe")["next_run"] >= time.time() - 1)
                until(lambda: list(shared.glob("signals/*store_update.json")) and "shared-folder" not in zoo.alerts())

                detach(shared)
                zoo.send("store_update", text="After it vanished.")
                until(lambda: "shared-folder" in zoo.alerts())
                attach(shared)
                until(lambda: len(list(shared.glob("signals/*store_update.json"))) == 2)

                zoo.call("grant", soul="sage", cap="web", value=["example.org"], uses=1)  # A checkpoint is due.
                detach(private)
                until(lambda: "The Zoo waits" in zoo.home.last_status.read_text())
                attach(private)
                assert len(zoo.call("ready")["souls"]) == 10

                os.kill(prime := zoo.status()["prime"]["pid"], signal.SIGSTOP)
                systemd.settimeout(2.5)
                with pytest.raises(TimeoutError):
                    hear("a silence comes first")
                os.kill(prime, signal.SIGCONT)
                systemd.settimeout(60)
                hear("WATCHDOG=1")
            finally:
                up.terminate()
            hear("STOPPING=1")
            assert up.wait() == 0
