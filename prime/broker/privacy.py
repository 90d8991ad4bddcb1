"""Withholds whatever may quote a private conversation from the shared folder, and from the souls that write there."""

from dataclasses import dataclass
from typing import Any

from bridges.declare import Run
from bridges.host.alerts import Alerts
from bridges.host.events import Events
from bridges.host.messages import Alert, Json
from bridges.host.result import Closing
from bridges.host.service import Service
from bridges.host.status import SoulStatus, Status
from prime.history.runs import Runs
from zoolib.database import Database, Row, Schema

WITHHELD = "(private; see `zoo {}`)"

SCHEMA = Schema("privacy", ["CREATE TABLE private_memory (soul TEXT PRIMARY KEY)"])


@dataclass(eq=False)
class Privacy(Service):
    db: Database
    events: Events
    alerts: Alerts
    runs: Runs

    def __post_init__(self) -> None:
        self.db.migrate(SCHEMA)
        self._memory_before: dict[int, Any] = {}  # By run.
        self.events.run_closed.listen(self._watch_memory)

    def watch(self, run: Run, memory: Json) -> None:
        """Note a duty's memory as its run starts, to see whether a private run changes it."""
        self._memory_before[run.id] = memory

    def status(self, status: Status) -> Status:
        def without_error(soul: SoulStatus) -> SoulStatus:
            sql = "SELECT id FROM runs WHERE soul = ? AND outcome IS NOT NULL ORDER BY id DESC LIMIT 1"
            is_private = soul["last_error"] and self._is_private(self.db.value(sql, soul["name"]))
            return soul | {"last_error": WITHHELD.format("runs")} if is_private else soul

        return status | {"alerts": self.of_alerts(status["alerts"]), "souls": list(map(without_error, status["souls"]))}

    def activity(self, activity: dict[str, Any]) -> dict[str, Any]:
        failures = self.of_runs(activity["failures"], "error")
        return activity | {"failures": failures, "alerts": self.of_alerts(activity["alerts"])}

    def of_alerts(self, alerts: list[Alert]) -> list[Alert]:
        private = self.alerts.private_texts() if alerts else set()
        return [
            alert | {"text": f"{alert['cause']} {WITHHELD.format('status')}"} if alert["text"] in private else alert
            for alert in alerts
        ]

    def of_runs(self, rows: list[Row], field: str) -> list[Row]:
        """Withhold a field of each row whose `run` was private."""
        withheld = {field: WITHHELD.format("audit" if field == "detail" else "runs")}
        return [row | withheld if row["run"] and self._is_private(row["run"]) else row for row in rows]

    def dead_letters(self, letters: list[Row]) -> list[Row]:
        withheld = {"reason": WITHHELD.format("signals --dead")}
        return [letter | withheld if self._is_private_signal(letter["id"]) else letter for letter in letters]

    def memory(self, soul: str) -> Any:
        """Give what a soul's duty remembers, or None if a private run has had a part in it."""
        is_private = self.db.value("SELECT 1 FROM private_memory WHERE soul = ?", soul)
        return None if is_private else self.runs.memory(soul)

    def _is_private(self, run: int) -> bool:
        """If a run's signal has been pruned, only a duty counts as not private."""
        sql = """SELECT coalesce(private, kind != 'duty') FROM runs LEFT JOIN signals ON signals.id = runs.signal
            WHERE runs.id = ?"""
        return bool(self.db.value(sql, run) != 0)

    def _is_private_signal(self, id: str | None) -> bool:
        return bool(self.db.value("SELECT private FROM signals WHERE id = ?", id) != 0)

    def _watch_memory(self, closing: Closing) -> None:
        before, after = self._memory_before.pop(closing.run.id, None), closing.result.memory
        if after is None or after == before:
            return
        if not after:
            self.db.run("DELETE FROM private_memory WHERE soul = ?", closing.run.soul)
        elif closing.cause.private:
            self.db.run("REPLACE INTO private_memory VALUES (?)", closing.run.soul)
