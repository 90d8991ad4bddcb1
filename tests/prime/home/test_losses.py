"""A home that has lost a vital file stops, says the way back, and is never quietly made anew."""

import os
import shutil
import subprocess
import sys

import pytest

from prime.home import losses
from prime.home.secrets import secret_store
from prime.home.setup import initialise
from tests.support.backups import IDENTITY, RECIPIENT, tree, write
from tests.support.ordinary_user import NOBODY
from tests.support.zoo import Zoo, until

KILLED_RESTORE = """
import os, signal, sys
from prime.cli.main import main

rename, last = os.rename, sys.argv.pop(1)
def rename_or_die(source, target, **options):
    if not options and os.path.basename(target) == last:
        os.kill(os.getpid(), signal.SIGKILL)
    rename(source, target, **options)
os.rename = rename_or_die
main()
"""


@pytest.fixture
def used(new_zoo, tmp_path):
    """A stopped Zoo with a revoked grant, a grant that only the database knows, and one backup."""
    new_zoo.configure({"backup.keep": 1, "backup.folder": "backups", "backup.recipients": [RECIPIENT]})
    new_zoo.configure({"backup.schedule": "never"})
    new_zoo.cli("revoke", "forger", "shell")
    new_zoo.cli("grant", "sage", "web", "example.org", "--uses", "3")
    new_zoo.cli("backup")
    (new_zoo.backup,) = new_zoo.home.root.glob("backups/*")
    new_zoo.restoring = ("restore", new_zoo.backup, "-i", write(tmp_path / "key.txt", f"{IDENTITY}\n"))
    return new_zoo


def grants(zoo):
    return zoo.cli("caps").stdout


def keys(zoo):
    return {name: content for name, (content, *_) in tree(zoo.roots.kapnet).items()}


@pytest.mark.parametrize("name", ["zoo.toml", "private/zoo.db", "private/prime.key"])
@pytest.mark.parametrize("harm", [os.unlink, lambda file: os.truncate(file, 0)], ids=["deleted", "emptied"])
def test_a_lost_file_stops_all_that_would_hide_it_until_it_is_restored(used, name, harm):
    before = grants(used), keys(used)
    page = write(used.shared / "wiki/newer.md", "Since the backup.")
    harm(used.home.root / name)
    for words in ("up", "init", "backup", "doctor", "status", "caps", "revoke sage web", "runs", "undo run-1"):
        done = used.cli(*words.split(), status=None)
        assert done.returncode and "zoo restore BACKUP --missing" in done.stdout + done.stderr, words
    assert losses.is_gone(used.home.root / name) and list(used.home.root.glob("backups/*")) == [used.backup]
    assert name in used.cli(*used.restoring, "--missing").stdout
    assert (grants(used), keys(used)) == before and page.exists()
    used.cli("audit", "--verify")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["private/secrets.enc", "kapnet/secrets.key", "private/braid.db"])
def test_lost_secrets_or_a_lost_braid_come_back_from_git_or_are_given_up(used, tmp_path, name):
    def held():
        return secret_store(used.roots).read(), [txxm["data"] for txxm in used.up().call("kapnet_query")]

    used.cli("secrets", "set", "first", input="of-no-value")
    used.up().call("kapnet_submit", type="note", data={"text": "In the braid."})
    before = held()
    subprocess.run(["git", "init", "-q", "--bare", remote := tmp_path / "remote.git"], check=True)
    used.cli("backup", "--git", remote)
    used.down()
    (used.home.root / name).unlink()
    for words in ("up", "backup", "doctor", "status"):
        done = used.cli(*words.split(), status=None)
        assert done.returncode and f"{name} is missing" in " ".join((done.stdout + done.stderr).split()), words
    assert f"Put back {name}." in used.cli("restore", remote, *used.restoring[2:], "--missing").stdout
    assert held() == before
    used.down()
    (used.home.root / name).unlink()
    used.cli("init", "--accept-loss")
    assert held() == ((before[0], []) if "braid" in name else ({}, before[1]))
    used.cli("audit", "--verify")


def test_damaged_secrets_stop_a_start_and_are_named(new_zoo):
    new_zoo.cli("init")
    new_zoo.cli("secrets", "set", "first", input="of-no-value")
    (new_zoo.roots.private / losses.SECRETS).write_bytes(b"x" * 99)
    assert "secrets.enc does not open with" in new_zoo.cli("up", status=1).stderr


