"""Only what has changed is scanned again, and no change is missed."""

import ctypes
import errno
import mmap
import os
import random
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from bridges.changes import tree, watch
from bridges.changes.marks import survey
from bridges.declare import Call
from bridges.host.sandboxes import Mount
from bridges.run import Run, Seen
from bus.labels import NONE
from tests.bridges.changes.test_mark_store import WEB, Desk, in_a_loop
from tests.support.trees import picture

FILL = "for d in $(seq 20); do mkdir $d; for f in $(seq 15); do echo old > $d/$f; done; done"


def scramble(root, dice, steps):
    """Change a tree at random. A step that does not fit what stands there fails, and that is as good."""

    def some():
        return root.joinpath(*dice.choices("abc", k=dice.choice([1, 2, 2, 3])))

    def through_a_link(path):
        (hidden := root / "hidden").mkdir()
        try:
            os.link(path, hidden / "link")
            (hidden / "link").write_bytes(dice.randbytes(4))
        finally:
            shutil.rmtree(hidden)

    def in_memory(path):
        with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
            memory[:4] = dice.randbytes(4)

    acts = [
        *[lambda path: path.write_bytes(dice.randbytes(4))] * 4,
        *[lambda path: path.mkdir(parents=True)] * 2,
        *[lambda path: path.rename(some())] * 3,
        lambda path: os.link(path, some()),
        lambda path: path.chmod(dice.choice([0o700, 0o755])),
        *(through_a_link, in_memory, Path.unlink, shutil.rmtree),
    ]
    for _ in range(steps):
        with suppress(OSError):
            dice.choice(acts)(some())


@contextmanager
def mapped(path):
    """Map a file whose page is dirty, so that further writes to it change no time."""
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:1] = file.read(1)
        yield memory


def overflow(bench):
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())):
        os.utime(bench.root / "ab"[number % 2])


@pytest.fixture
def trusted_times(monkeypatch):
    """No file is so new that it is read again in any case."""
    monkeypatch.setattr(tree, "_TICK_NS", -(10**12))
    monkeypatch.setattr(tree, "_COARSE_TICK_NS", -(10**12))


def indexed(bench):
    index, read = bench.ledger.tree(bench.root), bench.ledger.store.read
    entries = {path: index.get(path) for path in index.beneath("")}
    return {path: (entry.mode, read(entry) if entry.is_file else None) for path, entry in entries.items()}


@pytest.mark.parametrize("limit", [{}, {"MOST_WATCHES": 8}, {"MOST_FOLDERS": 3}], ids=str)
def test_the_index_follows_any_changes(bench, monkeypatch, limit):
    for name, value in limit.items():
        monkeypatch.setattr(watch, name, value)
    dice = random.Random(1)
    for number in range(30):
        bench.ledger.end_command(bench.begin("narrow", places=[dice.choice(["a", "b/c"])]))
        scramble(bench.root, dice, 5)
        work = bench.begin()
        for _ in range(3):
            scramble(bench.root, dice, 5)
            bench.ledger.guard(work, anew=dice.random() < 0.2)
        bench.ledger.end_command(work)
        assert indexed(bench) == picture(bench.root), number
        if number % 12 == 11:
            bench.restart()


def test_only_what_has_changed_is_looked_at(bench, monkeypatch):
    bench.sh(FILL)
    bench.command("true")
    before, looks, lstat = picture(bench.root), [], os.lstat
    with monkeypatch.context() as patch:
        patch.setattr(os, "lstat", lambda *arguments, **named: looks.append(1) or lstat(*arguments, **named))
        bench.command("sed -i s/old/new/ 7/7; mkdir new; ln 3/3 new/link; echo new > new/link; rm -r new")
    assert list(bench.shown()) == ["blog/3/3", "blog/7/7"] and len(looks) < 100
    bench.undo()
    assert picture(bench.root) == before


def test_a_change_after_the_kernels_queue_has_overflowed_is_seen(bench):
    bench.sh("touch a b; mkdir in; echo old > in/late")
    work = bench.begin()
    overflow(bench)
    bench.sh("echo new > in/late")
    bench.ledger.end_command(work)
    bench.command("echo newer > in/late", "next")
    assert list(bench.shown()) == ["blog/in/late"] == list(bench.shown("next"))


