"""Puts together the `Program` of every command and recipe: what it sees, its variables and its limits."""

import asyncio
import json
import stat
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files as package_files
from pathlib import Path

from bridges.changes import protected
from bridges.declare import Call
from bridges.files.scope import mode_of
from bridges.host.api import Config
from bridges.host.sandboxes import HERMES_SKILLS, PATH, WORK, Mount, Program, Proxies
from bridges.shell.homes import HOME
from bridges.shell.settings import ShellSettings
from bridges.shell.toolchains import programs_in
from zoolib.errors import Denied, ZooError
from zoolib.folder import Folder, Missing, split

OWN = "/zoo"  # The few files that the Zoo adds.
_UNATTENDED = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
}
_FILES = {
    f"{OWN}/bin/python": '#!/bin/sh\nexec python3 "$@"\n',  # Last on the PATH, for hosts that have only python3.
    f"{OWN}/python/hermes_tools.py": package_files("bridges.shell").joinpath("hermes_tools.py").read_text(),
    # A new repository checks out no protected file. One that Prime took out would show as deleted, and be committed so.
    f"{OWN}/git/config": "[core]\n\tsparseCheckout = true\n",
    f"{OWN}/git/info/sparse-checkout": "\n!".join(["/*", *sorted(protected.FOLDERS), *protected.FILES]) + "\n",
}


@dataclass(frozen=True)
class View:
    """What of the host a command sees. Two are equal while they show the very same folders."""

    folders: Sequence[Mount]  # The granted ones, outer first.
    extras: Sequence[Mount]  # Skills and toolchains, all read-only.
    path: Sequence[str]  # What the toolchains add to the PATH.
    inodes: Sequence[int | None]


@dataclass(eq=False)
class Workbench:
    settings: Config[ShellSettings]
    folders: Mapping[str, Folder]
    skills: Callable[[str], Sequence[Mount]]  # It blocks. A target that starts with `~` lies in HERMES_SKILLS.
    toolchains: Callable[[], Sequence[Path]]
    proxies: Proxies | None = None  # Without it every command is offline.
    variables: Callable[[str], Mapping[str, str]] = lambda soul: {}  # Those that the operator has set for a soul.

    async def view(self, call: Call, *, read_only: bool = False) -> View:
        """Find what the caller's commands see now. A single file or a missing folder gets no mount."""
        files: Mapping[str, str] = call.scope_of("files") or {}
        granted = []
        for name in sorted(files, key=split):
            root, _, beneath = name.partition("/")
            writable = mode_of(files, name) == "rw" and not read_only
            if root in self.folders:
                granted.append(Mount(self.folders[root].root, f"{WORK}/{name}", writable, beneath))
        return await asyncio.to_thread(lambda: self._look(granted, self.skills(call.run.soul)))

    @asynccontextmanager
    async def program(self, call: Call, view: View, home: Mount | None = None) -> AsyncIterator[Program]:
        """Give the program for a sandbox that lasts as long as the block. The caller adds the command.

        Only a command that nobody approved takes its `home` for HOME, where programs look for settings unasked.
        """
        settings, soul = self.settings(), call.run.soul
        name, email = (text.replace("{soul}", soul) for text in (settings.git_name, settings.git_email))
        is_at_home = home is not None and not call.approved
        path = [*([f"{HOME}/.local/bin"] if is_at_home else []), *view.path, *PATH, f"{OWN}/bin"]
        environment = _UNATTENDED | {"PATH": ":".join(path), "HOME": HOME if is_at_home else "/tmp", "USER": "soul"}
        for role in ("AUTHOR", "COMMITTER"):  # Unlike a file, these also hold where a repository names the operator.
            environment |= {f"GIT_{role}_NAME": name, f"GIT_{role}_EMAIL": email}
        environment |= {"HERMES_HOME": f"{environment['HOME']}/.hermes", **self.variables(soul)}
        in_homes = [mount for mount in view.extras if mount.target.startswith("~")]
        mounts = [*(mount for mount in view.extras if mount not in in_homes), *view.folders]
        mounts += [] if is_at_home else [_beneath("/tmp", mount) for mount in in_homes]
        if home:
            has_room = bool(in_homes) and await asyncio.to_thread(_has_room, home)
            mounts += [home, *(_beneath(HOME, mount) for mount in in_homes if has_room)]
        program = Program(
            (),
            mounts,
            environment | {"GIT_CONFIG_SYSTEM": f"{OWN}/gitconfig"},
            memory_mb=settings.memory_mb,
            memory_setting="shell.memory_mb",
            tasks=settings.processes,
            scratch_mb=settings.tmp_mb,
            files=_FILES | {f"{OWN}/gitconfig": _git_settings(name, email)},
        )
        yield await self.proxies.for_run(program, call.run) if self.proxies else program

    def _look(self, granted: Sequence[Mount], skills: Sequence[Mount]) -> View:
        toolchains, inodes = self.toolchains(), list(map(_inode, granted))
        return View(
            [mount for mount, inode in zip(granted, inodes, strict=True) if inode],
            [*filter(_inode, skills), *(Mount(folder, str(folder)) for folder in toolchains)],
            [str(found) for folder in toolchains for found in programs_in(folder)],
            list(filter(None, inodes)),
        )


def _beneath(home: str, mount: Mount) -> Mount:
    return mount._replace(target=home + mount.target[1:])


def _has_room(home: Mount) -> bool:
    """Make the mount point for skills in a soul's home, unless the soul has put a file or a link in its way."""
    with suppress(ZooError), Folder(home.source).directory(HERMES_SKILLS, create=True):
        return True
    return False


def _git_settings(name: str, email: str) -> str:
    """Write git's settings.

    It trusts every repository, since in a sandbox any other owner shows as `nobody`. It prunes no worktree unasked,
    since the operator's seem to be gone from there.
    """
    name, email = (json.dumps(text, ensure_ascii=False) for text in (name, email))
    fixed = f"[safe]\ndirectory = *\n[init]\ntemplateDir = {OWN}/git\n[gc]\nworktreePruneExpire = never\n"
    return f"[user]\nname = {name}\nemail = {email}\n{fixed}"


def _inode(mount: Mount) -> int | None:
    """Give the inode of the folder to mount, or None if there is no such folder."""
    try:
        found = Folder(mount.source).stat(mount.beneath) if mount.beneath else mount.source.stat()
    except (Missing, Denied, OSError):
        return None
    return found.st_ino if stat.S_ISDIR(found.st_mode) else None
