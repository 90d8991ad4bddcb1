import os
import shutil
import subprocess
from functools import partial

import pyrage
import pytest

from identities.keys import Key
from identities.secrets import SecretStore
from prime.backup import mirror
from prime.backup.age import Lock
from prime.backup.restore import restore
from tests.support.backups import IDENTITY, KEPT, LOCK, backups, bare_repository, git, query, tree, unlock, write
from zoolib.errors import UsageError, ZooError


@pytest.fixture
def remote(tmp_path):
    return bare_repository(tmp_path / "remote.git")


def push(zoo, remote, lock=LOCK):
    return backups(zoo).to_git(str(remote), lock)


def bring_back(remote, home, commit=None):
    restore(home, partial(mirror.read, str(remote), commit, unlock))
    return tree(home.root)


def commits(remote):
    return git(remote, "rev-list", "trunk").split()


def test_changes_make_commits_with_readable_diffs_and_any_commit_restores(source, remote, elsewhere):
    source.configure({"backup.plaintext": ["shared-rw/wiki"]})
    page, gone = write(source.shared / "wiki/tea.md", "Green.\n"), write(source.shared / "wiki/gone", "A file.\n")
    first, before = push(source, remote).commit, tree(source.home.root)
    page.touch()
    assert not push(source, remote, lock=None).changed
    assert commits(remote) == [first]

    page.write_text("Black.\n")
    gone.unlink()
    write(gone / "now-a-folder.md", "Inside.\n")
    push(source, remote)
    assert "-Green.\n+Black.\n" in git(remote, "show")
    plain = git(remote, "ls-tree", "-r", "--name-only", "trunk", "plain").split()
    assert plain == ["plain/shared-rw/wiki/gone/now-a-folder.md", "plain/shared-rw/wiki/tea.md"]
    git(remote, "fsck", "--strict")

    after = bring_back(remote, elsewhere, first)
    assert all(after[name] == before[name] for name in (*KEPT, "kapnet/keys", "shared-rw/wiki/tea.md"))


def test_a_git_that_was_killed_does_not_stop_later_backups(source, remote):
    push(source, remote)
    (clone,) = source.home.cache.glob("backup-*.git")
    write(clone / "refs/zoo/draft.lock", ""), write(clone / "refs/heads/trunk.lock", "")
    write(source.shared / "wiki/tea.md", "Green.\n")
    assert push(source, remote).commit == commits(remote)[0]


def test_secrets_are_encrypted_whatever_plaintext_allows(source, remote):
    source.configure({"backup.plaintext": ["*"]})
    SecretStore(source.roots.private, source.roots.kapnet).put("token", "made-up-token")
    key = (source.roots.kapnet / "identities/sage/sk.hex").read_text().strip()
    write(source.shared / "wiki/slip.md", "It is made-up-token.")
    write(source.shared / "wiki/key.md", key.upper())
    write(source.roots.hermes_home("sage") / ".env", "OTHER=unknown-to-the-zoo")
    push(source, remote)
    everything = git(remote, "cat-file", "--batch-all-objects", "--batch").lower()
    assert "the text of private/souls/sage/memories/tea.md" in everything
    secrets = [path.read_text().strip() for path in source.home.root.glob("*/*.key") if path.name != "backup.key"]
    for secret in (key, Key.parse(key).nsec, "made-up-token", "unknown-to-the-zoo", "age-secret-key", *secrets):
        assert secret not in everything


def test_a_small_change_to_a_large_database_writes_few_pieces(source, remote):
    database = source.roots.private / "large.db"
    query(database, "CREATE TABLE t AS SELECT randomblob(4000000) AS x")
    push(source, remote)
    query(database, "INSERT INTO t VALUES (1)")
    push(source, remote)
    assert 1 <= len(git(remote, "diff", "--name-only", "--diff-filter=A", "trunk~", "trunk").split()) <= 3


