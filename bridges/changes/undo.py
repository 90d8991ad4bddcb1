"""Takes a task's changes back: all of them, or none if one would overwrite a later edit. It blocks.

An undo is recorded like any other call of the task. So what it replaces is kept, and one that was cut goes on from
where it stood.
"""

import os
import posixpath
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import groupby, pairwise, takewhile
from pathlib import Path

from bridges.changes import disk, git
from bridges.changes.api import Obstacle, Undone
from bridges.changes.entry import (
    Author,
    Change,
    Entry,
    above,
    is_folder,
    is_within,
    join,
    net,
    outermost,
    parent,
    same,
    same_bytes,
)
from bridges.changes.ledger import Ledger, require_present
from bridges.changes.marks.service import Marks
from bridges.changes.marks.writer import Writer
from bridges.changes.store import Record, Store, note_gap
from bridges.changes.tree import Tree
from bus.signal import OPERATOR
from zoolib.errors import UsageError, ZooError
from zoolib.folder import Missing
from zoolib.text import visible

MAX_INDEX_BYTES = 64 << 20
SYNCED_SINGLY = 200  # Files. For more, the whole disk is synced once.
_Entries = Mapping[str, Entry | None]


def by_folder(records: Sequence[Record]) -> Iterator[tuple[Record, list[Record]]]:
    """Group records by their top folder, and give the latest of each group with it."""
    for _, group in groupby(sorted(records, key=lambda record: record.root), lambda record: record.root):
        yield (found := list(group))[-1], found


def standing(store: Store, records: Sequence[Record]) -> dict[str, list[Change]]:
    """Give the net changes that some records of one top folder have made."""
    return net(change for change in store.changes(records) if change.mark != "refused")


def keys_of(store: Store, marks: Marks, task: str) -> set[str]:
    """Give the places that undoing a task could change, as labels know them."""
    groups = [(marks.top(last.root), group) for last, group in by_folder(store.records(task))]
    return set(outermost(top.at(change.path).key for top, group in groups for change in store.changes(group)))


def undo(
    ledger: Ledger,
    task: str,
    *,
    keep: Collection[str] = (),
    force: bool = False,
    redo: bool = False,
    writer: Writer | None = None,
) -> Undone:
    """Take a task's changes back, or with `redo` its latest undoing. The paths of `keep` are left as they are."""
    author, store = Author(task, OPERATOR), ledger.store
    with ExitStack() as stack:
        for last, _ in (folders := list(by_folder(store.records(task)))):
            stack.enter_context((tree := ledger.tree(last.root)).lock)
            ledger.close_cut(tree)
            if force:
                ledger.give_up(tree, lambda record: record.author.task == task)
        records, locked = store.records(task), {last.root for last, _ in folders}
        if away := next((record.folder for record in records if record.places and not record.root.exists()), None):
            raise Missing(f"the folder {away} went away during a command; attach its disk, or go on with --force")
        if not force:
            require_present(last for last, _ in by_folder(records))
        if any(record.places or record.root not in locked for record in records):
            raise ZooError(f"a command of this task is still running; end it with `zoo cancel {task[:8]}`")
        keep = [visible(_in_tree(posixpath.normpath(path), records)) for path in keep]
        if redo:
            records = list(takewhile(lambda record: record.kind == "undo", reversed(records)))[::-1]
        plans = []
        for last, group in by_folder(records):
            plans.append(plan := _Plan(ledger.tree(last.root), last.folder, store, group[0].began))
            plan.steps = standing(store, group)
        for path in keep:
            if not any(is_within(plan.shown(each), [path]) for plan in plans for each in plan.steps):
                raise UsageError(f"the task has changed nothing at {path[:200]!r}; see `zoo changes {task[:8]}`")
        for plan in plans:
            plan.steps = {p: steps for p, steps in plan.steps.items() if not is_within(plan.shown(p), keep)}
            plan.tree.verify(plan.steps)
            ledger.settle(plan.tree, outermost(plan.steps), author, "undo")
            plan.decide()
        obstacles = [each for plan in plans for each in plan.named(plan.obstacles)]
        if obstacles and not force:
            return {"task": task, "undone": 0, "conflicts": obstacles, "left": []}
        for plan in filter(lambda plan: plan.targets, plans):
            places = outermost(plan.targets)
            work = ledger.begin(
                author, "undo", plan.folder, plan.tree, places, lambda _: None, anyhow=True, writer=writer
            )
            with ledger.recording(work):
                try:
                    plan.carry_out()
                finally:
                    note_gap(store.path)
        left = [each for plan in plans for each in plan.named(plan.left)]
        return {"task": task, "undone": sum(len(plan.targets) for plan in plans), "conflicts": [], "left": left}


def _in_tree(path: str, records: Sequence[Record]) -> str:
    """Spell a path of the disk as souls do, from its top folder's name."""
    if path.startswith("/"):
        found = Path(os.path.realpath(posixpath.dirname(path)), posixpath.basename(path))
        for folder, root in {(record.folder, record.root.resolve()) for record in records}:
            if found.is_relative_to(root):
                return join(folder, "/".join(found.relative_to(root).parts))
    return path


