"""Keeps the protected paths as they were: by read-only mounts where one can, and else by putting them back."""

import os
import stat
from collections.abc import Callable, Collection
from contextlib import suppress

from bridges.changes import disk
from bridges.changes.entry import Change, Entry, above, is_folder, is_within, join, parent
from bridges.changes.protected import FOLDERS, MAX_BYTES, Rules, is_dot_git
from bridges.changes.store import Store
from bridges.changes.tree import MAX_DEPTH, MOST_ENTRIES, Tree
from zoolib.errors import ZooError
from zoolib.folder import MAX_PATH_DEPTH
from zoolib.text import one_line

MOST_MOUNTS = 64
LIFTED = "too-deep-"  # Starts the new name of a folder that lay deeper than the index goes.
_MOUNT_DEPTH = MAX_PATH_DEPTH - 3  # In a sandbox, /tmp/work and the top folder's name come first.
_OF_A_REPOSITORY = ("config", "config.worktree", "commondir", "hooks", "info")


def read_only_folders(tree: Tree, places: Collection[str]) -> list[str]:
    """List the protected folders of the operator's projects. A mount cannot be removed, so a clone gets none.

    First come those that hold what lies too deep for the index, since nothing there could be put back.
    """
    deep = (path for path in tree.unkept if _is_too_deep(tree, path) and is_within(path, places))
    found = sorted({"/".join(path.split("/")[:_MOUNT_DEPTH]) for path in deep})
    if len(found) > MOST_MOUNTS:
        raise ZooError(
            f"{len(found):,} folders in {tree.root.name} go more than {MAX_DEPTH} levels deep, too many to protect;"
            f" the operator can move them up, or grant a folder without them. One is {one_line(found[0])}"
        )
    for project in sorted({*places, *(folder for folder, names in tree.folders.items() if ".git" in names)}):
        if is_within(project, places):
            hooks = join(project, ".git/hooks")
            has_own = any(not name.endswith(".sample") for name in tree.folders.get(hooks, ()))
            found += [hooks] if is_folder(tree.get(hooks)) and (has_own or project in places) else []
            found += [path for name in sorted(FOLDERS) if tree.folders.get(path := join(project, name))]
    return [path for path in found if path.count("/") < _MOUNT_DEPTH][:MOST_MOUNTS]


