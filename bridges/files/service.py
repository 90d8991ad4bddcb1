"""Keeps the top folders in step with `[folders]`, and reports one that is away."""

import asyncio
import os
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from bridges.authority.grants import SETTINGS, Grants
from bridges.files.guard import real
from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bridges.host.paths import Roots
from bridges.host.service import Service
from zoolib.clock import until_tick
from zoolib.errors import Denied
from zoolib.folder import Folder, Missing

LOOK_SECONDS = 2
_ALERT = "folder:"


class TopFolders(Mapping[str, Folder]):
    """The Zoo's own folders and the operator's, by the names that grants use. A name that is gone raises `Missing`."""

    def __init__(self, roots: Roots) -> None:
        shared = {name: Folder(roots.shared_rw / name) for name in ("wiki", "store")}
        self._own = shared | {"reference": Folder(roots.shared_ro)}
        self.added: dict[str, Path] = {}  # Each with no link in its path, as it was when it was checked.

    def __getitem__(self, name: str) -> Folder:
        if name in self._own:
            return self._own[name]
        if (path := self.added.get(name)) is None:
            raise Missing(f"there is no folder {name[:64]!r} any more; see `zoo folders list`")
        if real(path) != path:
            raise Denied(f"the folder {name} has become a link, so it is closed until `zoo reload` has checked it")
        return Folder(path)

    def __contains__(self, name: object) -> bool:
        return name in self._own or name in self.added

    def __iter__(self) -> Iterator[str]:
        return iter([*self._own, *self.added])

    def __len__(self) -> int:
        return len(self._own) + len(self.added)


def absence(name: str, path: Path) -> str:
    """Say what is wrong with one of the operator's folders, if it cannot be opened."""
    if os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK):
        return ""
    return f"the folder {name} ({path}) is missing or closed; attach its disk, or run `zoo folders remove {name}`"


def end_loans_outside(grants: Grants, folders: Container[str]) -> None:
    """End each loan of a folder that was taken out, or it would come to life with the next of that name."""
    for loan in grants.all():
        is_loan = loan.cap == "files" and loan.giver != SETTINGS and not loan.ended
        if is_loan and any(path.partition("/")[0] not in folders for path in loan.scope):
            grants.end(loan)


@dataclass(eq=False)
class FolderService(Service):
    settings: Config[Mapping[str, str]]
    refusals: Config[Mapping[str, str]]  # Asked again, since the last good settings are applied unchecked.
    folders: TopFolders
    grants: Grants
    alerts: Alerts

    def configure(self) -> None:
        self._refused = self.refusals()
        self.folders.added = {name: real(path) for name, path in self.settings().items() if name not in self._refused}

    def commit(self) -> None:
        end_loans_outside(self.grants, self.folders)

    async def serve(self) -> None:
        reported = None
        while True:
            added = self.folders.added
            faults = await asyncio.to_thread(self._faults, added) if added else {}
            if (faults := faults | dict(self._refused)) != reported:
                self.alerts.replace(_ALERT, reported := faults)
            await asyncio.sleep(until_tick(LOOK_SECONDS))

    def _faults(self, added: Mapping[str, Path]) -> dict[str, str]:
        return {name: fault for name, path in added.items() if (fault := absence(name, path))}
