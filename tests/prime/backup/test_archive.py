import io
import os
import shutil
import sqlite3
import subprocess
import tarfile
from contextlib import closing
from functools import partial

import psutil
import pyrage
import pytest

from prime.backup import archive, contents, report
from prime.backup.age import Lock, Opener
from prime.backup.restore import restore
from prime.backup.snapshot import COPY_PREFIX
from prime.home import locks
from prime.home.setup import initialise
from tests.support.backups import DROPPED, IDENTITY, KEPT, LOCK, RECIPIENT, backups, query, tree, unlock, write
from tests.support.zoo import ZOO, Zoo, is_gone, until
from zoolib.database import Database
from zoolib.errors import UsageError, ZooError


@pytest.fixture
def file(tmp_path):
    return tmp_path / "zoo.age"


def bring_back(file, home, unlock=unlock, **options):
    return restore(home, partial(archive.read_file, file, unlock), **options)


def forge(file, *members, label=b'{"format": 1}'):
    with tarfile.open(fileobj=(plain := io.BytesIO()), mode="w:gz") as tar:
        for name, content in ((archive.LABEL, label), ("zoo.toml", b""), ("private/prime.key", b""), *members):
            member = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                member.type, member.linkname = content
                tar.addfile(member)
            else:
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    file.write_bytes(pyrage.encrypt(plain.getvalue(), [IDENTITY.to_public()]))


def test_every_file_comes_back_with_its_mode_and_time(source, file, elsewhere):
    backups(source).to_file(file, LOCK)
    bring_back(file, elsewhere)
    before, after = tree(source.home.root), tree(elsewhere.root)
    assert file.stat().st_mode & 0o777 == 0o600
    assert set(KEPT) <= set(after)
    lost = {name for name in before.keys() - after.keys() if not name.startswith(("run/", "cache/"))}
    assert {name for name in lost if not name.endswith("/config.yaml")} == set(DROPPED)
    assert all(before[name] == after[name] for name in before.keys() & after.keys() if not name.startswith("run/"))
    assert (elsewhere.root / "kapnet").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(("key", "folder"), contents.BULK.items())
def test_past_its_size_a_folder_is_held_in_part_until_the_operator_chooses(source, file, elsewhere, key, folder):
    def back_up(*options):
        return source.cli("backup", "--to", file, "-r", RECIPIENT, *options).stderr

    os.truncate(write(source.home.root / folder / "disk.img", ""), contents.AUTO_BYTES)
    assert f"Left out {folder}/disk.img" in back_up()
    identity = write(file.with_name("key.txt"), f"{IDENTITY}\n")
    assert f"Left out {folder}/disk.img" in source.cli("--home", elsewhere.root, "restore", file, "-i", identity).stderr
    assert set(KEPT) <= set(tree(elsewhere.root)) and not (elsewhere.root / folder / "disk.img").exists()

    source.up()
    back_up()
    assert f"backup.{key} true" in source.alerts()[f"left-out:{key}"]
    source.cli("config", "set", f"backup.{key}", "false")
    assert f"left-out:{key}" not in source.alerts()
    assert f"Left out {folder}: backup.{key} is false" in back_up()
    assert f"left-out:{key}" not in source.alerts()


def test_a_folder_that_is_asked_for_is_held_whatever_its_size(source, file, monkeypatch):
    monkeypatch.setattr(contents, "AUTO_BYTES", 1)
    assert set(backups(source).to_file(file, LOCK).warnings) == {"store", "reference"}
    outcome = backups(source.configure({"backup.reference": True}), store=True).to_file(file, LOCK)
    assert (outcome.left_out, outcome.warnings) == ({}, {})


def test_a_database_is_taken_at_its_last_commit_and_an_index_not_at_all(source, file, elsewhere):
    for index in ("learnings/bank.db", "private/souls/sage/memory_store.db"):
        query(source.home.root / index, "CREATE TABLE t (x)")
    with closing(sqlite3.connect(source.roots.private / "any name", isolation_level=None)) as live:
        live.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x); INSERT INTO t VALUES (1);")
        live.executescript("BEGIN; INSERT INTO t VALUES (2);")
        source.cli("backup", "--to", file, "-r", RECIPIENT)
    bring_back(file, elsewhere)
    assert not [name for name in tree(elsewhere.root) if name.endswith(("-wal", "-shm", "bank.db", "_store.db"))]
    assert query(elsewhere.root / "private/any name", "SELECT x FROM t") == [(1,)]


