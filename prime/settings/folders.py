"""Checks `[paths]`, `[folders]` and the toolchains, and that each grant of files names a folder that exists."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from bridges.files.guard import refusals
from bridges.files.scope import ROOTS
from bridges.host.paths import Home, Roots
from bridges.shell import toolchains
from prime.settings.schema import Settings
from zoolib.errors import suggestion


def exposed_root(roots: Roots) -> str:
    """Say which root of keys, secrets or logs lies in a folder that souls read, if one does."""
    read_by_souls = [roots.shared_rw / "wiki", roots.shared_rw / "store", roots.shared_ro, roots.fleet_skills]
    for name in ("kapnet", "private", "logs"):
        real = Path(os.path.realpath(getattr(roots, name)))
        for folder in (*read_by_souls, roots.skills / "souls"):
            if real.is_relative_to(os.path.realpath(folder)):
                return f"paths.{name}: it lies in {folder}, which souls read; move it out of there"
    return ""


def refused_folders(home: Home, settings: Settings) -> dict[str, str]:
    return _refused(home, settings, settings.folders, dict(_code_of_servers(settings)))


def refused_toolchains(home: Home, settings: Settings) -> dict[str, str]:
    """Refuse what could not be added as a folder. So none meets a folder in which a soul could change its programs."""
    found = {}
    for path in settings.shell.toolchains:
        if why := toolchains.refusal(path) or _refused(home, settings, settings.folders | {"": path}, {}).get(""):
            found[path] = why
    return found


def unknown_folder(settings: Settings, granted: Iterable[str]) -> str:
    """Say which of the granted paths lies in no folder, if one does."""
    known = [*ROOTS, *settings.folders]
    for root in (path.partition("/")[0] for path in granted):
        if root not in known:
            return (
                f"there is no folder {root[:64]!r}. {suggestion(root[:64], known)} `zoo folders add` names a new one."
            )
    return ""


def _refused(home: Home, settings: Settings, folders: Mapping[str, str], also: dict[Path, str]) -> dict[str, str]:
    backups = {home.root / os.path.expanduser(settings.backup.folder): "the Zoo's own"}
    return refusals(folders, home, settings.paths.under(home), backups | also)


def _code_of_servers(settings: Settings) -> Iterator[tuple[Path, str]]:
    """Yield the places from which an MCP program may load code. Whoever changed that would get its secrets.

    They are all that it only reads, and each place that it writes if its command names a file there.
    """
    for name, server in settings.mcp.servers.items():
        files = [Path(word) for word in server.command if os.path.isfile(word)]
        written = [path for path in server.write if any(file.is_relative_to(path) for file in files)]
        for path in (*server.read, *written):
            yield Path(path), f"where the MCP server {name} may have its code"