def test_a_new_secret_does_not_hide_that_the_others_are_lost(new_zoo):
    new_zoo.cli("init")
    new_zoo.cli("secrets", "set", "first", input="of-no-value")
    (new_zoo.roots.private / losses.SECRETS).unlink()
    assert "--accept-loss" in new_zoo.cli("secrets", "set", "second", input="of-no-value", status=1).stderr


def test_no_backup_is_taken_without_a_souls_key(used):
    shutil.rmtree(used.roots.kapnet / "identities/ambassador")
    assert "zoo keys rotate" in used.cli("backup", status=1).stderr
    assert list(used.home.root.glob("backups/*")) == [used.backup]


def test_a_database_that_is_deleted_under_the_zoo_stops_it_and_is_rescued(used):
    used.up().send("store_update", text="After the backup.")
    for file in used.roots.private.glob("zoo.db*"):
        file.unlink()
    assert "zoo.db is missing" in used.cli("status", status=1).stdout
    until((rescued := used.roots.private / losses.RESCUED).exists)
    until(lambda: "The Zoo waits" in used.home.last_status.read_text())
    assert losses.RESCUED in used.cli("run", "sentry", status=1).stderr
    assert not used.roots.database.exists()
    rescued.rename(used.roots.database)
    until(lambda: used.cli("status", status=None).returncode == 0)
    assert "After the backup." in str(used.signals(type="store_update"))
    used.cli("audit", "--verify")


def test_emptied_settings_change_nothing_in_a_running_zoo_and_a_copy_is_kept(used):
    before = used.up().call("caps")
    used.home.settings_file.write_text("\n")
    assert str(used.home.settings_copy) in used.cli("reload", status=2).stderr
    used.cli("config", "set", "timezone", "UTC", status=2)
    used.cli("status", status=1)
    assert used.call("caps") == before
    shutil.copy(used.home.settings_copy, used.home.settings_file)
    assert "No setting has changed" in used.cli("reload").stdout


def test_the_operator_can_go_on_without_what_is_lost(used):
    before = keys(used)
    used.roots.database.unlink()
    used.home.settings_file.unlink()
    used.cli("init", "--accept-loss")
    assert used.up().status()["healthy"] and keys(used) == before
    used.cli("audit", "--verify")


@pytest.mark.parametrize(("folder", "says"), [("", "paths.kapnet"), ("identities/ambassador", "zoo keys rotate")])
def test_keys_that_were_deleted_from_the_home_are_not_made_anew(used, folder, says):
    before = keys(used)
    shutil.rmtree(used.roots.kapnet / folder)
    assert says in used.cli("up", status=1).stderr
    used.cli(*used.restoring, "--missing")
    assert keys(used) == before


def test_another_zoos_backup_mends_nothing(used, tmp_path):
    initialise((other := Zoo(tmp_path, "other")).home, print)
    assert "another Zoo" in other.cli(*used.restoring, "--missing", status=1).stderr
    assert not other.roots.database.exists()


def test_unsetting_the_last_key_leaves_settings_that_do_not_pass_for_lost(new_zoo):
    write(new_zoo.home.settings_file, 'timezone = "UTC"\n')
    new_zoo.cli("init")
    new_zoo.cli("config", "unset", "timezone")
    assert new_zoo.cli("config", "get", "timezone").stdout == "\n"


@pytest.mark.parametrize("killed_at", ["kapnet", "skills", "zoo.toml"])
def test_a_restore_that_was_killed_is_no_new_zoo_and_can_be_repeated(used, tmp_path, killed_at):
    new = Zoo(tmp_path, "new")
    command = [sys.executable, "-P", "-c", KILLED_RESTORE, killed_at, *used.restoring]
    assert subprocess.run(command, env=new.environment, check=False).returncode == -9
    for words in ("up", "init", "init --accept-loss", "config set timezone UTC"):
        assert "has not finished" in new.cli(*words.split(), status=2).stderr
    new.cli(*used.restoring)
    assert (grants(new), keys(new)) == (grants(used), keys(used))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a home to another user")
def test_root_writes_nothing_into_another_users_home(used):
    for path in (used.home.root, *used.home.root.rglob("*")):
        os.chown(path, NOBODY, NOBODY)
    for words in ("config set timezone UTC", "revoke sage web", "keys rotate sage", "new clerk", "backup", "up"):
        assert "sudo -u nobody" in used.cli(*words.split(), status=2).stderr
    used.cli("status", status=3)
    used.cli("deploy", "systemd", "--user", "nobody", "--dry-run")
    assert {path.lstat().st_uid for path in used.home.root.rglob("*")} == {NOBODY}
