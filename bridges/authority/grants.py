"""Who holds what, and from whom. A holder with a colon in its name is a helper, an export or an approval."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

from bridges.authority.audit import Audit
from bridges.authority.grant import Grant
from bridges.authority.limits import Limits
from bridges.declare import APPROVED_BY_DEFAULT, capability_named
from bridges.host.authority import Scopes
from bus.signal import OPERATOR
from zoolib.clock import Clock
from zoolib.database import Database, Schema
from zoolib.errors import Denied, UsageError, suggestion
from zoolib.text import to_json

SETTINGS = "zoo.toml"  # The giver of the standing grants.
HELPER = "helper:"  # How the name of each helper starts.
MAX_HELD = 200

SCHEMA = Schema(
    "grants",
    [
        """
        CREATE TABLE grants (
            id INTEGER PRIMARY KEY AUTOINCREMENT, holder TEXT NOT NULL, cap TEXT NOT NULL, scope TEXT NOT NULL,
            giver TEXT NOT NULL, parent INTEGER, limits TEXT NOT NULL, preapproved INTEGER NOT NULL,
            used INTEGER NOT NULL DEFAULT 0, recent TEXT NOT NULL DEFAULT '[]', changed REAL NOT NULL, ended TEXT);
        CREATE INDEX grants_by_holder ON grants (holder, cap)
        """
    ],
)


def stored_loans(db: Database, cap: str) -> list[tuple[str, Any]]:
    """Read the holder and scope of each open grant that the operator gave outside zoo.toml. It writes nothing."""
    if not db.has(SCHEMA):
        return []
    sql = "SELECT holder, scope FROM grants WHERE cap = ? AND ended IS NULL AND giver = ?"
    return [(holder, json.loads(scope)) for holder, scope in db.run(sql, cap, OPERATOR)]


def stored_version(db: Database) -> tuple[int, float]:
    """Give a value that changes whenever an open grant does, without loading the grants."""
    count, changed = db.run("SELECT count(*), total(changed) FROM grants WHERE ended IS NULL").fetchone()
    return count, changed


def copy_of_grants(db: Database, scratch: Database) -> "Grants":
    """Copy the open grants into an empty database, where a change can be tried."""
    scratch.migrate(SCHEMA)
    with scratch.transaction():
        for row in db.rows("SELECT * FROM grants WHERE ended IS NULL"):
            scratch.insert("grants", **row)
    return Grants(scratch, clock := Clock(), Audit(scratch, clock))


class Grants:
    def __init__(self, db: Database, clock: Clock, audit: Audit) -> None:
        self._db, self._clock, self._audit = db, clock, audit
        self._open: dict[int, Grant] = {}  # Those that have not ended, parents first.
        self._approve: dict[str, frozenset[str]] = {}
        self.listeners: list[Callable[[], None]] = []  # Told of each change.
        self._latest = 0.0  # The last time that the clock is known to have shown.
        db.migrate(SCHEMA)
        for row in db.rows("SELECT * FROM grants WHERE ended IS NULL ORDER BY id"):
            self._open[row["id"]] = grant = Grant.from_row(row, self._open.get(row["parent"]))
            if row["parent"] and not grant.parent:  # Its own end was lost, as on a full disk, but its source's was not.
                del self._open[grant.id]
            elif grant.is_timed:
                self._latest = max(self._latest, row["changed"])

    def configure(self, caps_by_holder: Mapping[str, Scopes]) -> None:
        """Make the standing grants those of the settings. What no longer fits beneath them is revoked."""
        self._approve = {holder: frozenset(caps.get("approve", ())) for holder, caps in caps_by_holder.items()}
        wanted = {
            (holder, cap): scope
            for holder, caps in caps_by_holder.items()
            for cap, scope in caps.items()
            if scope and cap != "approve"
        }
        for grant in self.all():
            if grant.giver == SETTINGS:
                self._rescope(grant, wanted.pop((grant.holder, grant.cap), None))
            elif ":" not in grant.holder and grant.holder not in caps_by_holder:
                self.end(grant)
        for (holder, cap), scope in wanted.items():
            self._add(Grant(0, holder, cap, scope, SETTINGS))

    def all(self) -> list[Grant]:
        """List every grant that is live or spent."""
        self.lapse()
        return list(self._open.values())

    def live(self, holder: str, cap: str | None = None) -> list[Grant]:
        """List a holder's live grants.

        The standing one is first, so that a limited one is used only where it is needed.
        """
        held = [g for g in self.all() if g.holder == holder and cap in (None, g.cap) and g.state == "live"]
        return sorted(held, key=lambda grant: (bool(grant.limits), grant.giver != SETTINGS))

    def held(self, holder: str) -> Mapping[str, Grant]:
        """Give one grant for each capability, for display. Its scope is that of all the holder's grants together."""
        held: dict[str, Grant] = {}
        for grant in self.live(holder):
            first = held.get(grant.cap)
            held[grant.cap] = replace(first, scope=self.scope(holder, grant.cap)) if first else grant
        return held

    def scope(self, holder: str, cap: str) -> Any:
        scopes = [grant.scope for grant in self.live(holder, cap)]
        return reduce(capability_named(cap).join, scopes) if scopes else None

    def standing(self, holder: str) -> Scopes:
        """Give the holder's `caps` table, as the settings last gave it."""
        caps = {grant.cap: grant.scope for grant in self.live(holder) if grant.giver == SETTINGS}
        return caps | {"approve": sorted(self.approvals_of(holder))}

    def approvals_of(self, holder: str) -> frozenset[str]:
        return self._approve.get(holder, frozenset(APPROVED_BY_DEFAULT))

    def approvals_on(self, grant: Grant) -> frozenset[str]:
        """Name the capabilities and methods that need approval under this grant.

        What a soul must ask for, it must ask for wherever it got it, and so must whoever holds it from that soul.
        """
        souls = {each.holder for each in grant.lineage() if ":" not in each.holder}
        return frozenset().union(*map(self.approvals_of, {grant.root.holder, *souls}))

    def needs_approval(self, grant: Grant, method: str) -> bool:
        return not grant.preapproved and bool({grant.cap, method} & self.approvals_on(grant))

    def waiting_under(self, grant: Grant) -> list[str]:
        """Name the methods of which every call by a model waits for the operator, or if all do the capability."""
        kind = capability_named(grant.cap)
        methods = [name for name in kind.methods() if grant.has_method(name) and name not in kind.never_ask]
        asked = frozenset() if grant.preapproved else self.approvals_on(grant)
        waiting = [name for name in methods if name in kind.always_ask or {name, kind.asks_like.get(name)} & asked]
        return [grant.cap] if grant.cap in asked or (waiting and waiting == methods) else waiting

    def fate(self, holder: str, cap: str) -> str | None:
        """Say what became of the latest grant of something that is held no more."""
        row = self._db.row("SELECT ended FROM grants WHERE holder = ? AND cap = ? ORDER BY id DESC", holder, cap)
        return (row["ended"] or "spent") if row else None

    def give(self, holder: str, cap: str, scope: Any, limits: Limits | None = None, giver: str = OPERATOR) -> Grant:
        return self._add(self._checked(Grant(0, holder, cap, scope, giver, limits or Limits())))

    def lend(self, holder: str, scopes: Scopes, limits: Limits) -> None:
        """Give several grants in the operator's name, or none if there is no room for all."""
        if len(self.live(holder)) + len(scopes) > MAX_HELD:
            raise UsageError(f"{holder} may hold {MAX_HELD} grants; revoke some")
        for cap, scope in scopes.items():
            self.give(holder, cap, scope, limits)

    def derive(self, giver: str, holder: str, cap: str, scope: Any = None, limits: Limits | None = None) -> Grant:
        """Pass on a part of what `giver` holds, or with no scope the whole of its first grant."""
        kind, sources = capability_named(cap), [g for g in self.live(giver, cap) if not g.preapproved]
        scope = None if scope is None else kind.parse_scope(scope)
        for source in sources:
            if scope is None or kind.narrows(scope, source.scope):
                grant = Grant(0, holder, cap, source.scope if scope is None else scope, giver, limits or Limits())
                return self._add(self._checked(replace(grant, parent=source)))
        held = " and ".join(to_json(source.scope) for source in sources) or "none"
        raise Denied(f"{giver} can pass on only what it holds, and of {cap} it holds {held}")

    def bequeath(self, helper: str, heir: str) -> None:
        """Copy a helper's grants, beneath the nearest ancestors that will outlive it."""
        for grant in self.live(helper):
            parent = next((each for each in grant.lineage() if not each.holder.startswith(HELPER)), None)
            self._add(Grant(0, heir, grant.cap, grant.scope, helper, parent=parent))

    def preapprove(self, source: Grant, method: str, until: float) -> Grant:
        source = source.parent if source.preapproved and source.parent else source
        limits = Limits(methods=frozenset([method]), until=until)
        return self._add(Grant(0, source.holder, source.cap, source.scope, OPERATOR, limits, source, True))

    def check_rate(self, grant: Grant) -> None:
        grant.check_rate(self._clock.now())

    def use(self, grant: Grant) -> bool:
        """Count one call, and say whether that changed anything on the disk."""
        counted = [g for g in grant.lineage() if g.limits.uses is not None or g.limits.rate]
        now = self._clock.now()
        for each in counted:
            each.used += 1
            each.recent = [*each.recent, now][-each.limits.rate.calls :] if each.limits.rate else []
            self._update(each, used=each.used, recent=to_json(each.recent))
        return bool(counted)

    def refund(self, grant: Grant) -> None:
        """Take back the count of a call that has done nothing."""
        for each in grant.lineage():
            if each.limits.uses is not None or each.limits.rate:
                each.used, each.recent = each.used - 1, each.recent[:-1]
                self._update(each, used=each.used, recent=to_json(each.recent))

    async def synced(self) -> None:
        await self._db.synced()

    def revoke(self, holder: str, cap: str | None = None, id: int | None = None) -> list[Grant]:
        """End the holder's grants and all that came from them. A standing one returns with the next `configure`."""
        doomed = [g for g in self.all() if g.holder == holder and cap in (None, g.cap) and id in (None, g.id)]
        return [ended for grant in doomed for ended in self.end(grant)]

    def end(self, grant: Grant, why: str = "revoked") -> list[Grant]:
        """End a grant and all that came from it, and give them."""
        subtree = [each for each in self._open.values() if grant in each.lineage()]
        for each in subtree:  # In memory first: a full disk must not keep a grant alive.
            self._open.pop(each.id).ended = why
        self._tell()
        with self._db.transaction():
            for each in subtree:
                self._update(each, ended=why)
                self._audit.record(each.holder, why, each.cap, detail=str(each))
        return subtree

    def lapse(self) -> None:
        """Record what has expired, so that a clock that steps back revives nothing."""
        before, now = self._latest, self._clock.now()
        self._latest = now
        if now < before:
            self._rewind(before - now)
        for grant in [g for g in self._open.values() if g.limits.until is not None and g.limits.until <= now]:
            self.end(grant, "expired")

    def prune(self, before: float) -> None:
        for row in self._db.rows("SELECT id FROM grants WHERE ended IS NULL AND used AND changed < ?", before):
            if (grant := self._open.get(row["id"])) and grant.state == "spent":
                self.end(grant, "spent")
        self._db.run("DELETE FROM grants WHERE ended IS NOT NULL AND changed < ?", before)

    def _rewind(self, seconds: float) -> None:
        """Follow a clock that has stepped back. Each grant keeps the time that it had left, and gains none."""
        timed = [grant for grant in self._open.values() if grant.is_timed]
        for grant in timed:
            grant.limits = replace(grant.limits, until=grant.limits.until and grant.limits.until - seconds)
            grant.recent = [moment - seconds for moment in grant.recent]
        for grant in timed:
            self._update(grant, limits=grant.as_row()["limits"], recent=to_json(grant.recent))

    def _checked(self, grant: Grant) -> Grant:
        kind = capability_named(grant.cap)
        if not (scope := kind.parse_scope(grant.scope)):
            raise UsageError(f"{to_json(scope)} grants nothing of {grant.cap}")
        if unknown := (grant.limits.methods or frozenset()) - kind.methods().keys():
            method = min(unknown)[:40]
            raise UsageError(f"{grant.cap} has no method {method!r}. {suggestion(method, kind.methods())}")
        if len(self.live(grant.holder)) >= MAX_HELD:
            raise UsageError(f"{grant.holder} holds {MAX_HELD} grants already; revoke some")
        return replace(grant, scope=scope)

    def _add(self, grant: Grant) -> Grant:
        with self._db.transaction():
            grant.id = self._db.insert("grants", **grant.as_row(), changed=self._clock.now())
            self._audit.record(grant.holder, "granted", grant.cap, detail=str(grant))
        self._open[grant.id] = grant
        self._tell()
        return grant

    def _rescope(self, grant: Grant, scope: Any) -> None:
        if not scope:
            self.end(grant)
        elif scope != grant.scope:
            for child in [g for g in self._open.values() if g.parent is grant]:
                if not capability_named(grant.cap).narrows(child.scope, scope):
                    self.end(child)
            grant.scope = scope
            with self._db.transaction():
                self._update(grant, scope=to_json(scope))
                self._audit.record(grant.holder, "granted", grant.cap, detail=str(grant))
            self._tell()

    def _tell(self) -> None:
        for listener in self.listeners:
            listener()

    def _update(self, grant: Grant, **columns: object) -> None:
        sql = f"UPDATE grants SET {', '.join(f'{name} = ?' for name in columns)}, changed = ? WHERE id = ?"
        self._db.run(sql, *columns.values(), self._clock.now(), grant.id)
