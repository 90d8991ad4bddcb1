"""Grants that outsiders hold as sturdyrefs. A swiss number belongs to one grant, and dies with it for good."""

import hashlib
import hmac
import secrets
from collections.abc import Callable
from dataclasses import dataclass

from bridges.authority.gate import Gate
from bridges.authority.grant import Grant
from bridges.authority.grants import Grants
from bridges.declare import Run
from bridges.host import calling
from bridges.ocapn.patterns import Tethered
from bridges.ocapn.syrup import Symbol
from bridges.ocapn.vat import Broken, Ref, Vat, failure
from zoolib.clock import Clock
from zoolib.database import Database, Schema
from zoolib.errors import Denied, ZooError

PREFIX = "export:"
FAILURE_SECONDS = 3600  # The gate stops auditing a run's failures at some point. For an export, a run is this long.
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
    """Swiss numbers are derived from `secret`, so the database alone gives none away."""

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


class Presence:
    """What a sturdyref enlivens to. It takes `'describe`, or a method of its capability with JSON in a byte string."""

    def __init__(self, export: Export, gate: Gate, clock: Clock, check_open: Callable[[Run], None]) -> None:
        self._export, self._gate, self._clock, self._check_open = export, gate, clock, check_open

    def spawn(self, vat: Vat) -> Ref:
        return Tethered(vat, self._behaviour)

    async def _behaviour(self, *message: object) -> object:
        match message:
            case (Symbol(method),):
                return await calling.answer(self._call(method, b"{}", None))
            case (Symbol(method), bytes(arguments)):
                return await calling.answer(self._call(method, arguments, None))
            case (Symbol(method), bytes(arguments), Ref() as listener):
                return await calling.answer(self._call(method, arguments, listener))
        raise Broken(failure("a call is a method symbol, JSON in a byte string, and perhaps a listener"))

    async def _call(self, method: str, untrusted: bytes, listener: Ref | None) -> object:
        def emit(part: object) -> None:
            if listener:
                listener.send_only(calling.pack(part))

        grant, run = self._export.grant, self._new_run()
        try:
            if grant.state != "live":  # A later grant to the same name must not revive this reference.
                self._gate.refuse(run, grant.cap, method[:60], Denied(f"this reference is {grant.state}"))
            if method == "describe":
                return self._describe()
            self._check_open(run)
            return await self._gate.call(run, grant.cap, method, calling.unpack(untrusted), emit=emit)
        except ZooError:
            self._export.failures += 1
            raise

    def _describe(self) -> dict[str, object]:
        grant = self._export.grant
        offered = self._gate.offered(grant.holder).get(grant.cap, {})
        return {"cap": grant.cap, "scope": grant.scope, "methods": [method.schema for method in offered.values()]}

    def _new_run(self) -> Run:
        """What came from a soul's grant acts for that soul, as its helper would: with its key, and on its budget."""
        export, grant, now = self._export, self._export.grant, self._clock.now()
        if abs(now - export.counted_since) > FAILURE_SECONDS:
            export.failures, export.counted_since = 0, now
        run = Run(0, grant.root.holder, secrets.token_hex(32), counts={"failures": export.failures})
        run.helper = grant.holder if grant.parent else ""
        return run
