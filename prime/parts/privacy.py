"""Withholds whatever may quote a private conversation from the shared folder, and from the souls that write there."""

from typing import TYPE_CHECKING, Any

from bridges.declare import Run
from bus.database import Row, Schema
from prime.attempt import Closing
from prime.part import Part

if TYPE_CHECKING:
    from prime.zoo import Zoo

WITHHELD = "(private; see `zoo {}`)"

SCHEMA = Schema("privacy", ["CREATE TABLE private_memory (soul TEXT PRIMARY KEY)"])


class Privacy(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        zoo.db.migrate(SCHEMA)
        self._memory_before: dict[int, Any] = {}  # By run.
        zoo.events.run_closed.listen(self._watch_memory)

    def brief(self, run: Run, order: dict[str, Any]) -> None:
        self._memory_before[run.id] = order["memory"]

    def status(self, status: dict[str, Any]) -> dict[str, Any]:
        def without_error(soul: Row) -> Row:
            sql = "SELECT id FROM runs WHERE soul = ? AND outcome IS NOT NULL ORDER BY id DESC LIMIT 1"
            is_private = soul["last_error"] and self._is_private(self.zoo.db.value(sql, soul["name"]))
            return soul | {"last_error": WITHHELD.format("runs")} if is_private else soul

        return status | {"alerts": self.alerts(status["alerts"]), "souls": list(map(without_error, status["souls"]))}

    def activity(self, activity: dict[str, Any]) -> dict[str, Any]:
        failures = self.of_runs(activity["failures"], "error")
        return activity | {"failures": failures, "alerts": self.alerts(activity["alerts"])}

    def alerts(self, alerts: list[Row]) -> list[Row]:
        private = self.zoo.alerts.private_texts() if alerts else set()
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
        is_private = self.zoo.db.value("SELECT 1 FROM private_memory WHERE soul = ?", soul)
        return None if is_private else self.zoo.runs.memory(soul)

    def _is_private(self, run: int) -> bool:
        """If a run's signal has been pruned, only a duty counts as not private."""
        sql = """SELECT coalesce(private, kind != 'duty') FROM runs LEFT JOIN signals ON signals.id = runs.signal
            WHERE runs.id = ?"""
        return bool(self.zoo.db.value(sql, run) != 0)

    def _is_private_signal(self, id: str | None) -> bool:
        return bool(self.zoo.db.value("SELECT private FROM signals WHERE id = ?", id) != 0)

    def _watch_memory(self, closing: Closing) -> None:
        before, after = self._memory_before.pop(closing.run.id, None), closing.result.memory
        if after is None or after == before:
            return
        if not after:
            self.zoo.db.run("DELETE FROM private_memory WHERE soul = ?", closing.run.soul)
        elif closing.cause.private:
            self.zoo.db.run("REPLACE INTO private_memory VALUES (?)", closing.run.soul)
