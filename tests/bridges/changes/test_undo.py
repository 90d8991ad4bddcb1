"""What is recorded, and how it is taken back."""

import os
import shutil
import time

import pytest

from bridges.changes import disk, ledger, room, tree, watch
from bridges.declare import MustAsk
from tests.support.trees import FURNISH, WRECK, picture, sh
from zoolib.errors import UsageError, ZooError


@pytest.mark.parametrize("is_watched", [True, False])
def test_a_wreck_is_undone_and_redone_byte_for_byte(bench, tmp_path, bound_by_modes, monkeypatch, is_watched):
    monkeypatch.setattr(watch, "MOST_FOLDERS", 1000 if is_watched else 0)
    (outside := tmp_path / "outside").mkdir()
    bench.sh(FURNISH)
    before, then = picture(bench.root), (bench.root / "src/main.txt").stat().st_mtime_ns
    with bound_by_modes():
        bench.command(WRECK, variables={"OUTSIDE": str(outside)})
    wrecked = picture(bench.root)
    with bound_by_modes():
        assert bench.undo()["undone"] > 30
    assert picture(bench.root) == before != wrecked
    assert (bench.root / "src/main.txt").stat().st_mtime_ns == then
    assert not os.listdir(outside)
    assert bench.sh("git fsck; git status --porcelain") == ""
    assert bench.undo() == {"task": "task", "undone": 0, "conflicts": [], "left": []}
    with bound_by_modes():
        assert bench.undo(redo=True)["conflicts"] == []
    assert picture(bench.root) == wrecked


def test_later_edits_are_named_and_nothing_changes(bench):
    bench.sh("for f in a b c d; do echo old > $f; done; mkdir sub; echo old > sub/e")
    bench.command("for f in a b c new; do echo soul > $f; done; rm d sub/e")
    bench.sh("echo mine > a; rm b; echo mine > d; rmdir sub; ln -s . sub")
    mine = picture(bench.root)
    assert bench.conflicts() == {
        "blog/a": "it has been changed since",
        "blog/b": "it has been removed since",
        "blog/d": "it has been changed since",
        "blog/sub": "it is no longer a folder",
    }
    assert picture(bench.root) == mine
    assert bench.undo(keep=["blog/a", "blog/b", str(bench.root / "d"), "blog/sub/"])["undone"] == 2
    assert bench.sh("cat a c d; ls") == "mine\nold\nmine\na\nc\nd\nsub\n"
    bench.undo(force=True)
    assert bench.sh("cat a b d sub/e; ls") == "old\n" * 4 + "a\nb\nc\nd\nsub\n"
    bench.undo(redo=True)
    assert picture(bench.root) == mine
    with pytest.raises(UsageError, match="changed nothing at 'blog/typo'"):
        bench.undo(keep=["blog/typo"])


def test_an_edit_between_two_of_a_tasks_writes_is_not_lost(bench):
    bench.write("page", "one\n")
    bench.sh("echo mine >> page")
    bench.write("page", "one\nmine\ntwo\n")
    assert bench.conflicts() == {"blog/page": "it was changed between two of the task's changes"}


def test_tasks_are_undone_in_reverse_and_one_may_go_on_after_its_undo(bench):
    bench.write("notes/page", "one", "first")
    bench.write("notes/page", "two", "second")
    assert list(bench.conflicts("first")) == ["blog/notes/page"]
    bench.undo("second")
    bench.sh("echo mine > notes/other")
    assert bench.undo("first")["left"] == [{"path": "blog/notes", "why": "it holds files that are not the task's"}]
    bench.write("notes/other", "again", "first")
    bench.undo("first")
    assert bench.sh("ls notes; cat notes/other") == "other\nmine\n"


def test_a_look_with_git_is_no_edit_and_a_later_tag_keeps_its_commit(bench):
    bench.sh("echo old > a; git init -q .; git add a; git commit -qm first")
    bench.command("echo new > a; git commit -qam second")
    index = (bench.root / ".git/index").read_bytes()
    bench.sh("touch -d yesterday a; git status; sleep 0.02; git tag later")
    assert (bench.root / ".git/index").read_bytes() != index
    assert [each["path"] for each in bench.undo()["left"]] == ["blog/.git/objects"]
    assert bench.sh("git fsck; git status --porcelain; cat a; git show later:a") == "old\nnew\n"


def test_what_was_staged_later_is_an_edit(bench):
    bench.sh("git init -q .")
    bench.command("echo new > a; git add a")
    bench.sh("echo mine > b; git add b")
    assert list(bench.conflicts()) == ["blog/.git/index"]