def test_what_a_soul_plants_in_its_home_is_named_and_left_out(source, file, elsewhere, tmp_path):
    home = source.roots.hermes_home("sage")
    (home / "link").symlink_to(write(tmp_path / "outside", "Not the Zoo's."))
    os.mkfifo(home / "pipe")
    (home / "state.db").write_bytes(b"SQLite format 3\0" + b"rubbish" * 999)
    outcome = backups(source).to_file(file, LOCK)
    assert "1 file, such as 'private/souls/sage/state.db'" in outcome.warnings["unread"]
    assert set(outcome.left_out) == {f"private/souls/sage/{name}" for name in ("link", "pipe", "state.db")}
    bring_back(file, elsewhere)
    assert b"Not the Zoo's." not in [content for content, *_ in tree(elsewhere.root).values()]


def test_a_damaged_database_keeps_the_last_good_backup(source, file):
    Database(source.roots.database).close()
    backups(source).to_file(file, LOCK)
    good = file.read_bytes()
    source.roots.database.write_bytes(b"rubbish" * 999)
    with pytest.raises(ZooError, match=r"zoo\.db cannot be read"):
        backups(source).to_file(file, LOCK)
    assert file.read_bytes() == good


def test_a_full_disk_fails_alerts_and_keeps_the_last_good_backup(source, tmp_path):
    Database(source.roots.database).close()
    (tmp_path / "usb").mkdir()
    script = f"""
        mount -t tmpfs -o size=256k none usb && "$@" && cp usb/zoo.age good || exit 99
        head -c 400000 /dev/urandom >{source.shared}/wiki/large
        "$@"; echo "status $?"; ls -A usb; cmp good usb/zoo.age
    """
    command = ["unshare", "-Urm", "sh", "-c", script, "-", *ZOO, "backup", "--to", "usb/zoo.age", "-r", RECIPIENT]
    done = subprocess.run(command, cwd=tmp_path, env=source.environment, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-2:] == ["status 1", "zoo.age"]
    assert "No space left" in done.stderr
    assert source.rows("SELECT cause FROM alerts WHERE cleared IS NULL") == [{"cause": "backup:file"}]


def open_alerts(zoo):
    return [row["cause"] for row in zoo.rows("SELECT cause FROM alerts WHERE cleared IS NULL")]


def test_a_backup_to_another_place_neither_raises_nor_clears_the_scheduled_ones_alert(source, file, tmp_path):
    Database(source.roots.database).close()
    source.configure({"backup.recipients": [RECIPIENT], "backup.folder": str(tmp_path / "usb")})
    source.cli("backup", status=1)
    source.cli("backup", "--to", tmp_path / "typo" / "zoo.age", status=1)
    source.cli("backup", "--to", file)
    (alert,) = source.rows("SELECT text FROM alerts WHERE cleared IS NULL")
    assert str(tmp_path / "usb") in alert["text"]


def test_a_restored_zoo_has_no_alert_of_the_failure_before_its_backup(source, file, elsewhere):
    Database(source.roots.database).close()
    report.alert_while_down(source.roots.database, "file", "the disk was away", None)
    assert open_alerts(source) == ["backup:file"]
    backups(source).to_file(file, LOCK)
    bring_back(file, elsewhere)
    assert open_alerts(Zoo(elsewhere.root.parent, elsewhere.root.name)) == []


def test_restoring_a_folder_of_backups_names_the_latest(new_zoo, tmp_path):
    write(tmp_path / "usb" / archive.dated_name("ffffffff", 1e9), "")
    latest = write(tmp_path / "usb" / archive.dated_name("00000000", 2e9), "")
    assert str(latest) in new_zoo.cli("restore", latest.parent, status=2).stderr


