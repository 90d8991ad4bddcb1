"""Voids the approval of a command once its soul has changed what the command would read.

A command can read all that it is shown, so any change there counts.
"""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from bridges.authority.approvals import Approvals
from bridges.authority.grants import Grants
from bridges.changes import disk
from bridges.changes.service import Changed, Changes
from bridges.changes.store import has_gap_since
from bridges.files.scope import mode_of
from bridges.host.authority import Approval
from zoolib.text import one_line

_AGAIN = "while this command waited, so it must be asked for again."


@dataclass(eq=False)
class Voiding:
    changes: Changes
    approvals: Approvals
    grants: Grants
    home_of: Callable[[Approval], Path | None]  # The soul's lasting home, if this command would get it.

    def voided_by(self, changed: Changed) -> Iterator[tuple[int, str]]:
        """Give each waiting command that these changes void, with the reason.

        Another soul's changes count if it works on the same task. Those of a call that the operator has approved count
        only for a command that names the file, so that several can be approved in a row.
        """
        run = changed.run
        for approval in self.approvals.in_state("pending"):
            is_same_task = run.serves and run.thread == approval["thread"]
            if approval["cap"] != "shell" or not (is_same_task or run.soul == approval["soul"]):
                continue
            scope = self.grants.scope(approval["helper"] or approval["soul"], "files") or {}
            words = _words(str(approval["arguments"].get("command", "")))
            for path in (*changed.written, *changed.removed, *changed.folders):
                is_named = not changed.is_approved or (path.rpartition("/")[2] in words and path not in changed.folders)
                if is_named and mode_of(scope, "/".join(path.split("/")[:32])):
                    yield approval["id"], f"{run.soul} changed {one_line(path)} {_AGAIN}"
                    break

    @asynccontextmanager
    async def steady(self, approval: Approval) -> AsyncIterator[str]:
        """Keep a command's soul from changing anything while the block lasts. Give the reason if the command is void.

        By then, each earlier change to a granted folder has been published.
        """
        if approval["cap"] != "shell":
            yield ""
            return
        async with self.changes.turns.holding(approval["soul"]):
            await self.changes.record_changes()
            yield await asyncio.to_thread(_first_changed, self._unheard(approval), approval["asked"])

    def _unheard(self, approval: Approval) -> dict[Path, str]:
        """Give the places whose changes this approval may not have heard of, each with what a change there means.

        They are its soul's home and, after an undo, a crash or a restore, its folders.
        """
        places = {home: f"{approval['soul']} used its home"} if (home := self.home_of(approval)) else {}
        if has_gap_since(self.changes.path, approval["asked"]):
            for name in self.grants.scope(approval["helper"] or approval["soul"], "files") or {}:
                top, _, beneath = name.partition("/")
                if top in self.changes.folders:
                    place = Path(os.path.realpath(self.changes.folders[top].root), beneath)
                    places[place] = f"an undo, a crash or a restore came, and {name} changed"
        return places


def _first_changed(places: dict[Path, str], moment: float) -> str:
    changed = (why for place, why in places.items() if place.is_dir() and disk.changed_since(place, int(moment * 1e9)))
    return next((f"{why} {_AGAIN}" for why in changed), "")


def _words(command: str) -> set[str]:
    """Give the words of a command that could be the names of files which it reads."""
    return set(re.split(r"""[\s/"'=;&|<>()`]+""", re.sub(r">\s*[\w./-]+", " ", command)))
