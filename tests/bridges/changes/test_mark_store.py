"""The store of the labels of files, with no Zoo: restores, bounds, upgrades and the cost of looking."""

import asyncio
import os
import shutil
import threading
from functools import partial
from types import SimpleNamespace

import pytest

from bridges.authority.audit import Audit
from bridges.authority.grants import Grants
from bridges.changes.entry import Author
from bridges.changes.marks import service, survey, upkeep
from bridges.changes.marks.service import Marks
from bridges.changes.marks.store import MarkStore
from bridges.changes.marks.upkeep import MarkUpkeep
from bridges.changes.service import Changes
from bridges.changes.settings import ChangeSettings
from bridges.changes.while_down import undo_while_down
from bridges.declare import Call
from bridges.files.service import TopFolders
from bridges.host.sandboxes import Mount
from bridges.run import Run, Seen
from bus.labels import NONE, outside
from bus.log import SignalLog
from identities.secrets import Mask
from tests.support.trees import sh
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import ZooError

WEB = outside("example.org")


class Desk:
    """The services around one wiki. A plain shell stands where the sandbox would."""

    def __init__(self, folder, has_run=False):
        self.wiki, self.db, clock = folder / "wiki", Database(folder / "zoo.db"), Clock()
        self.wiki.mkdir(exist_ok=True)
        folders = TopFolders(SimpleNamespace(shared_rw=folder, shared_ro=folder / "ro"))
        audit = Audit(self.db, clock, Mask())
        grants, self.marks = Grants(self.db, clock, audit), Marks(MarkStore(self.db), folders)
        grants.configure({"reader": {"files": {"wiki/read": "rw"}, "web": ["example.org"]}})
        signals = SignalLog(self.db)
        self.changes = Changes(ChangeSettings, folder / "changes.db", folders, signals, grants, audit, self.marks)
        self.upkeep = MarkUpkeep(self.marks, folder / "homes", grants, audit, clock, lambda: has_run)
        self.upkeep.commit()

    async def command(self, script, labels=NONE, task="task"):
        run = Run(1, "coder", task, seen=Seen(labels))
        async with self.changes.session(Call(run, True), [Mount(self.wiki, "/w", True)]) as session, session.command():
            sh(self.wiki, script)
        return set(run.seen.labels.sources)

    async def on(self, path, **options):
        return set((await self.upkeep.file_labels(f"wiki/{path}", **options))["labels"])


def in_a_loop(test):
    def run(tmp_path, monkeypatch):
        asyncio.run(test(tmp_path, monkeypatch))

    return run


@in_a_loop
async def test_a_copy_of_the_home_has_the_same_labels_though_every_inode_and_time_is_new(tmp_path, monkeypatch):
    (old := tmp_path / "old").mkdir()
    await (desk := Desk(old)).command("mkdir in; echo a >in/page; echo b >edited; ln -s in link; : >empty", WEB)
    desk.db.close()
    shutil.copytree(old, tmp_path / "new", symlinks=True, copy_function=shutil.copy)
    shutil.rmtree(old)
    (desk := Desk(tmp_path / "new", has_run=True)).wiki.joinpath("edited").write_text("c\n")
    assert [await desk.on(path) for path in ("in", "link", "empty")] == [{"outside"}] * 3
    assert await desk.on("edited") == {"outside", "private"}


@in_a_loop
async def test_an_upgrade_distrusts_what_souls_could_have_copied_from_strangers(tmp_path, monkeypatch):
    sh(tmp_path, "mkdir -p wiki/research/feeds wiki/read; cd wiki; touch research/feeds/a.md read/b.md log.md mine.md")
    desk = Desk(tmp_path, has_run=True)
    desk.marks.read_now(seen := Seen(), "wiki/research/feeds/a.md")  # Even before each file has its mark.
    assert seen.labels.outside and seen.labels.private
    for path in ("research/feeds/a.md", "read/b.md", "log.md"):
        assert await desk.on(path) == {"outside", "private"}
    sh(desk.wiki, "touch read/later.md")
    assert await desk.on("mine.md") == {"private"} == await Desk(tmp_path, has_run=True).on("read/later.md")


