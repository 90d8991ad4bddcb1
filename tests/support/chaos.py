"""Faults at random under traffic, and then a check of every promise about what survives them."""

import random
import resource
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress

import psutil

from identities.errors import ZooError
from prime.supervision.locks import prime_pid, supervisor_pid
from tests.support.model import Raw, Say
from tests.support.zoo import is_gone, until

BUDGET = 200_000
SOULS = ("ledger", "thinker", "scribe")
LEDGER = """
    def on_signals(work, signals):
        for signal in signals:
            if "n" in signal["data"]:
                work.memory["count"] = work.memory.get("count", 0) + 1
                work.memory["sum"] = work.memory.get("sum", 0) + signal["data"]["n"]
    def run(work):
        work.call("file_append", path="store/approved.txt", text=f"{work.request['n']}\\n")
"""
MISBEHAVIOUR = [
    "Fine.",
    "Fine.",
    Say("Slow", then="stall"),
    Say("Cut", then="cut"),
    Say("word " * 300, usage={"prompt_tokens": 1, "completion_tokens": 1}),
    Say("word " * 300, usage=None),
    Raw(200, "\x00rubbish"),
    Raw(500, headers={"retry-after": "0"}),
]


class Chaos:
    def __init__(self, zoo, model, seed):
        self.zoo, self.model, self.random = zoo, model, random.Random(seed)
        self.acknowledged, self.faults, self.seen = [], Counter(), set()
        self.done = threading.Event()
        replies = random.Random(seed)
        model.script = lambda request: replies.choice(MISBEHAVIOUR)
        zoo.add_soul("ledger", LEDGER, "tier = 1\n[caps]\nfiles = {store = 'rw'}\napprove = ['file_append']")
        zoo.add_soul("thinker", toml=f"daily_tokens = {BUDGET}")
        calm = {"oversight.max_restarts": 10_000, "oversight.restart_window_seconds": 1, "model.stall_seconds": 0.3}
        zoo.configure(calm | {"oversight.heartbeat_seconds": 1})

    def run(self, seconds=None):
        """Random faults for this long, or else each kind once."""
        self.zoo.up()
        common = [self.kill_soul, self.kill_keeper, self.freeze_soul, self.vanish_folder]
        rare = [self.kill_prime, self.freeze_prime, self.freeze_supervisord, self.refuse_writes, self.kill_supervisord]
        senders = [threading.Thread(target=work) for work in (self.notify, self.notify, self.ask_and_approve)]
        for sender in senders:
            sender.start()
        try:
            end = time.monotonic() + (seconds or 0)
            for fault in self.random.sample(common + rare, len(common + rare)):
                self.inflict(fault)
            while time.monotonic() < end:
                self.inflict(self.random.choice(common * 8 + rare))
        finally:
            self.done.set()
            for sender in senders:
                sender.join()
        return self.check()

    def inflict(self, fault):
        count = len(self.acknowledged)
        until(lambda: len(self.acknowledged) >= count + 30, 120)  # Traffic flows again after each fault.
        with suppress(psutil.NoSuchProcess, ZooError):
            self.seen.update(self.zoo.processes())
            fault()
            self.faults[fault.__name__] += 1

    def notify(self):
        while not self.done.is_set():
            try:
                self.acknowledged.append(self.zoo.send("alert", "ledger", n=random.getrandbits(30))["id"])
            except ZooError:
                self.done.wait(0.05)

    def ask_and_approve(self):
        n = 0
        while not self.done.wait(0.3):
            with suppress(ZooError):
                self.acknowledged.append(self.zoo.send("request", "thinker", text="Think.")["id"])
                self.acknowledged.append(self.zoo.send("request", "ledger", duty=True, n=(n := n + 1))["id"])
                for waiting in self.zoo.rows("SELECT id FROM approvals WHERE state = 'pending'"):
                    self.zoo.call("approve", id=waiting["id"])

    def soul(self):
        pids = until(lambda: [s["pid"] for s in self.zoo.status()["souls"] if s["name"] in SOULS and s["pid"]])
        return psutil.Process(self.random.choice(pids))

    def prime(self):
        return psutil.Process(until(lambda: prime_pid(self.zoo.home)))

    def kill_soul(self):
        self.soul().kill()

    def kill_keeper(self):
        soul = self.soul()
        if (keeper := soul.parent()) and keeper.ppid() == supervisor_pid(self.zoo.home):
            keeper.kill()

    def kill_prime(self):
        self.prime().kill()

    def kill_supervisord(self):
        family = self.zoo.processes()
        family[0].kill()
        until(lambda: all(map(is_gone, family)))
        self.zoo.up()

    def freeze_soul(self):
        self.soul().suspend()  # For good: Prime must notice.

    def freeze_prime(self):
        with self.for_a_while(self.prime()):
            pass

    def freeze_supervisord(self):
        victim = self.soul()  # Chosen first: no soul starts while supervisord is frozen.
        with self.for_a_while(self.zoo.processes()[0]):
            victim.kill()

    def vanish_folder(self):
        shared = self.zoo.shared
        away = shared.rename(shared.with_name("away"))
        self.done.wait(0.2)
        assert not shared.exists()
        away.rename(shared)

    def refuse_writes(self):
        """As on a full disk, every write of Prime's fails."""
        prime = self.prime()
        limit = prime.rlimit(resource.RLIMIT_FSIZE)
        prime.rlimit(resource.RLIMIT_FSIZE, (1, limit[1]))
        self.done.wait(0.5)
        with suppress(psutil.NoSuchProcess):
            prime.rlimit(resource.RLIMIT_FSIZE, limit)

    @contextmanager
    def for_a_while(self, process):
        process.suspend()
        try:
            yield
            self.done.wait(self.random.uniform(0.2, 2.5))
        finally:
            process.resume()

    def check(self):
        zoo = self.zoo
        zoo.up().settle()
        self.seen.update(zoo.processes())
        zoo.down()
        assert [process for process in self.seen if not is_gone(process)] == []
        assert zoo.rows("PRAGMA integrity_check") == [{"integrity_check": "ok"}]
        signals = {signal["id"]: signal for signal in zoo.signals()}
        assert set(self.acknowledged) <= signals.keys()

        # Each notice is in the ledger's memory once, unless its run was given up in the open.
        notices = [s["data"]["n"] for s in signals.values() if s["signal"] == "alert" and "n" in s["data"]]
        dead = zoo.rows(
            "SELECT data ->> 'n' AS n FROM dead_letters JOIN signals USING (seq) "
            "WHERE type = 'alert' AND soul = 'ledger'"
        )
        (ledger,) = zoo.rows(
            "SELECT memory ->> 'count' AS n, memory ->> 'sum' AS sum FROM duty_memory WHERE soul = 'ledger'"
        )
        assert (ledger["n"] + len(dead), ledger["sum"] + sum(row["n"] for row in dead)) == (len(notices), sum(notices))

        responses = Counter(s["data"].get("in_reply_to") for s in signals.values() if s["signal"] == "response")
        assert {responses[id] for id, signal in signals.items() if signal["signal"] == "request"} == {1}
        approvals = zoo.rows("SELECT state, trim(arguments ->> 'text', char(10)) AS n FROM approvals")
        written = Counter((zoo.shared / "store/approved.txt").read_text().split())
        assert Counter(a["n"] for a in approvals if a["state"] == "done") <= written
        assert written <= Counter(a["n"] for a in approvals if a["state"] in ("done", "unknown"))
        assert all(row["charged"] <= BUDGET for row in zoo.rows("SELECT charged FROM spending WHERE soul = 'thinker'"))
        return {"faults": dict(self.faults), "signals": len(signals), "approved": written.total(), "dead": len(dead)}