def test_a_change_that_hides_its_traces_is_seen(bench):
    bench.sh("echo aaa > f; touch -d 2020-01-01 f; sleep 0.03")
    bench.command("true")
    bench.command("ln f g; echo bbb > g; touch -d 2020-01-01 g; rm g")
    bench.undo()
    assert bench.sh("cat f") == "aaa\n"


def test_an_unchanged_tree_is_not_scanned_and_the_operators_edit_is_theirs(bench, monkeypatch):
    bench.sh("mkdir -p a/b; echo old > a/b/f")
    bench.command("true")
    with monkeypatch.context() as patch:
        patch.setattr(tree.Tree, "_scan", None)
        bench.command("cat a/b/f")
    bench.write("a/b/g", "by a tool", "other")
    bench.sh("echo mine > a/b/f")
    bench.command("echo soul > c")
    assert list(bench.shown()) == ["blog/c"]


def test_each_of_two_tasks_gets_its_own_changes_or_both_are_unsure(bench):
    bench.sh("mkdir mine")
    wide = bench.begin("wide")
    bench.write("page", "by a tool", "tool")
    bench.sh("echo 1 > alone")
    bench.command("echo 2 > mine/both", "narrow", places=["mine"])
    bench.ledger.end_command(wide)
    assert {
        task: {path: c["unsure"] for path, c in bench.shown(task).items()} for task in ("wide", "tool", "narrow")
    } == {
        "wide": {"blog/alone": False, "blog/mine/both": True},
        "tool": {"blog/page": False},
        "narrow": {"blog/mine/both": True},
    }
    assert list(bench.conflicts("wide")) == ["blog/mine/both"]


def test_a_task_whose_command_runs_is_not_undone(bench):
    bench.begin()
    with pytest.raises(ZooError, match="still running"):
        bench.undo()


def test_a_crash_in_mid_command_leaves_a_record_that_works(bench):
    bench.sh(FURNISH)
    before = picture(bench.root)
    bench.begin()
    bench.sh("rm -r src docs; echo x > new; echo x > .git/hooks/pre-push")
    bench.restart()
    assert bench.refused() == [".git/hooks/pre-push"]
    bench.undo()
    assert picture(bench.root) == before


def test_a_record_that_a_full_disk_left_open_is_closed_later(bench):
    bench.sh("echo old > a")
    work, sql = bench.begin(), bench.ledger.store._db.run
    sql("PRAGMA max_page_count = 1")
    bench.sh("head -c 100000 /dev/urandom > a")
    with pytest.raises(ZooError, match="disk is full"):
        bench.ledger.end_command(work)
    sql("PRAGMA max_page_count = 100000")
    bench.undo()
    assert bench.sh("cat a") == "old\n"


def test_a_store_that_cannot_shrink_still_makes_room(bench):
    bench.command("head -c 100000 /dev/urandom > a")
    bench.command("rm a")
    store = bench.ledger.store
    used, connection = store.used(), store._db.connection
    connection.set_trace_callback(lambda sql: "incremental_vacuum" in sql and connection.interrupt())
    bench.ledger.prune(float("inf"))
    assert store.used() < used - 90_000 and store._db.value("PRAGMA freelist_count")


def test_what_the_operator_did_long_after_a_crash_is_left(bench):
    bench.sh("echo old > a; echo old > b")
    bench.ahead = -3600
    bench.begin()
    bench.sh("rm a; echo mine > b; echo mine > c; echo mine > .envrc")
    bench.ahead = 0
    bench.restart()
    assert list(bench.conflicts()) == ["blog/a", "blog/b"]
    bench.undo(keep=["blog/b"], force=True)
    assert bench.sh("cat a b c .envrc") == "old\nmine\nmine\nmine\n"


def test_files_from_before_a_step_back_of_the_clock_are_not_taken_for_the_operators_after_a_crash(bench):
    bench.sh("mkdir old; echo a > old/a")
    before, bench.ahead = picture(bench.root), -3600
    bench.begin()
    bench.sh("mv old new")
    bench.restart()
    assert list(bench.conflicts()) == ["blog/new/a", "blog/old", "blog/old/a"]
    bench.undo(force=True)
    assert picture(bench.root) == before


@pytest.mark.parametrize("steps", [1, 9, 25])
def test_a_crash_in_mid_undo_leaves_a_record_that_works(bench, monkeypatch, steps):
    class Crash(BaseException):
        pass

    def make(folder, *rest):
        if next(left) == 0:
            os.close(os.open(".zoo-tmp-half", os.O_CREAT, dir_fd=folder))
            raise Crash
        real(folder, *rest)

    bench.sh(FURNISH)
    before, real, left = picture(bench.root), disk.make, iter(range(steps, -1, -1))
    bench.command(WRECK, variables={"OUTSIDE": "/nowhere"})
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(disk, "make", make)
        patch.setattr(ledger.Ledger, "_end", lambda *_: None)
        bench.undo()
    bench.restart()
    assert bench.conflicts() == {}
    assert picture(bench.root) == before