@in_a_loop
async def test_past_the_bound_a_folder_bears_the_label_and_removed_files_make_room(tmp_path, monkeypatch):
    for module in (service, upkeep):
        monkeypatch.setattr(module, "MOST_MARKS", 6)
    await (desk := Desk(tmp_path)).command("mkdir a; touch a/1 a/2 a/3 a/4", WEB)
    await desk.command("mkdir b; touch b/1 b/2 b/3", WEB)
    assert desk.marks.store.count == 6 and await Desk(tmp_path).on("b/3") == {"outside", "private"}
    shutil.rmtree(desk.wiki / "a")
    await desk.upkeep.prune(0)
    assert desk.db.value("SELECT count(*) FROM marks") == 4 and not desk.marks.writers
    assert "outside" in await desk.on("b/3")


@in_a_loop
async def test_what_a_command_writes_after_its_folder_has_gone_gets_its_labels(tmp_path, monkeypatch):
    desk = Desk(tmp_path)
    await desk.command("mv ../wiki ../away && echo rumour > page", WEB)
    (tmp_path / "away").rename(desk.wiki)
    assert "outside" in await desk.on("page")


@in_a_loop
async def test_a_disk_that_fills_up_as_a_command_ends_loses_no_label_at_the_next_start(tmp_path, monkeypatch):
    def fill_up(*_):
        monkeypatch.setattr(desk.marks.store, "note_unsettled", refuse)
        refuse()

    def refuse(*_):
        raise ZooError("the disk is full")

    desk = Desk(tmp_path)
    await desk.command("true")
    monkeypatch.setattr((await desk.changes._ledger()), "_tell_witness", lambda *_: None)
    monkeypatch.setattr((await desk.changes._ledger()).store, "end", fill_up)
    with pytest.raises(ZooError, match="full"):
        await desk.command("echo rumour > page", WEB)
    assert "outside" in await Desk(tmp_path).on("page")


@in_a_loop
async def test_a_disk_that_is_away_loses_no_label(tmp_path, monkeypatch):
    await (desk := Desk(tmp_path)).command("touch page", WEB)
    desk.wiki.rename(tmp_path / "away")
    await desk.upkeep.prune(0)
    (tmp_path / "away").rename(desk.wiki)
    assert await desk.on("page") == {"outside"}


@in_a_loop
async def test_a_clock_that_steps_back_in_mid_command_loses_no_label_even_in_a_crash(tmp_path, monkeypatch):
    desk, call = Desk(tmp_path), Call(Run(1, "coder", "task", seen=Seen(WEB)), True)
    async with desk.changes.session(call, [Mount(desk.wiki, "/w", True)]) as session, session.command():
        (writer,) = desk.marks.writers
        writer.since += 3600 * 10**9  # It began by a clock that was an hour ahead of the files' times.
        desk.marks.announce(writer)
        sh(desk.wiki, "touch page")
        assert "outside" in await desk.on("page")
        async with asyncio.timeout(60):
            while desk.db.value("SELECT since FROM marks_unsettled") != writer.since:
                await asyncio.sleep(0.02)
        assert "outside" in await Desk(tmp_path).on("page")


@in_a_loop
async def test_undoing_a_command_that_a_crash_cut_brings_back_the_labels_of_what_it_replaced(tmp_path, monkeypatch):
    await (desk := Desk(tmp_path)).command("echo a >edited; echo b >removed", WEB)
    (await desk.changes._ledger()).begin_command(Author("cut", "coder"), "wiki", desk.wiki, [""], print)
    sh(desk.wiki, "echo c >edited; rm removed; echo mine >mine")
    await (desk := Desk(tmp_path)).changes.record_changes()
    await desk.upkeep.prune(0)
    assert (await desk.changes.undo("cut", force=True))["undone"] == 3
    assert [await desk.on(path) for path in ("edited", "removed")] == [{"outside"}] * 2


@in_a_loop
async def test_an_undo_keeps_a_label_though_a_crash_came_before_the_replaced_version_was_noted(tmp_path, monkeypatch):
    await (desk := Desk(tmp_path)).command("echo a >once; echo a >twice", WEB)
    sh(desk.wiki, "echo mine >mine")
    with monkeypatch.context() as patch:
        patch.setattr(desk.marks, "witness", lambda *_: None)
        await desk.command("echo b >once; echo b >twice", task="cut")
    await desk.command("rm twice; echo theirs >mine", task="cut")
    await desk.changes.undo("cut")
    assert [await desk.on(path) for path in ("once", "twice")] == [{"outside", "private"}] * 2
    assert await desk.on("mine") == {"private"}


