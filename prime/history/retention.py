"""Decides whether the wall clock may be believed for pruning, which cannot be undone."""

from zoolib.database import Database, Schema

LONGEST_LEAP = 86400
ROUNDS_OF_DOUBT = 24

SCHEMA = Schema("ageing", ["CREATE TABLE ageing (believed REAL NOT NULL, doubts INTEGER NOT NULL)"])


class PruningClock:
    """Believes a leap forward only once it has lasted, since a wrong clock would make all history look old."""

    def __init__(self, db: Database, now: float) -> None:
        self._db = db
        db.migrate(SCHEMA)
        if db.value("SELECT 1 FROM ageing") is None:
            db.insert("ageing", believed=now, doubts=0)

    def believes(self, now: float) -> bool:
        """Say whether to prune by this time. Ask once in each round of pruning."""
        believed, doubts = self._db.run("SELECT believed, doubts FROM ageing").fetchone()
        is_believed = now - believed <= LONGEST_LEAP or doubts >= ROUNDS_OF_DOUBT
        state = (now, 0) if is_believed else (believed, doubts + 1)
        self._db.run("UPDATE ageing SET believed = ?, doubts = ?", *state)
        return bool(is_believed)
