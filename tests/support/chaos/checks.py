"""What must hold once a Zoo has been through the faults, has drained its queues and is down."""

import json
from collections import Counter
from contextlib import closing
from functools import cached_property

from prime.home.losses import BRAID
from tests.support.chaos.traffic import BUDGET, WITNESS
from tests.support.zoo import is_gone
from zoolib.database import Database


def none(found, what):
    found = list(found)
    assert not found, f"{len(found):,} {what}, such as {str(found[:3])[:400]}"


def checks_of(cls):
    """Each `check_` method, by its promise in words."""
    names = (name for name in vars(cls) if name.startswith("check_"))
    return {name.removeprefix("check_").replace("_", " "): getattr(cls, name) for name in names}


class Aftermath:
    """Each `check_` method is a promise, and returns what it has looked at. None passes on nothing."""

    def __init__(self, machine, traffic, relayed):
        self.machine, self.zoo, self.traffic, self.relayed = machine, machine.zoo, traffic, relayed

    @cached_property
    def signals(self):
        rows = self.zoo.rows("SELECT id, type, recipient, principal, data FROM signals")
        return {row["id"]: row | {"data": json.loads(row["data"])} for row in rows}

    def of_type(self, type, **terms):
        return [s for s in self.signals.values() if s["type"] == type and terms.items() <= s.items()]

    def told_to(self, soul):
        """The ids that a soul was given for what it sent, as its runs report them."""
        runs = self.zoo.rows("SELECT reply FROM runs WHERE soul = ? AND kind = 'duty' AND outcome = 'ok'", soul)
        assert runs, f"no run of {soul} ended well"
        return [id for run in runs for id in run["reply"].split()]

    def approvals(self, method, *states):
        rows = self.zoo.rows("SELECT * FROM approvals WHERE soul = 'petitioner' AND method = ?", method)
        return [json.loads(row["arguments"])["text"].strip() for row in rows if row["state"] in states]

    def check_no_acknowledged_signal_is_lost(self):
        operators, souls = self.traffic.signals, [id for crier in self.traffic.criers for id in self.told_to(crier)]
        none({*operators, *souls} - self.signals.keys(), "signals are gone")
        return f"{len(operators):,} from the operator, {len(souls):,} from souls"

    def check_each_dropped_file_is_taken_once(self):
        taken = Counter(signal["data"]["n"] for signal in self.of_type("alert", principal="local"))
        assert self.traffic.files
        none((n for n in self.traffic.files if taken[n] != 1), "files were lost or doubled")
        return f"{len(self.traffic.files):,} files"

    def check_each_notice_is_handled_once(self):
        """Unless it was given up in the open, after its receiver had died three times with it in hand."""
        sent = [signal["data"]["n"] for signal in self.of_type("alert", recipient="ledger")]
        buried = "SELECT data ->> 'n' AS n FROM dead_letters JOIN signals USING (seq) WHERE soul = 'ledger'"
        dead = [row["n"] for row in self.zoo.rows(buried)]
        (row,) = self.zoo.rows("SELECT memory FROM duty_memory WHERE soul = 'ledger'")
        handled = json.loads(row["memory"])
        assert handled == {"count": len(sent) - len(dead), "sum": sum(sent) - sum(dead)}, f"{handled} of {len(sent)}"
        return f"{len(sent):,} notices, {len(dead):,} of them dead letters"

    def check_only_crashes_and_long_waits_make_dead_letters(self):
        reasons = [row["reason"] for row in self.zoo.rows("SELECT reason FROM dead_letters")]
        none(
            (r for r in reasons if not any(word in r for word in ("crashed", "hung", "Prime ended", "has waited for"))),
            "had another cause",
        )
        return f"{len(reasons):,} in all"

    def check_each_request_has_one_response(self):
        responses = Counter(signal["data"].get("in_reply_to") for signal in self.of_type("response"))
        just_due = "SELECT id FROM deliveries JOIN signals USING (seq) WHERE data ->> 'slot'"  # As the Zoo went down.
        waiting = {row["id"] for row in self.zoo.rows(f"{just_due} OR first_wait IS NOT NULL")}
        undecided = """SELECT request.id FROM open_requests AS request JOIN approvals ON approvals.serves = request.id
            WHERE state = 'pending' AND NOT is_answered"""
        waiting |= {row["id"] for row in self.zoo.rows(undecided)}
        none((id for id in waiting if responses[id]), "still wait, though they have a response")
        requests = [request for request in self.of_type("request") if request["id"] not in waiting]
        none((request for request in requests if responses[request["id"]] != 1), "have none or several")
        return f"{len(requests):,} requests"

    def check_no_approved_call_is_made_twice(self):
        written = Counter((self.zoo.shared / "store/approved.txt").read_text().split())
        none(Counter(self.approvals("file_append", "done")) - written, "calls were reported done, and were not")
        none(written - Counter(self.approvals("file_append", "done", "unknown")), "calls were made too often")
        return f"{written.total():,} calls"

    def check_no_post_is_lost_or_made_twice(self):
        posted = Counter(event["content"] for event in self.relayed)
        free, approved = self.told_to("poster"), self.approvals("nostr_publish", "done", "queued")
        assert approved
        none((text for text, count in posted.items() if count > 1), "posts are on the relay as several events")
        none((text for text in posted if text.startswith("Unapproved")), "posts went out with no approval")
        none(set(free) - {event["id"] for event in self.relayed}, "posts never reached the relay")
        none(set(approved) - posted.keys(), "approved posts never reached the relay")
        return f"{len(approved):,} approved, {len(free):,} that needed no approval"

    def check_no_acknowledged_txxm_is_lost(self):
        acknowledged = {*self.traffic.txxms, *self.told_to("weaver")}
        with closing(Database(self.zoo.roots.private / BRAID, readonly=True)) as braid:
            none(acknowledged - {row["id"] for row in braid.rows("SELECT id FROM items")}, "are not in the braid")
        return f"{len(acknowledged):,} TXXMs"

    def check_no_slot_fires_twice(self):
        """But for one that failed, which is taken back on purpose if a disk may have been the cause."""
        sql = "SELECT signal, outcome, max(id) FROM runs WHERE trigger = 'schedule' GROUP BY signal"
        spoilt = {run["signal"] for run in self.zoo.rows(sql) if run["outcome"] in ("failed", "partial")}
        fired = (s for s in self.of_type("request") if "slot" in s["data"] and s["id"] not in spoilt)
        slots = Counter((s["recipient"], s["data"]["slot"]) for s in fired)
        assert {"ticker", "chimer"} <= {soul for soul, _ in slots}
        none((slot for slot, count in slots.items() if count > 1), "slots fired again")
        return f"{len(slots):,} slots"

    def check_no_sound_soul_is_blamed(self):
        none(self.zoo.rows("SELECT text FROM alerts WHERE soul = ? AND cause LIKE 'hung:%'", WITNESS), "alerts")
        none(self.zoo.rows("SELECT text FROM alerts WHERE cause LIKE 'failed:%'"), "souls were parked")
        return "none looked hung unless it was frozen"

    def check_no_budget_is_passed(self):
        days = self.zoo.rows("SELECT * FROM spending WHERE soul = 'spender'")
        none((day for day in days if max(day["tokens"], day["charged"]) > BUDGET), "days passed it")
        billed, charged = self.traffic.billed, sum(day["charged"] for day in days)
        assert 0 < billed <= charged, f"the endpoint billed {billed:,} tokens, and {charged:,} were counted"
        return f"{charged:,} tokens over {len(days)} days of {BUDGET:,}"

    def check_an_impossible_bill_stops_only_its_soul(self):
        days = self.zoo.rows("SELECT * FROM spending WHERE soul = 'dupe' AND tokens > ?", BUDGET)
        assert {day["charged"] for day in days} == {BUDGET}, days
        assert self.zoo.rows("SELECT 1 FROM alerts WHERE cause = 'usage:dupe'"), "it raised no alert"
        none(self.zoo.rows("SELECT text FROM alerts WHERE cause = 'budget:the fleet'"), "stopped the fleet")
        return f"{self.traffic.lies} bills"

    def check_no_process_is_left(self):
        none((process for process in self.machine.processes() if not is_gone(process)), "are alive")
        return "of all that were ever started"

    def check_the_databases_are_sound(self):
        for file in (self.zoo.roots.database, self.zoo.roots.private / BRAID):
            with closing(Database(file, readonly=True)) as db:
                assert (verdict := db.value("PRAGMA integrity_check")) == "ok", verdict
        none(self.zoo.rows("SELECT id FROM runs WHERE outcome IS NULL"), "runs have no outcome")
        audit = self.zoo.cli("audit", "--verify", status=None)
        assert audit.returncode == 0, audit.stdout + audit.stderr
        return "and the audit log verifies"