@pytest.mark.parametrize("kind", ["write", "command"])
def test_a_call_that_is_still_being_recorded_as_prime_ends_loses_no_label(tmp_path, monkeypatch, kind):
    has_begun, may_go_on = threading.Event(), threading.Event()

    def slowly(*_):
        (tmp_path / "wiki/page").write_text("a")
        has_begun.set()
        assert may_go_on.wait(60)

    async def end_in_mid_call():
        desk = Desk(tmp_path)
        monkeypatch.setattr(desk.marks, "witness", lambda *_: None)  # The loop has closed before it hears.
        monkeypatch.setattr(await desk.changes._ledger(), "end_command", slowly)
        call = Call(Run(1, "coder", "task", seen=Seen(WEB)), True)
        work = desk.changes.write(call, ["wiki/page"], slowly) if kind == "write" else desk.command("true", WEB)
        tasks = {asyncio.create_task(work)}
        assert await asyncio.to_thread(has_begun.wait, 60)
        for task in (tasks := tasks | asyncio.all_tasks() - {asyncio.current_task()}):  # As asyncio.run does.
            task.cancel()
        await asyncio.wait(tasks)
        may_go_on.set()

    async def labels():
        return await Desk(tmp_path).on("page")

    asyncio.run(end_in_mid_call())
    assert "outside" in asyncio.run(labels())


@in_a_loop
async def test_the_labels_of_replaced_files_go_with_their_task(tmp_path, monkeypatch):
    await (desk := Desk(tmp_path)).command("echo a >page", WEB)
    await desk.command("rm page")
    for before, kept in ((0, 1), (float("inf"), 0)):
        await desk.changes.prune(before)
        assert desk.db.value("SELECT count(*) FROM marks_replaced") == kept


@in_a_loop
async def test_an_unchanged_repository_is_not_scanned_again_and_an_edit_shows(tmp_path, monkeypatch):
    desk, walks, walk = Desk(tmp_path), [], survey._walk
    await desk.command("mkdir src; cd src; seq 300 | xargs touch", WEB)
    await desk.command("true")
    monkeypatch.setattr(survey, "_walk", lambda *arguments: walks.append(1) or walk(*arguments))
    assert await desk.command("true") == {"outside"} and not walks
    (desk.wiki / "src/7").write_text("mine")
    assert await desk.command("true") == {"outside", "private"}


@pytest.mark.parametrize("target", ["there", "absent"])
def test_a_link_does_not_tell_whether_its_target_exists(tmp_path, target):
    desk = Desk(tmp_path)
    (tmp_path / "there").touch()
    os.symlink(tmp_path, desk.wiki / "link")
    desk.marks.read_now(seen := Seen(), f"wiki/link/{target}")
    assert seen.labels.sources == {"private": f"wiki/link/{target}"}


@in_a_loop
async def test_an_undo_while_the_zoo_is_down_brings_back_the_labels(tmp_path, monkeypatch):
    await (desk := Desk(tmp_path)).command("echo rumour > page", WEB, "earlier")
    await desk.command("rm page; echo more > made", WEB)
    (desk.wiki / "made").write_text("edited")
    roots = SimpleNamespace(shared_rw=tmp_path, shared_ro=tmp_path / "ro", private=tmp_path, database=desk.db.path)
    for redo in (False, True, False):
        undo_while_down(roots, ChangeSettings(), "task", [], force=True, redo=redo)
        assert await Desk(tmp_path).on("made" if redo else "page") == ({"outside", "private"} if redo else {"outside"})


@in_a_loop
async def test_an_undo_loses_no_label_to_a_later_version_with_the_same_bytes(tmp_path, monkeypatch):
    await (desk := Desk(tmp_path)).command("echo rumour > page", WEB, "earlier")
    call, page = Call(Run(2, "coder", "task"), True), desk.wiki / "page"
    for text in ("other", "rumour\n", "last"):
        await desk.changes.write(call, ["wiki/page"], partial(page.write_text, text))
    await desk.changes.undo("task")
    assert await desk.on("page") == {"outside"}


@in_a_loop
async def test_a_folder_that_a_forced_undo_makes_anew_bears_the_labels_of_its_files(tmp_path, monkeypatch):
    await (desk := Desk(tmp_path)).command("mkdir rumour; touch rumour/page", WEB, "earlier")
    await desk.command("rm rumour/page")
    await desk.command("rmdir rumour", task="later")
    for redo in (False, True, False):
        await desk.changes.undo("task", force=True, redo=redo)
    assert desk.marks.survey.labels(desk.marks.place("wiki/rumour")).outside
