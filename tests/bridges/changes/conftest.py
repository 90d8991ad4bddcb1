import ctypes
import struct
import time
from contextlib import contextmanager

import pytest

from bridges.changes import diff, undo
from bridges.changes.entry import Author
from bridges.changes.ledger import Ledger
from bridges.changes.store import Store
from tests.support.trees import sh


class Bench:
    """A ledger over one folder. A plain shell stands where the sandbox would."""

    def __init__(self, folder):
        self.root, self.path, self.limit, self.ahead = folder / "blog", folder / "changes.db", 1 << 30, 0
        self.root.mkdir()
        self.told, self.ledger = [], None
        self.restart()

    def restart(self):
        """Forgets all that is in memory, as a crash does."""
        if self.ledger:
            self.ledger.close()
        self.ledger = Ledger(Store(self.path), lambda: self.limit, lambda: time.time() + self.ahead)
        self.ledger.recover(lambda record: self.told.extend)

    def sh(self, script, **variables):
        return sh(self.root, script, **variables)

    def begin(self, task="task", places=("",), routine=False, **options):
        author = Author(task, "coder", 7, is_routine=routine)
        return self.ledger.begin_command(author, "blog", self.root, places, self.told.extend, **options)

    def command(self, script, task="task", variables=None, **options):
        work = self.begin(task, **options)
        try:
            return self.sh(script, **variables or {})
        finally:
            self.ledger.end_command(work)

    def write(self, path, data, task="task", routine=False, **options):
        author = Author(task, "coder", 7, is_routine=routine)
        with self.ledger.writing(author, "blog", self.root, [path], self.told.extend, **options):
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_bytes(data.encode() if isinstance(data, str) else data)

    def undo(self, task="task", **options):
        return undo.undo(self.ledger, task, **options)

    def conflicts(self, task="task"):
        return {each["path"]: each["why"] for each in self.undo(task)["conflicts"]}

    def shown(self, task="task", mask=str):
        return {change["path"]: change for change in diff.shown(self.ledger.store, task, mask)}

    def refused(self):
        return sorted({change.path for change in self.told if change.mark == "refused"})


@pytest.fixture
def bench(tmp_path):
    made = Bench(tmp_path)
    yield made
    made.ledger.close()


@pytest.fixture
def bound_by_modes():
    """Gives a block in which this thread must heed modes, as every user but root must."""

    @contextmanager
    def block():
        libc, header = ctypes.CDLL(None), ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0))
        held = ctypes.create_string_buffer(24)
        assert libc.capget(header, held) == 0 == libc.capset(header, bytes(4) + held.raw[4:])
        try:
            yield
        finally:
            libc.capset(header, held)

    return block
