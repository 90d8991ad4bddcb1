"""Alerts. One cause gives one alert, which stays until its cause is gone."""

import logging
import re
from collections.abc import Collection, Mapping
from typing import cast

from bridges.host.events import Events
from bridges.host.messages import Alert
from bus.labels import NONE, Labels, joined
from zoolib.clock import Clock
from zoolib.database import Database, Schema
from zoolib.text import one_line, to_json

SCHEMA = Schema(
    "alerts",
    [
        """
        CREATE TABLE alerts (
            id INTEGER PRIMARY KEY AUTOINCREMENT, cause TEXT NOT NULL, soul TEXT, text TEXT NOT NULL,
            fault INTEGER NOT NULL, since REAL NOT NULL, expires REAL, cleared REAL);
        CREATE UNIQUE INDEX open_alerts ON alerts (cause) WHERE cleared IS NULL
        """,
        "ALTER TABLE alerts ADD COLUMN work TEXT",
        "ALTER TABLE alerts ADD COLUMN private INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE alerts ADD COLUMN labels TEXT NOT NULL DEFAULT ''",
        """
        ALTER TABLE alerts ADD COLUMN run INTEGER;
        UPDATE alerts SET run = CAST(substr(text, 5) AS INTEGER) WHERE cause LIKE 'failing:%' AND text LIKE 'Run %'
        """,
        "ALTER TABLE alerts ADD COLUMN notices TEXT NOT NULL DEFAULT '[]'",
    ],
)

log = logging.getLogger(__name__)


class Alerts:
    def __init__(self, db: Database, clock: Clock, events: Events) -> None:
        self._db, self._clock, self._events = db, clock, events
        db.migrate(SCHEMA)

    def hold(
        self,
        cause: str,
        text: str,
        *,
        soul: str | None = None,
        fault: bool = False,
        seconds: float | None = None,
        work: str | None = None,
        run: int | None = None,
        private: bool = False,
        labels: Labels = NONE,
    ) -> None:
        """Raise an alert, or update the open one. A `fault` makes the Zoo unhealthy. `seconds` lets it lapse.

        The text is all that most readers see, so it is made to name the soul. `work` is kept for `raised_by`,
        and `run` for `runs`.
        A `private` text may quote a conversation, and is shown only to the operator. A soul that reads the text gets
        its `labels`, which only rise while the alert is open.
        """
        is_named = not soul or re.search(rf"(?<![\w/.-]){re.escape(soul)}(?![\w/`-])", text[:200], re.IGNORECASE)
        now, text = self._clock.now(), one_line(text if is_named else f"{soul}: {text}", 600)
        expires = seconds and now + seconds
        is_open = "cause = ? AND cleared IS NULL"
        dumped = (Labels.load(self._db.value(f"SELECT labels FROM alerts WHERE {is_open}", cause)) | labels).dump()
        sql = f"UPDATE alerts SET text = ?, expires = ?, work = ?, run = ?, private = ?, labels = ? WHERE {is_open}"
        if not self._db.run(sql, text, expires, work, run, private, dumped, cause).rowcount:
            alert: Alert = {"cause": cause, "soul": soul, "text": text, "fault": fault, "since": now}
            self._db.insert("alerts", **alert, expires=expires, work=work, run=run, private=private, labels=dumped)
            log.warning("alert %s: %s", cause, text)
            self._db.after_commit(lambda: self._events.alert.publish(alert))
            self._changed()

    def clear(self, cause: str) -> None:
        self._close("cause = ?", cause)

    def lapse(self) -> None:
        """Close the alerts whose time is up.

        One from the future is dated anew, or a clock that steps back would keep it up for as much longer.
        """
        now = self._clock.now()
        if self._db.value("SELECT 1 FROM alerts WHERE cleared IS NULL AND (expires < ?1 OR since > ?1)", now):
            sql = "UPDATE alerts SET expires = expires - since + ?1, since = ?1 WHERE cleared IS NULL AND since > ?1"
            self._db.run(sql, now)
            self._close("expires < ?", now)

    def replace(self, prefix: str, texts: Mapping[str, str], *, soul: str | None = None) -> None:
        """Make `texts` the only open alerts whose causes start with `prefix`."""
        for alert in self.open():
            if alert["cause"].startswith(prefix) and alert["cause"].removeprefix(prefix) not in texts:
                self.clear(alert["cause"])
        for cause, text in texts.items():
            self.hold(prefix + cause, text, soul=soul)

    def open(self) -> list[Alert]:
        rows = self._db.rows("SELECT cause, soul, text, fault, since FROM alerts WHERE cleared IS NULL ORDER BY cause")
        return [cast(Alert, row | {"fault": bool(row["fault"])}) for row in sorted(rows, key=lambda row: row["since"])]

    def private_texts(self) -> set[str]:
        return {text for (text,) in self._db.run("SELECT text FROM alerts WHERE private")}

    def labels_of(self, raised: Collection[tuple[str, float | None]]) -> Labels:
        """Give the labels of some alerts together. Each is named by its cause and the time at which it was raised."""
        rows = self._db.run("SELECT cause, since, labels FROM alerts WHERE labels != ''") if raised else ()
        return joined(Labels.load(labels) for cause, since, labels in rows if (cause, since) in raised)

    def raised_by(self, prefix: str) -> dict[str, str | None]:
        """Maps each open cause that starts with `prefix` to the work that raised it."""
        rows = self._db.run("SELECT cause, work FROM alerts WHERE cleared IS NULL")
        return {cause: work for cause, work in rows if cause.startswith(prefix)}

    def runs(self) -> dict[str, int]:
        """Maps each open cause that a run raised to the latest such run."""
        return dict(self._db.run("SELECT cause, run FROM alerts WHERE cleared IS NULL AND run"))

    def keep_notices(self, cause: str, ids: list[str]) -> None:
        """Note the signals on which the run of an open alert failed, so that it can be retried."""
        self._db.run("UPDATE alerts SET notices = ? WHERE cause = ? AND cleared IS NULL", to_json(ids), cause)

    def notices_of(self, run: int) -> list[str]:
        sql = "SELECT value FROM alerts, json_each(notices) WHERE cleared IS NULL AND run = ?"
        return [id for (id,) in self._db.run(sql, run)]

    def prune(self, before: float) -> None:
        self._db.run("DELETE FROM alerts WHERE cleared < ?", before)

    def _close(self, condition: str, value: object) -> None:
        if self._db.value(f"SELECT 1 FROM alerts WHERE cleared IS NULL AND {condition}", value):
            self._db.run(
                f"UPDATE alerts SET cleared = ? WHERE cleared IS NULL AND {condition}", self._clock.now(), value
            )
            self._changed()

    def _changed(self) -> None:
        self._db.after_commit(lambda: self._events.changed.publish(None))
