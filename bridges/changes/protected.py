"""Says which paths hold code that the operator's own programs run unasked, such as git's hooks."""

import fnmatch
import os
import posixpath
import re
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path

from bridges.changes import disk, git
from bridges.changes.entry import above, is_within, join, parent
from bridges.host.sandboxes import WORK

MAX_BYTES = 1 << 20  # Of a protected file that is read.
FOLDERS = frozenset({".vscode", ".idea", ".zed", ".devcontainer", ".husky"})
FILES = (
    *(".envrc", ".dir-locals.el", ".dir-locals-2.el", ".exrc", ".nvimrc", ".nvim.lua", "*.code-workspace", ".mcp.json"),
    ".pre-commit-config.yaml",
    *map("".join, product(("", "."), ("lefthook.", "lefthook-local."), ("yml", "yaml", "toml", "json"))),
)
_FILES = re.compile("|".join(map(fnmatch.translate, FILES)))
_PAIRS = re.compile(r"\.hg(/hgrc)?|\.jj(/repo(/config\.toml)?)?")
_IN_GIT = re.compile(
    r"config|config\.worktree|commondir|info/attributes|rebase-merge/git-rebase-todo|hooks(/.*(?<!\.sample))?",
    re.DOTALL,
)
_NAME = r"(?!\.\.?(?:/|$)|refs/|logs/)[^/\n]+"
_GIT_FILE = re.compile(rf"gitdir: (?:{WORK}/|(?:\.\./)*)(?:{_NAME}/)*\.git/(?:modules|worktrees)(?:/{_NAME})+")
_TODO = re.compile(rb"[ \t]*(#.*|noop|break|(p|pick|r|reword|e|edit|s|squash|f|fixup|d|drop) .*)?")


class Rules:
    """The protected paths of one top folder, as its disk is now. Letter case is ignored, as some disks do."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.git_folder = cache(self._git_folder)
        self._named = cache(self._named_by)

    def owner(self, path: str, *, is_link: bool = False) -> str | None:
        """Give the project that a protected path belongs to, or None if the path is free."""
        steps = path.casefold().split("/")
        for depth, step in enumerate(steps):
            if step in FOLDERS or (step[:3] in (".hg", ".jj") and _PAIRS.fullmatch("/".join(steps[depth:]))):
                return "/".join(path.split("/")[:depth])
        if _FILES.fullmatch(steps[-1]) or steps[-1] == ".git":
            return parent(path)
        for folder in above(path):
            if self.git_folder(folder) and (is_link or _IN_GIT.fullmatch(_inside(folder, path))):
                return parent(folder) if is_dot_git(folder) else folder
            named = self._named(folder)
            if named and (is_within(path, named) or (is_link and any(is_within(n, [path]) for n in named))):
                return folder
        return None

    def anchor(self, path: str) -> str | None:
        """Give the path that a protected one cannot be deleted without: its repository's HEAD, else its project."""
        for folder in above(path):
            if self.git_folder(folder) and _IN_GIT.fullmatch(inner := _inside(folder, path)):
                return None if inner.startswith("rebase-merge/") else join(folder, "HEAD")
        return None if is_dot_git(path) else self.owner(path)

    def tamed(self, path: str, old: bytes, new: bytes) -> bytes | None:
        """Give what a protected file may hold in place of `new`, or None if it must be as it was."""
        folder, name = parent(path), path.rpartition("/")[2].casefold()
        if name == ".git":
            return new if _GIT_FILE.fullmatch(os.fsdecode(new).removesuffix("\n")) else None
        if name == "git-rebase-todo":
            return new if all(map(_TODO.fullmatch, new.split(b"\n"))) else None
        if not self.git_folder(folder):
            return None
        if name == "commondir":
            is_worktree = posixpath.basename(parent(folder)) == "worktrees" and self.git_folder(parent(parent(folder)))
            return new if is_worktree and new == b"../..\n" else None
        if name in ("config", "config.worktree"):
            ups = folder.count("/") + 1 if "/.git/modules/" in f"/{folder}" else 0  # A submodule names its own folder.
            return git.tamed_config(old, new, rf"(\.\./){{1,{ups}}}{_NAME}(/{_NAME})*" if ups else "")
        return None

    def _git_folder(self, folder: str) -> bool:
        """Whether git could take a folder for a repository. Those of branches may be named anyhow."""
        if is_dot_git(folder or self._root.name):
            return True
        if not (head := disk.entry_at(self._root, join(folder, "HEAD"))) or head.is_folder:
            return False
        tops = [top for top in above(folder) if is_dot_git(top) or self.git_folder(top)]
        return not (tops and re.match(r"(logs|refs)(/|$)", _inside(tops[0], folder)) and not self._is_whole(folder))

    def _is_whole(self, folder: str) -> bool:
        return any(disk.entry_at(self._root, join(folder, name)) for name in ("objects", "commondir"))

    def _named_by(self, project: str) -> set[str]:
        """Give the paths that a project's repository takes hooks or settings from, by a setting or through a link."""
        with suppress(OSError), disk.folder_at(self._root, join(project, ".git")):  # It stays open to us meanwhile.
            return self._follow(project)
        return set()

    def _follow(self, project: str) -> set[str]:
        dot_git = os.path.join(top := os.path.realpath(self._root), project, ".git")
        hooks, configs, found = [f"{dot_git}/hooks"], [f"{dot_git}/config", f"{dot_git}/config.worktree"], set[str]()
        for config in configs:
            inner = os.path.relpath(os.path.realpath(config), top)
            text = b"" if inner.startswith("../") else disk.read(self._root, inner, MAX_BYTES)
            for is_hooks, path in git.named_code(text):
                if len(hooks) + len(configs) < 20:
                    start = os.path.dirname(dot_git if is_hooks else config)
                    (hooks if is_hooks else configs).append(os.path.join(start, os.path.expanduser(path)))
        for folder in list(hooks):
            with suppress(OSError, ValueError), os.scandir(folder) as entries:
                hooks += [entry.path for entry in entries if entry.is_symlink()]
        for path in hooks + configs:
            with suppress(ValueError):
                found |= {os.path.relpath(form, top) for form in (path, os.path.realpath(path))}
        return {path for path in found if path.split("/")[0] not in (".", "..") and not _is_usual(project, path)}


def _is_usual(project: str, path: str) -> bool:
    return path == project or path in (join(project, f".git/{name}") for name in ("hooks", "config", "config.worktree"))


def is_dot_git(path: str) -> bool:
    return path.rpartition("/")[2].casefold() == ".git"


def _inside(folder: str, path: str) -> str:
    return path[len(folder) :].lstrip("/").casefold()