class Guard:
    """One pass over what has changed in a tree."""

    def __init__(self, tree: Tree, store: Store, is_suspect: Callable[[str], bool], room: int) -> None:
        """`room` is for the bytes that it refuses, which the operator may want to read."""
        self._tree, self._store, self._is_suspect, self._room = tree, store, is_suspect, room
        self._rules = Rules(tree.root)
        self._failure: OSError | None = None

    def put_back(self, *, deleted: bool) -> list[Change]:
        """Undo each suspect change to a protected path, and give those changes.

        What is `deleted` is best left to the end of a command, which may be removing the whole project.
        """
        refused = self._lift_deep_folders()
        for _ in range(4):  # Settings that are back may name more paths.
            self._rules, suspects = Rules(self._tree.root), sorted(filter(self._is_suspect, self._tree.was))
            found = [change for path in suspects if self._awakens(path) and (change := self._take_out(path))]
            found = found or [change for path in suspects if (change := self._review(path, deleted))]
            if not found:
                break
            refused += found
            self._tree.look(change.path for change in found)
        if self._failure:
            raise ZooError(f"a protected file could not be put back, so it was removed: {self._failure.strerror}")
        return refused

    def _lift_deep_folders(self) -> list[Change]:
        """Move each new folder that lies too deep up into the index, where its files are guarded and can be undone."""
        tree, refused, paths = self._tree, list[Change](), list(self._tree.was)
        for _ in range(MOST_ENTRIES // MAX_DEPTH):  # What comes up may be too deep in its turn.
            deep, paths = [path for path in paths if _is_too_deep(tree, path) and self._is_suspect(path)], []
            for path in deep:
                old, new = tree.was.get(path), tree.get(path)
                if new and not (old and old.is_folder and old.inode == new.inode) and (target := self._lift(path)):
                    refused.append(Change(path, None, new, "refused"))
                    tree.look([path, target])
                    paths += tree.beneath(target)
            if not paths:
                break
        return refused

    def _lift(self, path: str) -> str | None:
        """Move a folder as far up as its maker may write, and give its new path."""
        name = LIFTED + os.urandom(4).hex()
        for folder in sorted(above(parent(path)), key=len):
            if self._is_suspect(target := join(folder, name)):
                with suppress(OSError):  # That folder is on another disk, or a running command has moved on.
                    disk.move_folder(self._tree.root, path, target)
                    return target
        return None

    def _awakens(self, path: str) -> bool:
        """Whether a new path makes a repository of a folder in which earlier files would then run as code."""
        tree, (folder, _, name) = self._tree, path.rpartition("/")
        old, new, head = tree.was.get(path), tree.get(path), join(folder, "HEAD")
        if name.casefold() not in ("head", "objects", "commondir") or not new or (old and old.mode == new.mode):
            return False
        had_head = (former := tree.was.get(head, tree.get(head))) and not former.is_folder
        if is_dot_git(folder) or (had_head and not _is_of_branches(folder)) or not self._rules.git_folder(folder):
            return False
        tree.look(places := [join(folder, name) for name in _OF_A_REPOSITORY])
        for inner in (each for place in places for each in (place, *tree.beneath(place))):
            entry, is_new = tree.get(inner), self._is_suspect(inner) and tree.was.get(inner, True) is None
            if entry and not (entry.is_folder or is_new or self._rules.owner(inner, is_link=entry.is_link) is None):
                data = disk.read(tree.root, inner, MAX_BYTES + 1)
                if not entry.is_file or len(data) > MAX_BYTES or self._rules.tamed(inner, b"", data) != data:
                    return True
        return False

    def _take_out(self, path: str) -> Change | None:
        new = self._tree.get(path)
        if new and new.is_folder:  # Its HEAD makes it a repository as well.
            new = self._tree.get(path := join(parent(path), "HEAD"))
        return self._restore(path, None, new, disk.read(self._tree.root, path, MAX_BYTES + 1), None)

    def _review(self, path: str, deleted: bool) -> Change | None:
        tree, rules = self._tree, self._rules
        old, new = tree.was.get(path), tree.get(path)
        old = None if is_folder(old) else old
        if new is None:
            anchor = rules.anchor(path) if old and deleted else None
            if anchor is None or (anchor and not disk.entry_at(tree.root, anchor)):
                return None
            return self._restore(path, old, None, b"", None)
        if new.is_folder or (owner := rules.owner(path, is_link=new.is_link)) is None:
            return None
        data = disk.read(tree.root, path, MAX_BYTES + 1)
        if (old and self._is_same(old, new, data)) or self._came_along(path, owner, new, data):
            return None
        tamed = None
        if new.is_file and len(data) <= MAX_BYTES and (not old or (old.is_file and old.content is not None)):
            tamed = rules.tamed(path, self._store.read(old), data)
        return None if tamed == data else self._restore(path, old, new, data, tamed)

    def _is_same(self, old: Entry, new: Entry, data: bytes) -> bool:
        if old.mode != new.mode or old.size != new.size:
            return False
        if old.content is None or len(data) > MAX_BYTES:
            return old[:4] == new[:4]
        return self._store.read(old) == data

    def _came_along(self, path: str, owner: str, new: Entry, data: bytes) -> bool:
        """Whether a protected file has only moved, unchanged, with its whole project."""
        if not (project := self._tree.get(owner)) or self._tree.was.get(owner, project) == project:
            return False
        for former, entry in self._tree.was.items():
            if entry and entry.is_folder and entry.inode == project.inode and former != owner:
                old = self._tree.was.get(former + path.removeprefix(owner))
                was_bare = self._tree.was.get(join(former, "HEAD")) is not None
                is_protected = was_bare or not self._rules.git_folder(owner)
                return bool(is_protected and old and old.inode == new.inode and self._is_same(old, new, data))
        return False

    def _restore(
        self, path: str, old: Entry | None, new: Entry | None, data: bytes, tamed: bytes | None
    ) -> Change | None:
        root, name = self._tree.root, path.rpartition("/")[2]
        try:
            for missing in reversed([folder for folder in above(path) if folder and not disk.entry_at(root, folder)]):
                with disk.folder_at(root, parent(missing), disk.WRITE) as folder:
                    made = self._tree.was.get(missing) or Entry(stat.S_IFDIR | 0o755)
                    disk.make(folder, missing.rpartition("/")[2], made, ())
            with disk.folder_at(root, parent(path), disk.WRITE) as folder:
                if tamed and new and tamed != self._store.read(old):
                    disk.make(folder, name, Entry(new.mode), [tamed])
                elif old and old.content is not None:
                    disk.make(folder, name, old, self._store.blocks(old.content))
                elif new:
                    disk.remove(folder, name, new)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, FileExistsError):
            return None  # A running command has moved on, and the next pass sees where to.
        except OSError as error:  # As on a full disk. The record stays open, so a later pass brings the old one back.
            self._failure = error
            with suppress(OSError), disk.folder_at(root, parent(path), disk.WRITE) as folder:
                os.unlink(name, dir_fd=folder)
            return None
        self._room -= len(data)
        kept = self._store.put([data] if data else []) if len(data) <= MAX_BYTES and self._room >= 0 else None
        return Change(path, old, new and new._replace(content=kept, size=len(data)), "refused")


def _is_too_deep(tree: Tree, path: str) -> bool:
    return path.count("/") >= MAX_DEPTH and is_folder(tree.get(path))


def _is_of_branches(folder: str) -> bool:
    return not {"refs", "logs"}.isdisjoint(folder.casefold().split("/"))
