"""The bus beside Redis streams, in alternating rounds. Needs redis-server.

On both sides each signal is signed by its sender, verified once, synced to disk before the sender goes on,
acknowledged by its receiver, and copied into two folders. Only the Zoo checks a grant, audits and records runs.
"""

import multiprocessing
import os
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

import psutil

from bridges.authority.audit import Audit
from bus.files.mirror import write_copies
from bus.log import BATCH, SignalLog
from bus.signal import parse_signal, sign_signal
from identities.keys import Key
from tests.support.bench import cpu_seconds, report, scratch_zoo, seconds
from tests.support.redis_bus import Member, redis_server
from tests.support.zoo import until
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.folder import Folder

ROUNDS, SIGNALS, TRIPS = 5, 2400, 40
SENDERS = [f"sender{n}" for n in range(8)]

SENDER = f"""
    import time
    def run(work):
        work.memory.update(start=time.time(), times=[], type=work.request.get("type"))
        for n in range(work.request.get("count", 0)):
            work.send("alert", "receiver", n=n)
        if work.memory["type"]:
            serve(work)
    def serve(work):
        work.memory["served"] = time.time()
        work.send(work.memory["type"], "receiver", text="ping")
    def on_signals(work, _):
        work.memory["times"].append(time.time() - work.memory["served"])
        if len(work.memory["times"]) < {TRIPS}:
            serve(work)
    on_response = on_signals
"""
RECEIVER = """
    import time
    def on_request(work, signal):
        return "pong"
    def on_signals(work, signals):
        if "text" in signals[0]["data"]:
            work.send("alert", signals[0]["from"], text="pong")
        work.memory["end"] = time.time()
"""


@contextmanager
def processes(*jobs):
    started = [multiprocessing.Process(target=job, args=arguments) for job, *arguments in jobs]
    for process in started:
        process.start()
    try:
        yield
    finally:
        for process in started:
            process.kill()
            process.join()


def redis_rate(senders):
    def send(folder, name):
        sender = Member(folder, name)
        ready.wait()
        for n in range(SIGNALS // len(senders)):
            sender.send("receiver", n=n)

    ready = multiprocessing.Barrier(len(senders) + 1)
    with redis_server("receiver") as folder, processes(*((send, folder, name) for name in senders)):
        receiver, count = Member(folder, "receiver"), 0
        ready.wait()
        start = time.time()
        while count < SIGNALS:
            count += receiver.receive()
        return SIGNALS / (time.time() - start)


def redis_trip():
    def answer(folder):
        receiver = Member(folder, "receiver")
        while receiver.receive():
            receiver.send("sender", text="pong")

    with redis_server("sender", "receiver") as folder, processes((answer, folder)):
        sender = Member(folder, "sender")
        return median(seconds(lambda: (sender.send("receiver", text="ping"), sender.receive())) for _ in range(TRIPS))


def memory(zoo, soul):
    return zoo.call("inspect", soul=soul)["memory"]


def wait_for_quiet(zoo):
    """It looks seldom, so as to take little from what it waits for."""
    while zoo.rows("SELECT 1 FROM deliveries LIMIT 1"):
        time.sleep(0.2)
    copied = "SELECT 1 FROM mirrored WHERE seq = (SELECT max(seq) FROM signals)"
    until(lambda: zoo.rows(copied))


def zoo_rate(zoo, senders):
    for name in senders:
        zoo.send("request", name, duty=True, count=SIGNALS // len(senders))
    wait_for_quiet(zoo)
    assert {run["outcome"] for run in zoo.runs()} == {"ok"}
    return SIGNALS / (memory(zoo, "receiver")["end"] - min(memory(zoo, name)["start"] for name in senders))


def zoo_trip(zoo, type):
    zoo.run(SENDERS[0], type=type)
    wait_for_quiet(zoo)
    times = memory(zoo, SENDERS[0])["times"]
    assert len(times) == TRIPS
    return median(times)


def steps():
    """The seconds that each step of a signal takes alone, with warm caches."""
    key, count = Key.generate(), 15 * BATCH
    with tempfile.TemporaryDirectory() as folder, closing(Database(Path(folder, "zoo.db"))) as db:
        log, audit, times = SignalLog(db), Audit(db, Clock()), {}

        def timed(name, action, *arguments):
            start = time.perf_counter()
            result = action(*arguments)
            times[name] = times.get(name, 0) + (time.perf_counter() - start) / count
            return result

        def store(signal, now):
            with db.transaction():
                log.append(signal, {"b": "notice"}, now)

        with open(f"{db.path}-wal") as wal:
            for n in range(1, count + 1):
                event = timed("signing", sign_signal, key, "alert", "a", "b", {"n": n}, n).event
                signal = timed("verifying", parse_signal, event)
                timed("the audit entry", audit.record, "a", "call", "ask", "signal_send", event["content"], 1)
                timed("storing", store, signal, n)
                timed("syncing", os.fdatasync, wal.fileno())
                if n % BATCH == 0:
                    delivery = timed("delivering", log.next_delivery, "b")
                    timed("the files", write_copies, Folder(Path(folder)), delivery.signals)
                    with db.transaction():
                        log.acknowledge(delivery)
    return times


def compare(work, unit, ours, theirs, scale=1, **goal):
    rounds = [(ours(), theirs()) for _ in range(ROUNDS)]
    report(work, *(scale * median(side) for side in zip(*rounds, strict=True)), unit, **goal)


def main():
    with scratch_zoo() as zoo:
        zoo.add_soul("receiver", RECEIVER, f"tier = 1\n[caps]\nask = {SENDERS}")
        for name in SENDERS:
            zoo.add_soul(name, SENDER, "tier = 1\n[caps]\nask = ['receiver']")
        zoo.configure({"oversight.max_hops": 100, "oversight.max_runs": len(SENDERS), "souls.scribe.listens": []}).up()
        wait_for_quiet(zoo)
        prime = [psutil.Process(zoo.status()["prime"]["pid"])]

        def rates(work, senders):
            before = cpu_seconds(prime)
            compare(work, "a second", lambda: zoo_rate(zoo, senders), lambda: redis_rate(senders), least=0.5)
            print(f"  Prime's CPU for each: {(cpu_seconds(prime) - before) / ROUNDS / SIGNALS * 1e6:.0f} µs")

        rates("Signals from one sender", SENDERS[:1])
        rates(f"Signals from {len(SENDERS)} senders", SENDERS)
        compare("A signal there and back", "ms", lambda: zoo_trip(zoo, "alert"), redis_trip, 1000, most=1)
        compare("A request and its response", "ms", lambda: zoo_trip(zoo, "request"), redis_trip, 1000, most=1)
    print("Each step alone, in µs:", ", ".join(f"{name} {cost * 1e6:.0f}" for name, cost in steps().items()))


if __name__ == "__main__":
    main()