@pytest.mark.parametrize("hindrance", ["none", "overflow", "few watches"])
def test_a_write_that_changes_no_time_is_seen_once_its_file_is_closed(bench, trusted_times, monkeypatch, hindrance):
    if hindrance == "few watches":
        monkeypatch.setattr(watch, "MOST_WATCHES", 2)
    bench.sh("touch a b; echo old > f; ln f link")
    bench.command("true")
    work = bench.begin()
    with mapped(bench.root / "f") as memory:
        bench.ledger.guard(work, anew=True)
        bench.ledger.catch_up(work)
        memory[:3] = b"new"
        if hindrance == "overflow":
            overflow(bench)
    bench.ledger.end_command(work)
    assert list(bench.shown()) == ["blog/f", "blog/link"]
    bench.undo()
    assert bench.sh("cat f link") == "old\nold\n"


def test_a_tool_and_an_undo_see_what_is_in_a_file_that_is_still_mapped(bench, trusted_times):
    bench.sh("echo old > f")
    with mapped(bench.root / "f") as memory:
        os.utime(bench.root / "f", (1, 1))  # Else the tool's write could fall within the same tick.
        bench.command("true")
        memory[:3] = b"one"
        bench.write("f", "new\n")
        memory[:3] = b"two"
        assert list(bench.conflicts()) == ["blog/f"]
        memory[:3] = b"new"
        bench.undo()
    assert bench.sh("cat f") == "one\n"


def test_what_a_command_wrote_to_memory_before_it_came_to_rest_is_its_own(bench):
    bench.sh("echo old > f; echo old > .envrc; echo old > mine")
    work = bench.begin()
    work.has_rested = lambda: True
    with mapped(bench.root / "f") as one, mapped(bench.root / ".envrc") as other:
        one[:3] = other[:3] = b"new"
        bench.ledger.guard(work, anew=True)
        bench.ledger.catch_up(work)
        bench.sh("echo new > mine")
        bench.ledger.guard(work, anew=True)
        bench.ledger.end_command(work)
    assert bench.refused() == [".envrc"]
    bench.undo()
    assert bench.sh("cat f .envrc mine") == "old\nold\nnew\n"


def test_a_write_through_a_link_from_outside_is_the_operators(bench, tmp_path):
    bench.sh("echo old > f; ln f ../outside")
    bench.command("true")
    (tmp_path / "outside").write_text("mine")
    bench.command("echo new > f")
    bench.undo()
    assert bench.sh("cat f") == "mine"


def test_a_place_is_followed_after_the_folder_above_it_was_replaced(bench):
    bench.sh("mkdir -p a/b")
    bench.command("true", places=["a/b"])
    bench.sh("mv a former; mkdir -p a/b; echo old > a/b/f")
    bench.write("a/note", "by a tool", "other")
    bench.command("echo new > a/b/f", places=["a/b"])
    bench.undo()
    assert bench.sh("cat a/b/f") == "old\n"


def test_entries_past_the_limit_are_kept_once_there_is_room(bench, monkeypatch):
    monkeypatch.setattr(tree, "MOST_ENTRIES", 10)
    bench.sh("seq 12 | xargs touch")
    bench.command("true", anyhow=True)
    bench.sh(f"rm {' '.join(list(indexed(bench))[:5])}")
    bench.command("true", anyhow=True)
    bench.command("touch new")
    assert indexed(bench) == picture(bench.root)


@in_a_loop
async def test_labels_are_found_from_what_has_changed(tmp_path, monkeypatch):
    desk, looks, stamp = Desk(tmp_path), [], survey._stamp_in
    await desk.command(FILL, WEB)
    await desk.command("sed -i s/old/new/ 7/7")
    monkeypatch.setattr(survey, "_stamp_in", lambda info: looks.append(1) or stamp(info))
    monkeypatch.setattr(survey.Writer, "may_have_changed", lambda *_: False)  # So that no file is too new to trust.
    await desk.marks.labels_beneath([desk.marks.place("wiki")], NONE)
    looks.clear()
    assert await desk.command("mkdir -p new/in; mv 3 new/in") == {"outside"} == await desk.command("true")
    os.link(desk.wiki / "new/in/3/3", link := tmp_path / "link")
    link.write_text("mine")
    assert await desk.on("") == {"outside", "private"} == await desk.on("") and len(looks) < 100


