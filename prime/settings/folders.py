"""Checks `[folders]` and the toolchains, and that each grant of files names a folder that exists."""

import os
from collections.abc import Iterable

from bridges.files.guard import refusals
from bridges.files.scope import ROOTS
from bridges.host.paths import Home
from bridges.shell import toolchains
from prime.settings.schema import Settings
from zoolib.errors import suggestion


def refused_folders(home: Home, settings: Settings) -> dict[str, str]:
    backups = [home.root / os.path.expanduser(settings.backup.folder)]
    return refusals(settings.folders, home, settings.paths.under(home), backups)


def refused_toolchains(home: Home, settings: Settings) -> dict[str, str]:
    """Refuse what could not be added as a folder. So none meets a folder in which a soul could change its programs."""
    found = {}
    for path in settings.shell.toolchains:
        as_folder = settings.model_copy(update={"folders": settings.folders | {"": path}})
        if why := toolchains.refusal(path) or refused_folders(home, as_folder).get(""):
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
