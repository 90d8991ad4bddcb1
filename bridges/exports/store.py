"""Stores the grants that outsiders hold as sturdyrefs. A swiss number belongs to one grant, and ends with it."""

import hashlib
import hmac
import secrets
from dataclasses import dataclass

from bridges.authority.grant import Grant
from bridges.authority.grants import Grants
from zoolib.database import Database, Schema

PREFIX = "export:"
SCHEMA = Schema("exports", ["CREATE TABLE exports (grant_id INTEGER PRIMARY KEY, nonce BLOB NOT NULL)"])


@dataclass(eq=False)
class Export:
    grant: Grant
    swiss: bytes
    failures: int = 0
    counted_since: float = 0

    @property
    def name(self) -> str:
        return self.grant.holder.removeprefix(PREFIX)

    def __repr__(self) -> str:
        return f"Export({self.name})"


class Exports:
    """Finds exports by swiss number. The numbers are derived from `secret`, so the database alone gives none away."""

    def __init__(self, db: Database, grants: Grants, secret: bytes) -> None:
        self._db, self._grants, self._secret = db, grants, secret
        self._by_digest: dict[bytes, Export] = {}
        db.migrate(SCHEMA)
        standing = {grant.id: grant for grant in grants.all() if grant.holder.startswith(PREFIX)}
        for row in db.rows("SELECT * FROM exports"):
            if row["grant_id"] in standing:
                self._keep(standing[row["grant_id"]], row["nonce"])
            else:
                db.run("DELETE FROM exports WHERE grant_id = ?", row["grant_id"])

    def add(self, grant: Grant) -> Export:
        self._db.run("REPLACE INTO exports VALUES (?, ?)", grant.id, nonce := secrets.token_bytes(32))
        return self._keep(grant, nonce)

    def live(self) -> list[Export]:
        self._grants.lapse()
        self._by_digest = {digest: each for digest, each in self._by_digest.items() if not each.grant.ended}
        return [each for each in self._by_digest.values() if each.grant.state == "live"]

    def find(self, untrusted_swiss: bytes) -> Export | None:
        self._grants.lapse()
        found = self._by_digest.get(hashlib.sha256(untrusted_swiss).digest())
        return found if found and found.grant.state == "live" else None

    def _keep(self, grant: Grant, nonce: bytes) -> Export:
        swiss = hmac.digest(self._secret, b"sturdyref" + nonce, "sha256")
        export = self._by_digest[hashlib.sha256(swiss).digest()] = Export(grant, swiss)
        return export