def test_an_archive_that_reads_back_wrong_is_not_kept(source, file, monkeypatch):
    read = archive.read
    monkeypatch.setattr(archive, "read", lambda *arguments: (i for i in read(*arguments) if i.name != "kapnet/keys"))
    with pytest.raises(ZooError, match="does not read back"):
        backups(source).to_file(file, LOCK)
    assert os.listdir(file.parent) == ["home"]


def test_no_other_file_is_overwritten(source, file):
    with pytest.raises(UsageError, match="is no backup"):
        backups(source).to_file(write(file, "A letter."), LOCK)


def test_a_scheduled_backup_ends_with_its_prime_and_the_next_clears_up(source, file):
    source.configure({"backup.folder": "backups", "backup.recipients": [RECIPIENT]})
    command = ["sh", "-c", '"$@" & echo $!; wait', "-", *ZOO, "backup", "--scheduled=file"]
    with (
        locks.turn(source.home.run / "backup.lock"),
        subprocess.Popen(command, env=source.environment, stdout=subprocess.PIPE) as prime,
    ):
        backup = psutil.Process(int(prime.stdout.readline()))
        until(lambda: any(opened.path.endswith("backup.lock") for opened in backup.open_files()))
        prime.kill()
        until(lambda: is_gone(backup))
    left = write(source.home.run / f"{COPY_PREFIX}1", "A database, in the clear.")
    backups(source).to_file(file, LOCK)
    assert not left.exists()


def test_only_this_zoos_oldest_backups_are_pruned(source, elsewhere):
    folder = backups(source.configure({"backup.folder": "backups", "backup.keep": 2})).configured_folder()
    first = folder / backups(source).to_folder(folder, LOCK).to
    prefix = first.name.rpartition("-")[0]
    old = [f"{prefix}-2001010{day}T000000Z.tar.gz.age" for day in (1, 2, 3)]
    foreign = ["zoo-0123abcd-20010101T000000Z.tar.gz.age", "notes.txt"]
    for name in old + foreign:
        shutil.copy(first, folder / name)
    first.unlink()
    newest = folder / backups(source).to_folder(folder, LOCK).to
    assert set(os.listdir(folder)) == {newest.name, old[2], *foreign}
    bring_back(newest, elsewhere)
    assert not (elsewhere.root / "backups").exists()


@pytest.mark.parametrize("folder", ["shared-rw", "shared-rw/wiki"])
def test_backups_that_lie_among_the_work_hold_all_of_it_and_none_of_each_other(source, elsewhere, folder):
    shelf = backups(source.configure({"backup.folder": folder})).configured_folder()
    write(shelf / "zoo-0123abcd-20010101T000000Z.tar.gz.age", "An earlier one.")
    bring_back(shelf / backups(source).to_folder(shelf, LOCK).to, elsewhere)
    assert set(KEPT) <= set(tree(elsewhere.root))
    assert not list(elsewhere.root.rglob("*.age"))


@pytest.mark.skipif(not shutil.which("age"), reason="age is not installed")
def test_the_stock_tools_open_an_archive(source, file, tmp_path):
    backups(source).to_file(file, LOCK)
    write(tmp_path / "key.txt", f"{IDENTITY}\n")
    subprocess.run("mkdir out && age -d -i key.txt zoo.age | tar xz -C out", shell=True, cwd=tmp_path, check=True)
    assert tree(tmp_path / "out")["kapnet/keys"] == tree(source.home.root)["kapnet/keys"]


@pytest.mark.slow
def test_a_passphrase_opens_it_and_another_does_not():
    opener = Lock("correct horse").seal(io.BytesIO(b"text"), sealed := io.BytesIO())
    assert opener.open_bytes(sealed.getvalue()) == b"text"
    with pytest.raises(ZooError, match="passphrase is wrong"):
        Opener("battery staple").open_bytes(sealed.getvalue())


@pytest.mark.parametrize("where", [0, 40, 300, 5000, -1])
@pytest.mark.parametrize("harm", ["flip", "cut"])
def test_a_damaged_archive_is_refused_and_nothing_changes(file, elsewhere, where, harm):
    forge(file, ("large", os.urandom(100_000)))
    data = bytearray(file.read_bytes())
    data[where] ^= 1
    file.write_bytes(data if harm == "flip" else data[:where])
    with pytest.raises(ZooError, match=r"damaged|does not open"):
        bring_back(file, elsewhere)
    assert not elsewhere.root.parent.exists()


