"""What the labels of files add to a read, and to a command in an unchanged repository of 20,000 files."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from bridges.run import Seen
from bus.labels import NONE
from tests.bridges.changes.test_mark_store import WEB, Desk
from tests.support.bench import report, scratch_zoo

FILL = "for d in $(seq 1000); do mkdir $d; for f in $(seq 20); do echo $d.$f >$d/$f.py; done; done"
DUTY = """
import statistics, time
from souls.toolbox import Toolbox

def run(work):
    (box := Toolbox(work._powers)).fill()
    work.call("file_write", path="wiki/page.md", text="A line of a page.\\n" * 200)
    took = []
    for line in range(1, 150):
        began = time.perf_counter()
        box.call("read_file", {"path": "wiki/page.md", "offset": line})
        took.append(time.perf_counter() - began)
    return str(statistics.median(took))
"""


async def median_ms(*acts, rounds):
    """Time the acts in turn, so that each meets the same load."""
    took = [[] for _ in acts]
    for _ in range(rounds):
        for act, times in zip(acts, took, strict=True):
            began = time.perf_counter()
            await act()
            times.append(time.perf_counter() - began)
    return [1000 * statistics.median(times) for times in took]


async def measure(desk, read_file_ms):
    marks, top = desk.marks, [desk.marks.place("wiki")]
    await desk.command(FILL, WEB)
    for whose in ("a soul's clone", "the operator's repository"):
        (first,) = await median_ms(lambda: marks.labels_beneath(top, NONE), rounds=1)
        (later,) = await median_ms(lambda: marks.labels_beneath(top, NONE), rounds=50)
        print(f"before a command in {whose}: {first:.1f} ms after a change, and {later:.2f} ms while unchanged")
        seen = Seen()
        reads = lambda seen=seen: marks.read(seen, ["wiki/1/1.py"], tuple), lambda: asyncio.to_thread(tuple)
        labelled, bare = await median_ms(*reads, rounds=2000)
        report(f"read_file in {whose}", read_file_ms + labelled - bare, read_file_ms, "ms", most=1.05)
        marks.store.put(dict.fromkeys(dict(marks.store.beneath("wiki"))))
        marks.survey.doubt({"wiki"})


if __name__ == "__main__":
    with scratch_zoo() as zoo:
        ran = zoo.up().add_soul("reader", DUTY, '[caps]\nfiles = { wiki = "rw" }').run("reader")
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(Desk(Path(scratch)), 1000 * float(ran["reply"])))
