"""The duty of two souls: one that wears on the Zoo in some way for a while, and one that times how it is served.

It runs inside the sandbox, and goes round the soul's own code in order to send without waiting for answers.
"""

import asyncio
import hashlib
import itertools
import json
import os
import threading
import time
from contextlib import suppress

from bridges.ocapn.syrup import Symbol
from bridges.ocapn.vat import Broken
from bus.signal import sign_signal
from zoolib.errors import ZooError

SOUL = 'tier = 1\n[caps]\nfiles = { "wiki/pen" = "rw" }\nask = ["courier"]\nfleet = true\n'
BEAT_SECONDS = 0.05


def run(work):
    return json.dumps(getattr(Floods(work), work.request["flood"])())


class Floods:
    """Each public method goes on for `seconds`, and says how much it got done."""

    def __init__(self, work):
        self._work, self._powers = work, work._powers
        self._seconds = work.request["seconds"]

    def witness(self):
        """How long after it was due each heartbeat was answered, and how long each read and each signal took."""
        late = {"heartbeat": [], "read": [], "signal": []}

        async def beat():
            for _ in self._rounds():
                due = time.monotonic() + BEAT_SECONDS
                await asyncio.sleep(BEAT_SECONDS)
                await self._powers._wire.call("heartbeat")
                late["heartbeat"].append(time.monotonic() - due)

        beating = asyncio.run_coroutine_threadsafe(beat(), self._powers._loop)
        for n in self._rounds():
            start = time.monotonic()
            self._work.call("file_read", path="wiki/pen/small.md")
            late["read"].append((between := time.monotonic()) - start)
            self._work.send("heartbeat", n=n)
            late["signal"].append(time.monotonic() - between)
            time.sleep(BEAT_SECONDS)
        beating.result()
        return late

    def quiet(self):
        time.sleep(self._seconds)
        return 0

    def bus_signals(self):
        return self._bus(200, "send", lambda n: self._signal(n=n))

    def bus_large_signals(self):
        return self._bus(30, "send", lambda n: self._signal(n=n, values=[0] * 30_000))

    def bus_refusals(self):
        return self._bus(200, "send", lambda n: {"run": 0})

    def bus_large_frames(self):
        return self._bus(3, "heartbeat", lambda n: bytes(2_000_000))

    def bus_many_values(self):
        values = [[]] * 140_000
        return self._bus(3, "heartbeat", lambda n: values)

    def bridge_calls(self):
        return self._bridge(60, "fleet", "fleet_status", b"{}")

    def bridge_refusals(self):
        return self._bridge(250, "files", "file_read", b"no JSON")

    def bridge_large_calls(self):
        return self._bridge(
            3, "files", "file_write", json.dumps({"path": "wiki/pen/big", "text": "\n" * 2_000_000}).encode()
        )

    def bridge_many_values(self):
        return self._bridge(3, "files", "file_read", json.dumps({"path": ["a"] * 99_000}).encode())

    def bridge_slow_syrup(self):
        return self._bridge(4, "files", "file_read", [[]] * 16_000)

    def bridge_searches(self):
        return self._bridge(60, "files", "file_search", b'{"path": "wiki/pen/heap", "query": "needle"}')

    def bridge_walks(self):
        return self._bridge(60, "files", "file_walk", b'{"path": "wiki/pen/heap"}')

    def bridge_large_results(self):
        paths = [f"wiki/pen/heap/long-{n}.md" for n in range(2)]
        return self._bridge(8, "files", "file_load_each", json.dumps({"paths": paths}).encode())

    def bridge_briefings(self):
        return self._keep_calling(200, lambda n: self._powers._powerbox.send(Symbol("conversation"), b"{}"))

    def bridge_surveys(self):
        return self._bridge(60, "fleet", "fleet_security", b"{}")

    def printing(self):
        return sum(os.write(1, b"chatter " * 1000 + b"\n") for _ in self._rounds())

    def spinning(self):
        def spin(block):
            for _ in self._rounds():
                hashlib.sha256(block)  # It lets go of the interpreter's lock, so the threads fill every core.

        threads = [threading.Thread(target=spin, args=[bytes(1 << 20)]) for _ in range(2 * os.cpu_count())]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return len(threads)

    def eating_memory(self):
        hoard, most = [], 0
        for _ in self._rounds():
            try:
                hoard.append(b"x" * (16 << 20))
            except MemoryError:
                hoard.clear()
            most = max(most, len(hoard))
        return most

    def _signal(self, **data):
        signal = sign_signal(self._powers._key, "heartbeat", self._work.name, "broadcast", data, time.time())
        return {"run": self._work.run, "event": signal.event}

    def _rounds(self):
        end = time.monotonic() + self._seconds
        return itertools.takewhile(lambda n: n == 0 or time.monotonic() < end, itertools.count())

    def _bus(self, at_once, operation, body):
        return self._keep_calling(at_once, lambda n: self._powers._wire.call(operation, body(n)))

    def _bridge(self, at_once, cap, method, arguments):
        async def get():
            return await self._powers._powerbox.send(Symbol("get"), cap)

        held = self._powers._wait(get)
        return self._keep_calling(at_once, lambda n: held.send(Symbol(method), arguments))

    def _keep_calling(self, at_once, call):
        """`at_once` is as many as the limits allow without ending the connection."""
        numbers = itertools.count()

        async def caller():
            for _ in self._rounds():
                with suppress(ZooError, Broken):
                    await call(next(numbers))
                await asyncio.sleep(0)

        async def callers():
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*(caller() for _ in range(at_once))), self._seconds)

        self._powers._wait(callers)
        return next(numbers)


NAMES = [name for name in vars(Floods) if not name.startswith("_") and name not in ("witness", "quiet")]


def prepare(zoo, heap_mb):
    """Outside the sandbox: add both souls, and the files that they read."""
    with open(__file__) as duty:
        text = duty.read()
    zoo.add_soul("flooder", text, SOUL).add_soul("witness", text, SOUL)
    (heap := zoo.shared / "wiki/pen/heap").mkdir(parents=True)
    (heap.parent / "small.md").write_text("A short note.\n")
    for n in range(heap_mb):
        (heap / f"long-{n}.md").write_text("hay\n" * 250_000)
    for n in range(50 * heap_mb):
        (heap / f"short-{n}.md").write_text("hay\n")