@dataclass
class _Plan:
    """What undoing means for one top folder."""

    tree: Tree
    folder: str
    store: Store
    began: float
    steps: dict[str, list[Change]] = field(default_factory=dict)
    targets: dict[str, Entry | None] = field(default_factory=dict)  # What each path becomes, if need be by force.
    obstacles: dict[str, str] = field(default_factory=dict)
    left: dict[str, str] = field(default_factory=dict)  # What stays, with the reason.
    found: dict[str, Entry | None] = field(default_factory=dict)  # What stood at each target when this was decided.

    def shown(self, path: str) -> str:
        """Spell a path as the operator reads it, and so gives it back to be kept."""
        return visible(join(self.folder, path))

    def named(self, reasons: dict[str, str]) -> list[Obstacle]:
        return [{"path": self.shown(path), "why": why} for path, why in sorted(reasons.items())]

    def decide(self) -> None:
        for path, steps in self.steps.items():
            target, now = steps[0].before, self.tree.get(path)
            if same(now, target):
                continue
            if target and target.content is None and not (now and same_bytes(now, target)):
                self.obstacles[path] = self.left[path] = "no copy of it could be kept"
                continue
            self.targets[path] = target
            if why := self._objection(path, steps, now):
                self.obstacles[path] = why
        self._spare_objects()
        for path in sorted(self.targets, reverse=True):
            self._empty_folder(path)
        for path in [path for path, target in self.targets.items() if target]:
            self._restore_folders_above(path)
        self.found = {path: self.tree.get(path) for path in self.targets}

    def carry_out(self) -> None:
        now = self.found
        going = [p for p, t in self.targets.items() if (e := now[p]) and (not t or t.is_folder != e.is_folder)]
        coming = [path for path, target in self.targets.items() if target]
        self._change(sorted(going, key=parent, reverse=True), now, dict.fromkeys(going))
        self._change(sorted(coming, key=parent), now | dict.fromkeys(going), self.targets)
        if len(self.targets) > SYNCED_SINGLY:
            disk.sync_all(self.tree.root)

    def _objection(self, path: str, steps: Sequence[Change], now: Entry | None) -> str:
        if not same(now, steps[-1].after) and not self._is_refreshed_index(path, steps[-1].after, now):
            return "it has been changed since" if now else "it has been removed since"
        if any(step.mark == "unsure" for step in steps):
            return "another task, or you after a crash, may have changed it"
        if not all(self._is_refreshed_index(path, one.after, other.before) for one, other in pairwise(steps)):
            return "it was changed between two of the task's changes"
        target = steps[0].before
        if now and now.content is None and not (target and same_bytes(now, target)):
            return "no copy of it can be kept, so it would be gone for good"
        return ""

    def _is_refreshed_index(self, path: str, then: Entry | None, now: Entry | None) -> bool:
        """Whether git has only noted new times in its index, as a mere `git status` does."""
        if not f"/{path}".endswith("/.git/index") or not all(e and e.size < MAX_INDEX_BYTES for e in (then, now)):
            return False
        staged = git.staged(self.store.read(then))
        return staged is not None and staged == git.staged(self.store.read(now))

    def _spare_objects(self) -> None:
        """Leave the task's objects in a repository whose later branches, tags or index may need them."""
        objects: dict[str, list[str]] = {}
        for path, target in self.targets.items():
            repository, found, _ = f"/{path}".partition("/.git/objects/")
            if found and target is None:
                objects.setdefault(join(repository[1:], ".git"), []).append(path)
        for repository, paths in objects.items():
            places = [join(repository, name) for name in ("refs", "packed-refs", "HEAD", "index", "worktrees")]
            self.tree.look(places)
            for path in (each for place in places for each in (place, *self.tree.beneath(place))):
                entry, steps = self.tree.get(path), self.steps.get(path)
                is_reverted = path in self.targets or (steps and same(entry, steps[0].before))
                if entry and entry.modified > self.began * 1e9 and not is_reverted:
                    self.left[join(repository, "objects")] = "later work in this repository may need them"
                    for spared in paths:
                        del self.targets[spared]
                        self.obstacles.pop(spared, None)
                    break

    def _empty_folder(self, path: str) -> None:
        """See to the later entries of a folder that must go."""
        target, tree = self.targets[path], self.tree
        if not is_folder(target) and is_folder(tree.get(path)):
            names = (join(path, name) for name in tree.folders.get(path, ()))
            later = [inner for inner in names if self.targets.get(inner, True) is not None]
            if target is None and (later or path in tree.unkept):
                self.left[path] = "it holds files that are not the task's"
                self.obstacles.pop(path, None)
                del self.targets[path]
            elif later:
                self.obstacles[path] = "it is a folder now, with later files in it"
                self.targets |= dict.fromkeys(tree.beneath(path))

    def _restore_folders_above(self, path: str) -> None:
        for folder in filter(None, above(path)):
            if is_folder(self.targets.get(folder, self.tree.get(folder))):
                break
            self.obstacles[folder] = "it is no longer a folder"
            self.targets[folder] = Entry(stat.S_IFDIR | 0o755)

    def _change(self, paths: Sequence[str], now: _Entries, targets: _Entries) -> None:
        """Give each path its target, in this order."""
        for folder, group in groupby(paths, parent):
            path = (within := list(group))[0]
            try:
                with disk.folder_at(self.tree.root, folder, disk.WRITE) as descriptor:
                    for path in within:
                        self._put(descriptor, path.rpartition("/")[2], now[path], targets[path])
            except (OSError, ZooError) as error:
                why = error.strerror if isinstance(error, OSError) else error
                text = f"the undo stopped at {self.shown(path)}: {why}. Nothing is lost; run it again"
                raise ZooError(text) from None

    def _put(self, folder: int, name: str, now: Entry | None, target: Entry | None) -> None:
        if ((seen := disk.look(folder, name)) and seen[:4]) != (now and now[:4]):
            raise ZooError("it was changed just now")
        if target is None:
            assert now
            disk.remove(folder, name, now)
        elif now and same_bytes(now, target):
            disk.set_mode(folder, name, target.mode)
        else:
            disk.make(folder, name, target, self.store.blocks(target.content or ""), len(self.targets) <= SYNCED_SINGLY)
