"""Withholds whatever may quote a private conversation from the shared folder, and from the souls that write there."""

from dataclasses import dataclass
from typing import TypeVar

from bridges.fleet.api import Activity, DeadLetter, Denial, PastAlert
from bridges.host.alerts import Alerts
from bridges.host.events import Events
from bridges.host.messages import Alert, Json
from bridges.host.result import Closing
from bridges.host.status import SoulStatus, Status
from bridges.run import Run
from bus.labels import Labels
from bus.log import SignalLog
from prime.history.runs import Runs
from zoolib.database import Database, Schema

A = TypeVar("A", Alert, PastAlert)
WITHHELD = "(private; see `zoo {}`)"

SCHEMA = Schema("privacy", ["CREATE TABLE private_memory (soul TEXT PRIMARY KEY)"])


@dataclass(eq=False)
class Privacy:
    db: Database
    events: Events
    alerts: Alerts
    signals: SignalLog
    runs: Runs

    def __post_init__(self) -> None:
        self.db.migrate(SCHEMA)
        self._memory_before: dict[int, Json] = {}  # By run.
        self.events.run_closed.listen(self._watch_memory)

    def watch(self, run: Run, memory: Json) -> None:
        """Note a duty's memory as its run starts, to see whether a private run changes it."""
        self._memory_before[run.id] = memory

    def status(self, status: Status) -> Status:
        def without_error(soul: SoulStatus) -> SoulStatus:
            if not soul["last_error"]:
                return soul
            last = self.runs.last(soul["name"])
            is_private = last is None or self._is_private(last["id"])
            return soul | {"last_error": WITHHELD.format("runs")} if is_private else soul

        return status | {"alerts": self.of_alerts(status["alerts"]), "souls": list(map(without_error, status["souls"]))}

    def activity(self, activity: Activity) -> Activity:
        failures = [
            failure | {"error": WITHHELD.format("runs")} if self._is_private(failure["run"]) else failure
            for failure in activity["failures"]
        ]
        return activity | {"failures": failures, "alerts": self.of_alerts(activity["alerts"])}

    def of_alerts(self, alerts: list[A]) -> list[A]:
        private = self.alerts.private_texts() if alerts else set()
        return [alert | {"text": _withheld(alert["cause"])} if alert["text"] in private else alert for alert in alerts]

    def labels_of(self, shown: list[A]) -> Labels:
        """Give the labels of alerts as `of_alerts` shows them. A duty also chooses the cause, which always shows."""
        quoting = (a for a in shown if a["cause"].startswith("duty:") or a["text"] != _withheld(a["cause"]))
        return self.alerts.labels_of({(alert["cause"], alert["since"]) for alert in quoting})

    def denials(self, denials: list[Denial]) -> list[Denial]:
        withheld = WITHHELD.format("audit")
        return [
            denial | {"detail": withheld} if denial["run"] and self._is_private(denial["run"]) else denial
            for denial in denials
        ]

    def dead_letters(self, letters: list[DeadLetter]) -> list[DeadLetter]:
        withheld = WITHHELD.format("signals --dead")
        return [
            letter | {"reason": withheld} if self._is_private_signal(letter["id"]) else letter for letter in letters
        ]

    def memory(self, soul: str) -> Json | None:
        """Give what a soul's duty remembers, or None if a private run has had a part in it."""
        is_private = self.db.value("SELECT 1 FROM private_memory WHERE soul = ?", soul)
        return None if is_private else self.runs.memory(soul)

    def _is_private(self, id: int) -> bool:
        """Say whether a run was private. If its signal has been pruned, only a duty counts as not private."""
        if (run := self.runs.get(id)) is None:
            return True
        signal = self.signals.get(run["signal"])
        return signal.private if signal else run["kind"] != "duty"

    def _is_private_signal(self, id: str) -> bool:
        signal = self.signals.get(id)
        return signal is None or signal.private

    def _watch_memory(self, closing: Closing) -> None:
        before, after = self._memory_before.pop(closing.run.id, None), closing.result.memory
        if after is None or after == before:
            return
        if not after:
            self.db.run("DELETE FROM private_memory WHERE soul = ?", closing.run.soul)
        elif closing.cause.private:
            self.db.run("REPLACE INTO private_memory VALUES (?)", closing.run.soul)


def _withheld(cause: str) -> str:
    return f"{cause} {WITHHELD.format('status')}"