def test_a_change_that_cannot_be_kept_must_ask(bench):
    bench.limit = 1 << 20
    (bench.root / "film").write_bytes(os.urandom(2 << 20))
    bench.write("small", "fits")
    for change in (lambda: bench.write("film", "gone"), lambda: bench.command("true")):
        with pytest.raises(MustAsk, match=r"no copy of blog/film can be kept within changes\.max_mb"):
            change()
    bench.command("rm film", anyhow=True)
    assert bench.conflicts() == {"blog/film": "no copy of it could be kept"}
    assert bench.undo(force=True)["undone"] == 1
    bench.command("head -c 2000000 /dev/urandom > made", "maker")
    assert bench.conflicts("maker") == {"blog/made": "no copy of it can be kept, so it would be gone for good"}
    bench.limit = 8 << 20
    assert bench.undo("maker")["undone"] == 1


@pytest.mark.parametrize("loses_index", [False, True])
def test_a_file_that_was_kept_late_is_known_again_after_a_later_task_is_undone(bench, loses_index):
    bench.limit = 1 << 20
    bench.command("head -c 2000000 /dev/urandom > made", "maker")
    if loses_index:
        bench.ledger.store.drop_index(bench.root)
        bench.restart()
    bench.limit = 16 << 20
    bench.command("echo more >> made", "later")
    assert bench.conflicts("maker") == {"blog/made": "it has been changed since"}
    bench.undo("later")
    assert bench.conflicts("maker") == {}
    assert not (bench.root / "made").exists()


def command_whose_folder_goes_away(bench):
    """A sandbox keeps its mount, so its command goes on."""
    work = bench.begin()
    away = bench.root.rename(bench.root.with_name("away"))
    sh(away, "echo late > late")
    bench.ledger.end_command(work)
    return away


@pytest.mark.parametrize("restarts", [False, True])
def test_what_a_command_did_while_its_folder_was_away_is_undone_once_that_is_back(bench, restarts):
    away = command_whose_folder_goes_away(bench)
    if restarts:
        bench.restart()
    with pytest.raises(ZooError, match="attach its disk"):
        bench.undo()
    away.rename(bench.root)
    bench.ledger.close_all_cut()
    assert list(bench.shown()) == ["blog/late"]
    assert (bench.undo()["undone"], list(bench.root.iterdir())) == (1, [])


@pytest.mark.parametrize("when", ["in mid-command", "in a crash", "afterwards"])
@pytest.mark.parametrize("has_a_note", [False, True])
def test_an_unmounted_folder_is_absent_and_not_emptied(bench, monkeypatch, when, has_a_note):
    bench.sh("echo old > kept")
    inode = bench.root.stat().st_ino
    monkeypatch.setattr(os.path, "ismount", lambda path: has_a_note and os.stat(path).st_ino == inode)
    work = bench.begin()
    bench.sh("echo new > made")
    if when == "afterwards":
        bench.ledger.end_command(work)
    away = bench.root.rename(bench.root.with_name("away"))
    bench.root.mkdir()
    bench.sh("touch NOT_MOUNTED" if has_a_note else "true")
    if when == "in mid-command":
        bench.ledger.catch_up(work)
        bench.ledger.end_command(work)
    elif when == "in a crash":
        bench.restart()
    with pytest.raises(ZooError, match="attach its disk"):
        bench.undo()
    shutil.rmtree(bench.root)
    away.rename(bench.root)
    assert (bench.undo()["undone"], list(bench.shown()), os.listdir(bench.root)) == (1, ["blog/made"], ["kept"])


def test_another_folder_in_its_place_is_not_charged_to_the_command(bench):
    bench.sh("echo old > kept")
    command_whose_folder_goes_away(bench)
    bench.root.mkdir()
    bench.sh("echo new > other")
    bench.ledger.close_all_cut()
    assert not bench.shown() and not bench.ledger.has_cut


def test_what_was_removed_long_after_that_command_may_be_the_operators(bench):
    bench.sh("echo old > kept; echo old > removed")
    bench.ahead = -30
    away = command_whose_folder_goes_away(bench)
    (away / "removed").unlink()
    away.rename(bench.root)
    assert "may have changed it" in bench.conflicts()["blog/removed"]


def test_by_force_an_undo_does_not_wait_for_a_folder(bench):
    command_whose_folder_goes_away(bench)
    assert bench.undo(force=True)["undone"] == 0 and not bench.ledger.has_cut


