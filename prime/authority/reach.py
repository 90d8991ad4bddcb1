"""Who holds what, with what each could borrow: by asking a soul, or by writing a folder that the soul reads.

Labels travel through a folder, so one counts only if it leads to a soul that acts beyond the Zoo unasked.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

from bridges.authority.grant import Grant, shown
from bridges.authority.grants import Grants
from bridges.declare import capability_named
from bridges.files.scope import mode_of
from bridges.host.authority import Borrowable, HolderEntry, Holdings, Scopes
from bridges.host.web_rules import READS, parse_rule
from bridges.signals.capability import may_ask

_OUTWARD = {"publish", "kapnet", "mcp", "objects"}


def survey(grants: Grants, souls: Sequence[str]) -> list[HolderEntry]:
    """Give an entry for each soul, and then for each other holder."""
    return with_reach(holdings(grants, souls), souls)


def holdings(grants: Grants, souls: Sequence[str]) -> list[Holdings]:
    """List what each soul holds, and then what each other holder does."""
    by_holder: dict[str, list[Grant]] = {soul: [] for soul in souls}
    for grant in grants.all():
        by_holder.setdefault(grant.holder, []).append(grant)
    return [
        {
            "soul": holder,
            "caps": {cap: grant.scope for cap, grant in grants.held(holder).items()},
            "approve": sorted(_waiting(grants, holder)),
            "grants": [{**shown(grant), "waits": grants.waiting_under(grant)} for grant in held],
        }
        for holder, held in by_holder.items()
    ]


def with_reach(entries: list[Holdings], souls: Sequence[str], only: str | None = None) -> list[HolderEntry]:
    """Add what each holder could borrow. It compares every pair and touches no store, so Prime runs it in a thread."""
    scopes = {entry["soul"]: entry["caps"] for entry in entries}
    leads_out = {entry["soul"] for entry in entries if _leads_out(entry)}

    @cache
    def ways_from(holder: str) -> dict[str, list[str]]:
        return {s: via for s in souls if s != holder and (via := list(_ways(scopes[holder], s, scopes[s])))}

    def reach(holder: str) -> list[Borrowable]:
        found = [(s, via) for s, via in _reach(holder, ways_from).items() if s in leads_out or "asks it" in via]
        return [{"soul": soul, "via": via, "gains": _beyond(scopes[soul], scopes[holder])} for soul, via in found]

    return [{**entry, "reach": reach(entry["soul"])} for entry in entries if only in (None, entry["soul"])]


def _waiting(grants: Grants, holder: str) -> set[str]:
    """Name the capabilities and methods of the holder whose calls wait for the operator."""
    return {
        name
        for grant in grants.live(holder)
        for name in (grant.cap, *capability_named(grant.cap).methods())
        if name in grants.approvals_on(grant)
    }


def _leads_out(entry: Holdings) -> bool:
    """Whether a stranger's words could have this holder send to a trusted party, or write somewhere outside."""
    unasked = {cap: scope for cap, scope in entry["caps"].items() if cap not in entry["approve"]}
    rules = (parse_rule(written) for cap in ("web", "network") for written in unasked.get(cap, ()))
    writes = any(rule.method and rule.method not in READS for rule in rules)
    return bool(entry["caps"].get("trusted") or writes or _OUTWARD & unasked.keys())


def _ways(mine: Scopes, soul: str, theirs: Scopes) -> Iterator[str]:
    if may_ask(mine.get("ask"), soul):
        yield "asks it"
    written = {folder: mode for folder, mode in mine.get("files", {}).items() if mode == "rw"}
    read = theirs.get("files", {})
    shared = [f for f in written if mode_of(read, f)] + [f for f in read if mode_of(written, f)]
    yield from (f"writes {folder}" for folder in dict.fromkeys(shared))


def _reach(holder: str, ways_from: Callable[[str], Mapping[str, list[str]]]) -> dict[str, list[str]]:
    """Find the souls in a holder's reach, breadth first.

    A forwarded request is held to its first sender's grant, so only a folder lengthens a chain.
    """
    reach = dict(ways_from(holder))
    queue = [(soul, via == ["asks it"]) for soul, via in reach.items()]
    seen = set(queue)
    for between, was_asked in queue:
        for soul, via in ways_from(between).items():
            only_asks = via == ["asks it"]
            if soul != holder and not (was_asked and only_asks) and (step := (soul, only_asks)) not in seen:
                reach.setdefault(soul, [f"through {between}"])
                seen.add(step)
                queue.append(step)
    return reach


def _beyond(theirs: Scopes, mine: Scopes) -> Scopes:
    return {c: s for c, s in theirs.items() if not (c in mine and capability_named(c).narrows(s, mine[c]))}
