"""Undoes a task while no Prime runs. It blocks."""

from collections.abc import Collection
from contextlib import closing

from bridges.changes.api import Undone
from bridges.changes.ledger import Ledger
from bridges.changes.marks.service import Marks
from bridges.changes.marks.store import MarkStore
from bridges.changes.settings import ChangeSettings
from bridges.changes.store import Store, store_path
from bridges.changes.undo import keys_of, undo
from bridges.files.service import TopFolders
from bridges.host.paths import Roots
from zoolib.database import Database


def undo_while_down(
    roots: Roots, settings: ChangeSettings, task: str, keep: Collection[str], *, force: bool, redo: bool
) -> Undone:
    """Bring back the files with their labels, as Prime would. The caller keeps Prime from starting meanwhile."""
    with (
        closing(Database(roots.database)) as db,
        closing(Ledger(Store(store_path(roots)), lambda: settings.max_mb << 20)) as ledger,
    ):
        marks = Marks(MarkStore(db), TopFolders(roots))
        ledger.witness = marks.witness
        ledger.recover(lambda record: lambda changes: None)
        with marks.undoing(task, keys_of(ledger.store, marks, task)) as writer:
            return undo(ledger, task, keep=keep, force=force, redo=redo, writer=writer)