def test_a_refused_push_keeps_the_last_backup_and_the_next_one_catches_up(source, remote, elsewhere):
    good = push(source, remote).commit
    hook = write(remote / "hooks/pre-receive", "#!/bin/sh\necho over quota; exit 1\n", 0o755)
    write(source.shared / "wiki/new.md", "New.")
    with pytest.raises(ZooError, match="over quota"):
        push(source, remote)
    assert commits(remote) == [good]
    hook.unlink()
    assert push(source, remote).changed
    assert "shared-rw/wiki/new.md" in bring_back(remote, elsewhere)


def test_a_remote_that_was_wiped_is_filled_again(source, remote, elsewhere):
    push(source, remote)
    shutil.rmtree(remote)
    assert push(source, bare_repository(remote)).changed
    assert set(KEPT) <= set(bring_back(remote, elsewhere))


def test_a_harmed_repository_is_refused_and_the_next_backup_mends_it(source, remote, elsewhere, tmp_path):
    push(source.configure({"backup.plaintext": ["zoo.toml"]}), remote)
    git(tmp_path, "clone", remote, "clone")
    write(tmp_path / "clone/plain/zoo.toml", "[souls.sage.caps]\nshell = true\n")
    write(tmp_path / "clone/README.md", "The operator's own.")
    for step in (["add", "."], ["commit", "-m", "Edit"], ["push"]):
        git(tmp_path / "clone", *step)
    with pytest.raises(ZooError, match=r"plain/zoo\.toml was changed"):
        bring_back(remote, elsewhere)
    push(source, remote)
    assert bring_back(remote, elsewhere)["zoo.toml"] == tree(source.home.root)["zoo.toml"]
    assert git(remote, "show", "trunk:README.md") == "The operator's own."


def test_a_new_zoo_never_pushes_over_the_lost_ones_backup(source, remote):
    good = push(source, remote).commit
    (source.roots.private / "prime.key").write_text("11" * 32)
    with pytest.raises(ZooError, match="another Zoo"):
        push(source, remote)
    assert commits(remote) == [good]


def test_a_second_mirrors_lock_never_replaces_the_firsts_unasked(source, remote, elsewhere, tmp_path):
    first = push(source, remote).commit
    another = Lock(recipients=(str(pyrage.x25519.Identity.generate().to_public()),))
    push(source, bare_repository(tmp_path / "second.git"), another)
    with pytest.raises(ZooError, match="lock is not the one"):
        push(source, remote, lock=None)
    assert commits(remote) == [first]
    push(source, remote)
    assert set(KEPT) <= set(bring_back(remote, elsewhere))


def test_a_recipient_who_was_removed_opens_nothing_new(source, remote, elsewhere):
    with pytest.raises(UsageError, match="nothing locks"):
        push(source, remote, lock=None)
    push(source, remote)
    before = set(git(remote, "ls-tree", "-r", "--name-only", "trunk", "sealed").split())
    push(source, remote, Lock(recipients=(str(pyrage.x25519.Identity.generate().to_public()),)))
    assert before & set(git(remote, "ls-tree", "-r", "--name-only", "trunk", "sealed").split()) == {
        "sealed/.gitattributes"
    }
    with pytest.raises(ZooError, match="does not open"):
        bring_back(remote, elsewhere)


def test_history_is_cut_only_when_asked(source, remote, elsewhere):
    for number in range(4):
        write(source.shared / "wiki/count.md", str(number))
        push(source, remote)
    assert len(commits(remote)) == 4
    push(source.configure({"backup.git_keep": 2}), remote)
    assert len(commits(remote)) == 2
    assert bring_back(remote, elsewhere, "trunk~")["shared-rw/wiki/count.md"][0] == b"3"


@pytest.mark.skipif(not shutil.which("age"), reason="age is not installed")
def test_the_stock_tools_open_the_mirror(source, remote, tmp_path):
    push(source, remote)
    git(tmp_path, "clone", remote, "clone")
    script = "age -d -i ../mine key.age >../key && age -d -i ../key manifest.age | gunzip"
    write(tmp_path / "mine", f"{IDENTITY}\n")
    assert b'"name": "kapnet/keys"' in subprocess.check_output(script, shell=True, cwd=tmp_path / "clone")
    assert set(os.listdir(tmp_path / "clone")) == {".git", "key.age", "manifest.age", "sealed", "zoo-backup.json"}