@in_a_loop
async def test_a_file_that_no_mark_vouches_for_is_looked_at_again(tmp_path, monkeypatch):
    await (desk := Desk(tmp_path)).command(FILL, WEB)
    with desk.marks.opened(survey.Writer({"wiki"})):
        (desk.wiki / "5/mine").write_text("mine")
        assert await desk.on("") == {"outside"}
    assert await desk.on("") == {"outside", "private"}


@in_a_loop
async def test_a_write_that_changes_no_time_gets_the_labels_that_its_run_has_gained(tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "_TICK_NS", -(10**12))
    await (desk := Desk(tmp_path)).command("echo old > f")
    call = Call(run := Run(1, "coder", "task", seen=Seen(NONE)), True)
    async with desk.changes.session(call, [Mount(desk.wiki, "/w", True)]) as session, session.command():
        with mapped(desk.wiki / "f") as memory:
            os.utime(desk.wiki / "f")  # An event, so that the present times are noted.
            await session.catch_up()
            run.seen.add(WEB)
            memory[:3] = b"web"
    assert await desk.on("f") == {"outside"}


@pytest.mark.parametrize("is_dirty", [False, True])
@pytest.mark.parametrize("script", ["rm -r in", 'for f in in/*; do echo new > "$f"; done'])
def test_undo_brings_back_what_the_operator_wrote_to_a_file_that_is_still_mapped(
    bench, trusted_times, script, is_dirty
):
    (path := bench.root / "in/odd\n name").parent.mkdir()
    path.write_text("old\n")
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        if is_dirty:
            memory[:3] = b"one"
        bench.command("true")
        memory[:3] = b"two"
        bench.command(script)
        bench.undo()
    assert path.read_text() == "two\n"


@pytest.mark.parametrize("has_rested", [False, True])
def test_a_protected_file_is_put_back_while_it_is_still_mapped(bench, trusted_times, has_rested):
    bench.sh("echo old > .envrc")
    work = bench.begin()
    with mapped(bench.root / ".envrc") as memory:
        os.utime(bench.root / ".envrc")
        bench.ledger.guard(work, anew=True)
        if has_rested:
            bench.ledger.catch_up(work)
            work.has_rested = lambda: True
        memory[:3] = b"new"
        bench.ledger.guard(work, anew=True)
        assert bench.sh("cat .envrc") == "old\n" and bench.refused() == [".envrc"]


@in_a_loop
async def test_what_the_operator_writes_to_a_file_that_is_still_mapped_is_private(tmp_path, monkeypatch):
    await (desk := Desk(tmp_path)).command(FILL, WEB)
    monkeypatch.setattr(survey.Writer, "may_have_changed", lambda *_: False)  # So that no file is too new to trust.
    with (desk.wiki / "1/1").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        assert await desk.on("") == {"outside"}
        memory[:3] = b"key"
        assert await desk.command("cat 1/1") == {"outside", "private"}


def test_files_give_their_watches_back_when_the_users_allowance_runs_out(bench, monkeypatch):
    def held():
        return Path(f"/proc/self/fdinfo/{bench.ledger.tree(bench.root)._watch._descriptor}").read_text().count(" wd:")

    def add_watch(*arguments, real=watch._libc.inotify_add_watch):
        if held() < 10:
            return real(*arguments)
        ctypes.set_errno(errno.ENOSPC)
        return -1

    monkeypatch.setattr(watch._libc, "inotify_add_watch", add_watch)
    bench.sh("seq 20 | xargs touch")
    work = bench.begin()
    assert held() == 1
    bench.sh("echo new > 7")
    bench.ledger.end_command(work)
    assert list(bench.shown()) == ["blog/7"]


@in_a_loop
async def test_a_crash_loses_no_label_of_a_write_that_changes_no_time(tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "_TICK_NS", -(10**12))
    monkeypatch.setattr(tree, "_COARSE_TICK_NS", -(10**12))
    cut = survey.Writer({"wiki"}, WEB, is_cut=True)
    await (desk := Desk(tmp_path)).command("echo old > f; echo old > same")
    with mapped(desk.wiki / "f") as memory:
        await desk.command("touch f")
        memory[:3] = b"web"
    assert list(desk.marks.survey.touched(desk.marks.place("wiki"), cut)) == ["wiki/f"]