@pytest.mark.parametrize(
    "member",
    [
        ("../../../escaped", b"x"),
        ("private/../../../../escaped", b"x"),
        ("{tmp}/escaped", b"x"),
        ("link", (tarfile.SYMTYPE, "..")),
        ("hard", (tarfile.LNKTYPE, "zoo.toml")),
        ("pipe", (tarfile.FIFOTYPE, "")),
        ("run/zoo.lock", b""),
        ("zoo.toml/beneath", b""),
    ],
)
def test_paths_that_leave_the_home_are_refused(file, elsewhere, tmp_path, member):
    elsewhere.root.mkdir(parents=True)
    forge(file, (member[0].format(tmp=tmp_path), member[1]))
    with pytest.raises(ZooError):
        bring_back(file, elsewhere)
    assert set(tmp_path.rglob("*")) == {file, elsewhere.root, elsewhere.root.parent}


def test_a_wrong_key_and_a_home_in_use_are_refused(source, file, elsewhere):
    forge(file)
    with pytest.raises(ZooError, match="does not open"):
        bring_back(file, elsewhere, lambda _: Opener(identities=[pyrage.x25519.Identity.generate()]))
    before = tree(source.home.root)
    with pytest.raises(UsageError, match="not empty"):
        bring_back(file, source.home)
    assert tree(source.home.root) == before


def test_newer_formats_are_refused(file, elsewhere, tmp_path):
    query(newer := tmp_path / "newer.db", "PRAGMA user_version = 99")
    for members, label in (
        ([], b'{"format": 2}'),
        ([("zoo.toml", b"format = 2")], b'{"format": 1}'),
        ([("private/zoo.db", newer.read_bytes())], b'{"format": 1}'),
    ):
        forge(file, *members, label=label)
        with pytest.raises(UsageError, match="Upgrade the Zoo"):
            bring_back(file, elsewhere)
        assert not elsewhere.root.exists()


def test_moved_roots_come_into_the_home_or_on_request_go_back(new_zoo, file, elsewhere, tmp_path):
    disk = tmp_path / "disk"
    new_zoo.configure({"paths.kapnet": str(disk / "keys"), "paths.shared_rw": str(disk / "rw")})
    initialise(new_zoo.home, print)
    write(disk / "rw/wiki/page.md", "A page.")
    backups(new_zoo).to_file(file, LOCK)
    before = tree(disk)

    bring_back(file, elsewhere)
    assert "disk" not in elsewhere.settings_file.read_text()
    assert tree(elsewhere.root)["kapnet/keys"] == before["keys/keys"]

    shutil.rmtree(new_zoo.home.root)
    shutil.rmtree(disk / "keys")
    with pytest.raises(UsageError, match="rw is not empty"):
        bring_back(file, new_zoo.home, keep_paths=True)
    assert os.listdir(disk) == ["rw"]
    shutil.rmtree(disk)
    bring_back(file, new_zoo.home, keep_paths=True)
    assert tree(disk) == before


def test_tool_configs_come_back_inside_the_home(source, file, elsewhere, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(tmp_path / ".config/gh/hosts.yml", "oauth_token: made-up", 0o600)
    source.configure({"backup.tools": ["~/.config/gh", "~/.absent"]})
    assert list(backups(source).to_file(file, LOCK).left_out) == ["tool-configs/home/.absent"]
    bring_back(file, elsewhere)
    assert tree(elsewhere.root / "tool-configs/home/.config") == tree(tmp_path / ".config")


def test_a_backup_to_the_configured_remote_by_its_name_clears_its_alert(source, tmp_path):
    Database(source.roots.database).close()
    source.configure({"backup.recipients": [RECIPIENT], "backup.git": str(remote := tmp_path / "remote.git")})
    source.cli("backup", status=1)
    assert open_alerts(source) == ["backup:git"]
    subprocess.run(["git", "init", "-q", "--bare", remote], check=True)
    source.cli("backup", "--git", remote)
    assert open_alerts(source) == []
