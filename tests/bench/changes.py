"""What recording changes adds to a command and to a write, in a tree of 20,000 files.

It times the ledger alone, and the longest stall of an event loop beside it.
"""

import asyncio
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from bridges.changes.entry import Author
from bridges.changes.ledger import Ledger
from bridges.changes.store import Store
from bridges.changes.undo import undo
from tests.support.bench import seconds
from zoolib.fairness import Lanes

FOLDERS, FILES, ROUNDS = 1000, 20, 20


def measure(scratch):
    root, ledger = scratch / "tree", Ledger(Store(scratch / "changes.db"), lambda: 4 << 30)

    def command(act=lambda: None, task="task"):
        work = ledger.begin_command(Author(task, "coder"), "tree", root, [""], len)
        took = seconds(act)
        ledger.end_command(work)
        return took

    def write():
        with ledger.writing(Author("task", "coder"), "tree", root, ["0/0.py"], len):
            return seconds(edit)

    def edit():
        (root / "0/0.py").write_text(os.urandom(8).hex())

    def added(act):
        began = time.perf_counter()
        own = act()
        return 1000 * (time.perf_counter() - began - own)

    print(f"the first command, which copies the tree: {added(command):,.0f} ms")
    acts = {"a command that changes nothing": command, "one that changes a file": lambda: command(edit)}
    for what, act in (acts | {"a tool's write": write}).items():
        print(f"{what}: {statistics.median(added(act) for _ in range(ROUNDS)):.1f} ms")
    wreck = added(lambda: command(lambda: [shutil.rmtree(path) for path in root.iterdir()], "wreck"))
    print(f"a command that removes all: {wreck:,.0f} ms; its undo: {seconds(lambda: undo(ledger, 'wreck')):.1f} s")
    print(f"the store: {ledger.store.used() >> 20} MiB")


async def main():
    Lanes.install()
    with tempfile.TemporaryDirectory() as scratch:
        for folder in range(FOLDERS):
            (path := Path(scratch, "tree", str(folder))).mkdir(parents=True)
            for file in range(FILES):
                (path / f"{file}.py").write_text(os.urandom(2000).hex())
        measuring, longest = asyncio.create_task(asyncio.to_thread(measure, Path(scratch))), 0
        while not measuring.done():
            began = time.perf_counter()
            await asyncio.sleep(0.01)
            longest = max(longest, time.perf_counter() - began - 0.01)
        await measuring
    print(f"the event loop's longest stall: {1000 * longest:.0f} ms")


if __name__ == "__main__":
    asyncio.run(main())
