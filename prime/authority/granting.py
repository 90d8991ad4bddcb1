"""What `zoo grant` and `zoo revoke` do, whether the Zoo is up or down.

A plain grant to a soul is a setting, so zoo.toml stays the one place that says what a soul holds for good.
Any other grant lives in the database.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, cast, get_args, get_origin

from bridges.authority.audit import Audit
from bridges.authority.checkpoints import Checkpoints
from bridges.authority.grant import shown
from bridges.authority.grants import SETTINGS, Grants
from bridges.authority.limits import Limits, Rate
from bridges.declare import Capability, capability_named
from bridges.files.scope import ROOTS
from bridges.files.service import end_loans_outside
from bridges.host.authority import HolderEntry, NewGrant, Scopes, ShownGrant
from bridges.host.paths import Home
from bus.signal import LOCAL, NAME
from prime.authority.names import Names
from prime.authority.reach import holdings, with_reach
from prime.control.api import GrantApi
from prime.home.setup import prime_key
from prime.settings.folders import unknown_folder
from prime.settings.load import load
from prime.settings.schema import Settings
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import UsageError, ZooError, suggestion

EXPORT = re.compile(rf"export:{NAME.pattern}")


def standing_caps(settings: Settings) -> dict[str, Scopes]:
    caps = {name: soul.caps.model_dump() for name, soul in settings.fleet.items()}
    return caps | {LOCAL: settings.local.caps.model_dump()}


def _nothing_like(scope: object) -> object:
    """Give the setting that grants nothing in the place of this one."""
    return type(scope)() if isinstance(scope, list | dict) else False


def _as_list(value: Any, *, numbers: bool = False) -> Any:
    """Turn words or numbers, separated by commas or spaces, into a list. `POST example.org/path` is one item."""
    if type(value) not in (str, int):
        return value
    words = re.findall(r"(?:(?:GET|POST|PUT|PATCH|DELETE) +|(?:[A-Z-]+|\*) +(?=[^\s,]*/))?[^\s,]+", str(value))
    return [int(word) if numbers and word.isdecimal() and len(word) < 20 else word for word in words]


@dataclass
class Granting(GrantApi):
    home: Home
    settings: Settings
    grants: Grants
    db: Database
    clock: Clock
    reload: Callable[[], Awaitable[object]]  # Brings the grants into line with zoo.toml.

    async def caps(self, soul: str | None = None) -> list[HolderEntry]:
        holder, souls = soul and self._holder(soul), list(self.settings.fleet)
        return await asyncio.to_thread(with_reach, holdings(self.grants, souls), souls, holder)

    async def grant(
        self,
        soul: str,
        cap: str,
        value: Any = True,
        seconds: float | None = None,
        uses: int | None = None,
        rate: str | None = None,
        methods: list[str] | None = None,
        source: str | None = None,
        add: bool = False,
    ) -> NewGrant:
        holder = soul if EXPORT.fullmatch(soul) else self._holder(soul)
        until = None if seconds is None else self.clock.now() + seconds
        limits = Limits(frozenset(methods) if methods else None, uses, until, Rate.parse(rate) if rate else None)
        before = self.grants.standing(holder).get(cap)
        if not (limits or source or ":" in holder):
            return await self._grant_for_good(holder, cap, value, before, add)
        if holder not in self.settings.fleet and not EXPORT.fullmatch(holder):
            raise UsageError(f"{holder} cannot be given such a grant; give it to a soul or an export")
        kind = capability_named(cap)
        if source and self._holder(source) == holder:
            raise UsageError(f"{holder} cannot be its own source; leave out --from")
        if source:
            part = None if value is True else self._scope(cap, value, before)
            grant = self.grants.derive(self._holder(source), holder, cap, part, limits)
        else:
            grant = self.grants.give(holder, cap, self._scope(cap, value, before), limits)
        is_moot = bool(limits and before and not add and kind.narrows(grant.scope, before))
        if is_moot:  # Beside a standing grant that covers it, the limit would limit nothing.
            await self._set(holder, cap, _nothing_like(before))
        return cast(NewGrant, {**shown(grant), "replaced": before if is_moot else None})

    async def revoke(self, soul: str, cap: str, id: int | None = None) -> list[ShownGrant]:
        holder = self._holder(soul)
        if cap == "approve":
            raise UsageError(f"approve is no power; set the list with `zoo grant {holder} approve '[\"publish\"]'`")
        capability_named(cap)
        standing = self.grants.standing(holder).get(cap)
        ended = self.grants.revoke(holder, cap, id)
        try:
            if standing and any(grant.giver == SETTINGS for grant in ended):
                await self._set(holder, cap, _nothing_like(standing))
        except (ZooError, OSError) as error:
            raise UsageError(f"{cap} is revoked only until the next reload or restart, because {error}") from None
        return [shown(grant) for grant in ended]

    async def revoke_tools(self, server: str) -> list[str]:
        """End each grant of an MCP server's tools, and give the names of those who held one.

        A loan cannot be narrowed, so one that also names other tools ends whole.
        """
        prefix, holders = f"{server}/", set()
        for loan in self.grants.all():
            is_loan = loan.cap == "mcp" and loan.giver != SETTINGS and not loan.ended
            if is_loan and any(tool.startswith(prefix) for tool in loan.scope):
                holders |= {ended.holder for ended in self.grants.end(loan)}
        for name, soul in self.settings.souls.items():
            tools = soul.caps.model_dump()["mcp"]
            if (others := [tool for tool in tools if not tool.startswith(prefix)]) != tools:
                await self._set(name, "mcp", others)
                holders.add(name)
        return sorted(holders)

    async def _grant_for_good(self, holder: str, cap: str, value: Any, before: Any, add: bool) -> NewGrant:
        if cap != "approve":
            value = self._scope(cap, value, before)
            value = capability_named(cap).join(before, value) if add and before else value
        elif not isinstance(value := _as_list(value), list):
            raise UsageError('approve is a list of capabilities and methods, such as ["publish", "file_write"]')
        elif add:
            value = [*(before or ()), *value]
        await self._set(holder, cap, value)
        if not add:
            for loan in self.grants.all():
                if (loan.holder, loan.cap) == (holder, cap) and loan.giver != SETTINGS:
                    self.grants.end(loan)
        narrows = Capability.narrows if cap == "approve" else capability_named(cap).narrows
        replaced = before if before and value and not (add or narrows(before, value)) else None
        return {"soul": holder, "cap": cap, "scope": value, "from": SETTINGS, "limits": "", "replaced": replaced}

    async def _set(self, holder: str, cap: str, value: Any) -> None:
        from prime.settings import edit

        table = (LOCAL,) if holder == LOCAL else ("peers", holder[1:]) if holder[0] == "@" else ("souls", holder)
        await asyncio.to_thread(edit.change, self.home, {(*table, "caps", cap): value})
        await self.reload()

    def _scope(self, cap: str, value: Any, before: Any) -> Any:
        """Parse a value, and check the names in it. An entry that was held `before` may stay."""
        kind = capability_named(cap)
        if any(get_origin(form) is list for form in (kind.scope, *get_args(kind.scope))):
            value = _as_list(value, numbers=cap == "publish")
        scope = kind.parse_scope(value)
        if cap == "files" and (fault := unknown_folder(self.settings, scope)):
            raise UsageError(f"files: {fault}")
        names = Names(self.home, self.settings, self.grants, self.db)
        for entry in scope if isinstance(scope, list) else ():
            if not (isinstance(before, list) and entry in before):
                names.require(cap, entry)
        if cap == "ask":
            return [n if n in ("*", "operator") or "@" in n else self.settings.soul_named(n) for n in scope]
        return scope

    def _holder(self, given: str) -> str:
        if ":" not in given and "@" not in given:
            return LOCAL if given.lower() == LOCAL else self.settings.soul_named(given)
        others = {grant.holder for grant in self.grants.all() if grant.holder not in self.settings.fleet}
        if given not in others:
            raise UsageError(
                f"no export, helper or peer named {given[:60]!r} holds anything. {suggestion(given, others)}"
            )
        return given


@contextmanager
def while_down(home: Home, settings: Settings) -> Iterator[Granting]:
    """Open the grants of a Zoo that is down. The caller keeps Prime from starting meanwhile."""
    roots, clock = settings.paths.under(home), Clock()
    with closing(Database(roots.database)) as db:
        checkpoints = Checkpoints(audit := Audit(db, clock), roots.private, prime_key(roots))
        last, grants = checkpoints.start(), Grants(db, clock, audit)
        peers = {g.holder: grants.standing(g.holder) for g in grants.all() if g.holder[0] == "@"}  # Prime's to say.

        async def reload() -> None:
            grants.configure(peers | standing_caps(load(home)))

        grants.configure(peers | standing_caps(settings))
        end_loans_outside(grants, [*ROOTS, *settings.folders])
        yield Granting(home, settings, grants, db, clock, reload)
        checkpoint = checkpoints.following(last)
    checkpoints.write(checkpoint)
