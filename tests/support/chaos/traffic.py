"""Work for the Zoo by every way in, and a record of what it has acknowledged.

Each piece of work bears a number that no other has, by which the checks find it again.
"""

import itertools
import json
import random
import sqlite3
import time
from contextlib import suppress
from functools import partial

from tests.support.model import Raw, Say
from zoolib.errors import ZooError
from zoolib.text import to_json

BUDGET = 30_000  # Of `spender` and of `dupe`.
BURST = 60
WITNESS = "witness"  # No fault is aimed at it.

# Each soul's duty.py and soul.toml.
SOULS = {
    "ledger": (
        """
        def on_signals(work, signals):
            numbers = [signal["data"]["n"] for signal in signals]
            work.memory["count"] = work.memory.get("count", 0) + len(numbers)
            work.memory["sum"] = work.memory.get("sum", 0) + sum(numbers)
        """,
        "",
    ),
    "poster": (
        """
        def run(work):
            return work.call("nostr_publish", text=f"Post {work.request['n']}")["id"]
        """,
        "[caps]\npublish = [1]\napprove = []",
    ),
    "petitioner": (
        """
        def run(work):
            work.call("nostr_publish", text=f"Post {work.request['n']}")
            work.call("file_append", path="store/approved.txt", text=f"{work.request['n']}\\n")
        """,
        "[caps]\npublish = [1]\nfiles = {store = 'rw'}\napprove = ['publish', 'file_append']",
    ),
    "weaver": (
        """
        def run(work):
            return work.call("kapnet_submit", data={"n": work.request["n"]})["id"]
        """,
        "[caps]\nkapnet = true",
    ),
    "ticker": ("def run(work): pass", "schedule = 'every 1s'"),
    "chimer": ("def run(work): pass", "schedule = '* * * * *'"),
    "thinker": ("", "daily_tokens = 100_000_000\n[model]\nstall_seconds = 0.5"),
    "spender": ("", f"daily_tokens = {BUDGET}"),
    "dupe": ("", f"daily_tokens = {BUDGET}"),
    WITNESS: (
        """
        def run(work):
            return work.call("nostr_publish", text=f"Unapproved {work.request['n']}")["approval"]
        """,
        "[caps]\npublish = [1]\napprove = ['publish']",
    ),
}
CRIER = (
    """
    def run(work):
        return " ".join(work.send("alert", "ledger", n=n)["id"] for n in work.request["numbers"])
    """,
    "[caps]\nask = ['ledger']",
)
FLEET_BUDGET = 200_000_000
IMPOSSIBLE = Say("Dear.", usage={"prompt_tokens": 4 * FLEET_BUDGET, "completion_tokens": 1})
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


class Traffic:
    def __init__(self, zoo, model, seed, criers):
        self._zoo, self._random = zoo, random.Random(seed)
        self._numbers = itertools.count(1)
        self._awaited = {}
        self.criers = [f"crier{n}" for n in range(criers)]
        self.signals = []  # The ids that the operator was given.
        self.files = []  # The numbers of those that were dropped.
        self.txxms = []
        self.billed = 0  # For the prompts of `spender`, by the endpoint's own count.
        self.lies = 0
        model.script = self._answer
        for name, (duty, toml) in (SOULS | dict.fromkeys(self.criers, CRIER)).items():
            zoo.add_soul(name, duty, f"tier = 1\n{toml}")

    def streams(self):
        """Each function, and the seconds from one call of it to the next. Each crier offers 85 signals a second."""
        cries = {partial(self.cry, crier): 0.7 for crier in self.criers}
        return cries | {self.notify: 0.05, self.drop_file: 0.1, self.approve: 0.7, self.ask: 1, self.weave: 0.6}

    def flow(self, stream, seconds, done):
        due = time.monotonic()
        while not done.wait(due - time.monotonic()):
            due = max(due + seconds, time.monotonic() - 1)
            try:
                stream()
            except (ZooError, OSError, sqlite3.OperationalError):  # Refused, so nothing is owed.
                due = time.monotonic() + 0.1

    def is_under_way(self):
        ran = {run["soul"] for run in self._zoo.rows("SELECT DISTINCT soul FROM runs WHERE outcome = 'ok'")}
        return ran >= {*self.criers, "ledger", "poster", "petitioner", "weaver", "spender", "dupe"}

    def notify(self):
        self.signals.append(self._zoo.send("alert", "ledger", n=next(self._numbers))["id"])

    def drop_file(self):
        n, inbox = next(self._numbers), self._zoo.shared / "inbox/ledger"
        named = {"id": f"file-{n}"} if n % 2 else {}
        (inbox / "next.tmp").write_text(json.dumps({"signal": "alert", "data": {"n": n}} | named))
        (inbox / "next.tmp").rename(inbox / f"{n}.json")
        self.files.append(n)

    def cry(self, crier):
        self._request(crier, duty=True, numbers=list(itertools.islice(self._numbers, BURST)))

    def approve(self):
        for soul in ("poster", "petitioner"):
            self._request(soul, duty=True, n=next(self._numbers))
        for row in self._zoo.rows("SELECT id FROM approvals WHERE state = 'pending' AND soul = 'petitioner'"):
            for _ in range(2):  # An impatient operator.
                with suppress(ZooError):
                    self._zoo.call("approve", id=row["id"])

    def ask(self):
        for soul in ("thinker", "spender", "dupe"):
            self._request(soul, text="Think. " * (700 if soul == "spender" else 1))

    def weave(self):
        self._request("weaver", duty=True, n=next(self._numbers))
        self.txxms.append(self._zoo.call("kapnet_submit", type="note", data={"n": next(self._numbers)})["id"])

    def _request(self, soul, **data):
        """Not while the soul's last one waits, so that no backlog grows behind a fault."""
        sql = "SELECT 1 FROM deliveries JOIN signals USING (seq) WHERE id = ?"
        if not self._zoo.rows(sql, self._awaited.get(soul)):
            self._awaited[soul] = id = self._zoo.send("request", soul, **data)["id"]
            self.signals.append(id)

    def _answer(self, request):
        if request.is_from("dupe"):
            self.lies += 1
            return IMPOSSIBLE
        if not request.is_from("spender"):
            return self._random.choice(MISBEHAVIOUR)
        # As dear as an honest endpoint can be: a token for each byte, and the longest reply that is allowed.
        prompt = sum(len(to_json(part).encode()) for part in (*request["messages"], *request.get("tools", ())))
        self.billed += prompt
        return Say("Costly.", usage={"prompt_tokens": prompt, "completion_tokens": request["max_tokens"]})
