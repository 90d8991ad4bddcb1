"""Holds queued signals back while they wait for a model or a budget."""

from dataclasses import dataclass

from bus.delivery import Delivery
from bus.requests import Lack
from zoolib.database import Database
from zoolib.text import to_json

_IS_PAUSED = "(pause > 0 AND ? - last_wait BETWEEN 0 AND pause)"  # A clock that steps back ends a pause.


@dataclass(frozen=True)
class Waiting:
    """The signals of one soul that are set aside for one reason."""

    soul: str
    lack: Lack
    signals: int
    since: float
    is_paused: bool  # Whether every one of them is.


class SetAside:
    """Sets queued signals aside while they wait for a model or a budget, and resumes them."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add(
        self, delivery: Delivery, lack: Lack, now: float, *, pause: float = 0, terms: str = "", counts: bool = False
    ) -> None:
        """Keep signals queued, but let others pass them until they are resumed.

        They wait at least `pause` seconds. `terms` names the budget that refused them. `counts` adds to their waits.
        """
        sql = """UPDATE deliveries SET lack = ?, first_wait = coalesce(first_wait, ?), last_wait = ?, pause = ?,
            terms = ?, waits = waits + ? WHERE soul = ? AND seq = ?"""
        rows = [(lack, now, now, pause, terms, counts, delivery.soul, seq) for seq in delivery.signals]
        self._db.connection.executemany(sql, rows)

    def has(self, id: str) -> bool:
        sql = "SELECT 1 FROM deliveries JOIN signals USING (seq) WHERE id = ? AND lack IS NOT NULL"
        return bool(self._db.value(sql, id))

    def waits_of(self, delivery: Delivery) -> tuple[int, float | None]:
        """Say how many waits of these signals have counted, and when the first of any kind began."""
        sql = """SELECT coalesce(max(waits), 0), min(first_wait) FROM deliveries
            WHERE soul = ? AND seq IN (SELECT value FROM json_each(?))"""
        waits, since = self._db.run(sql, delivery.soul, to_json(list(delivery.signals))).fetchone()
        return waits, since

    def waiting(self, now: float) -> list[Waiting]:
        sql = f"""SELECT soul, lack, count(*), min(first_wait), min({_IS_PAUSED}) FROM deliveries
            WHERE lack IS NOT NULL GROUP BY soul, lack"""
        return [Waiting(*row) for row in self._db.run(sql, now)]

    def resume_for_model(self, soul: str, now: float) -> int:
        return self._resume(soul, f"lack = 'model' AND NOT {_IS_PAUSED}", now)

    def resume_for_budget(self, soul: str, terms: str) -> int:
        """Resume the signals that a budget on other terms than these has refused."""
        return self._resume(soul, "lack = 'budget' AND terms != ?", terms)

    def resume_overdue(self, soul: str, before: float) -> int:
        return self._resume(soul, "lack IS NOT NULL AND first_wait <= ?", before)

    def _resume(self, soul: str, condition: str, *values: object) -> int:
        return self._db.run(f"UPDATE deliveries SET lack = NULL WHERE soul = ? AND {condition}", soul, *values).rowcount