def test_a_folder_that_never_comes_back_keeps_no_record_open_for_good(bench):
    command_whose_folder_goes_away(bench)
    (record,) = bench.ledger.store.open_records()
    bench.ledger.prune(before=record.alive - 1)
    assert bench.ledger.store.open_records() == [record]
    bench.ledger.prune(before=time.time() + 1)
    assert not bench.ledger.store.open_records() and not bench.ledger.has_cut


@pytest.mark.parametrize("limit", ["MAX_DEPTH", "MOST_ENTRIES"])
def test_a_tree_past_the_limits_must_ask(bench, monkeypatch, limit):
    monkeypatch.setattr(tree, limit, 2)
    bench.sh("mkdir -p a/b/c/d")
    with pytest.raises(MustAsk, match="lies past the limits"):
        bench.command("true")


def test_duties_neither_fill_the_store_nor_push_out_the_operators_task(bench, monkeypatch):
    monkeypatch.setattr(room, "ROUTINE_BYTES", 1 << 20)
    bench.limit = 1 << 20
    (bench.root / "diary").write_bytes(diary := os.urandom(700_000))
    bench.write("diary", "gone", "asked")
    bench.ahead = 5 * 86400
    for number in range(60):
        bench.write("log", os.urandom(100_000), f"duty{number}", routine=True)
    assert bench.ledger.store.used() < 2 << 20
    assert not bench.shown("duty0")
    assert bench.shown("duty59")
    bench.undo("asked")
    assert (bench.root / "diary").read_bytes() == diary


def test_a_task_makes_way_only_after_a_day(bench):
    bench.limit = 1 << 20
    for name in "ab":
        (bench.root / name).write_bytes(os.urandom(600_000))
    bench.write("a", "gone", "first")
    with pytest.raises(MustAsk):
        bench.write("b", "gone", "second")
    bench.ahead = 86401
    bench.write("b", "gone", "second")
    assert (list(bench.shown("first")), list(bench.shown("second"))) == ([], ["blog/b"])


def test_pruning_gives_the_room_back(bench):
    (bench.root / "big").write_bytes(os.urandom(3 << 20))
    bench.command("echo x >> big")
    bench.ledger.prune(before=0)
    assert bench.shown()
    bench.ahead = 8 * 86400
    bench.ledger.prune(before=2e10)
    assert not bench.shown()
    assert bench.path.stat().st_size < 100_000


def test_the_diff_applies_and_is_safe_on_a_terminal(bench, tmp_path):
    bench.sh(r"seq 30000 > long; seq 9 > short; printf end > cut; echo m > 'é from'; echo g > gone; ln -s cut link")
    shutil.copytree(bench.root, copy := tmp_path / "copy", symlinks=True)
    bench.command(
        r"sed -i s/^15000$/x/ long; sed -i 1d short; echo >> cut; mv 'é from' to; rm gone; chmod +x short; : > empty;"
        r"""ln -sf short link; echo n > "$(printf 'a\nb')" """
    )
    shown = bench.shown()
    (tmp_path / "patch").write_text("".join(change["diff"] for change in shown.values()))
    sh(copy, "git apply -p2 ../patch")
    assert picture(copy) == picture(bench.root)
    assert (shown["blog/to"]["action"], shown["blog/to"]["moved_from"]) == ("moved", "blog/é from")
    assert shown["blog/long"]["diff"].count("\n") == 12
    assert shown["blog/long"]["made_by"] == [{"soul": "coder", "run": 7, "helper": "", "by": "command"}]

    bench.command(r"printf 'hunter22 \033[2J\r\377\n' > $(printf '\033x'); printf '\0' > binary; mkdir dir", "odd")
    text = "".join(c["diff"] for c in bench.shown("odd", lambda text: text.replace("hunter22", "[secret]")).values())
    assert text.replace("\n", "").isprintable()
    assert r"+[secret] \x1b[2J\r" in text
    assert "Binary files /dev/null and b/blog/binary differ" in text
    assert "# added folder blog/dir (0755)" in text


def test_a_removal_is_not_hidden_as_a_move_into_git(bench):
    bench.sh("mkdir .git; echo x > page")
    bench.command("mv page .git/COMMIT_EDITMSG")
    assert bench.shown()["blog/page"]["action"] == "removed"


def test_many_files_come_back(bench):
    bench.sh("for n in $(seq 250); do echo $n > $n; done")
    before = picture(bench.root)
    bench.command("rm *")
    assert (bench.undo()["undone"], picture(bench.root)) == (250, before)


@pytest.mark.parametrize("name", [os.fsdecode(b"caf\xe9"), "bell\a"], ids=["latin-1", "control"])
def test_a_file_is_kept_by_the_name_that_is_shown(bench, name):
    bench.write(name, "kept")
    (shown,) = bench.shown()
    bench.write("other", "undone")
    assert bench.undo(keep=[shown])["undone"] == 1 and os.listdir(bench.root) == [name]
