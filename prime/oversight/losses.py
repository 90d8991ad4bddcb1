"""Says which stored data new settings would drop, without dropping it.

Each function foresees the `commit` of one service. A test fails when a service gains a `commit` that is not weighed.
"""

import json
from collections import Counter
from collections.abc import Iterator

from bridges.activitypub.store import FediverseStore
from bridges.authority.grants import Grants
from bridges.dataspace.space import matches
from bridges.mcp.catalog import Catalog
from bridges.peers.envelope import peer_of
from bridges.peers.queue import PeerQueue
from bridges.schedule.capability import Scheduling
from bridges.schedule.store import JobStore
from bridges.signals.capability import may_ask
from bus import requests
from bus.log import SignalLog
from identities.nostr import nip19
from prime.history.figures import DAY
from prime.settings.schema import Settings
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.text import counted


def losses(old: Settings, new: Settings, db: Database, grants: Grants, now: float) -> Iterator[str]:
    """`grants` are those of the new settings."""
    yield from _requests(old, new, db, grants)
    yield from _own_jobs(new, db, grants)
    yield from _facts(db, grants)
    yield from _letters(new, db)
    yield from _followers(new, db)
    yield from _approved_tools(new, db)
    before, after = (each.nostr.operator and nip19.parse_public(each.nostr.operator) for each in (old, new))
    if before and before != after:
        yield "the waiting commands of the former Nostr operator, and the unsent messages to them"
    for platform, chat in old.gateway.platforms.items():
        if chat.operator and chat.operator != getattr(new.gateway.platforms.get(platform), "operator", None):
            yield f"the pairing of {chat.operator} on {platform}, with its waiting commands and unsent messages"
    if (days := new.oversight.keep_days) < old.oversight.keep_days:
        runs = db.value("SELECT count(*) FROM runs WHERE started < ?", now - days * DAY)
        yield f"within the hour, all history older than {counted(days, 'day')}: now {counted(runs, 'run')}"
    if new.changes.max_mb < old.changes.max_mb:
        yield f"the oldest versions of files that `zoo undo` needs, beyond {new.changes.max_mb:,} MB"


def _requests(old: Settings, new: Settings, db: Database, grants: Grants) -> Iterator[str]:
    if not db.has(requests.SCHEMA):  # The Zoo has not run since an upgrade.
        return iter(())
    gone = old.souls.keys() - new.souls.keys()
    ended = Counter(
        receiver
        for _, sender, receiver in SignalLog(db).requests.with_senders()
        if receiver in gone or (peer_of(sender) and not may_ask(grants.scope(sender, "ask"), receiver))
    )
    return (f"{counted(count, 'open request')} to {soul}" for soul, count in ended.items())


def _own_jobs(new: Settings, db: Database, grants: Grants) -> Iterator[str]:
    """A soul that is only switched off keeps its jobs."""
    keepers = {grant.holder for grant in grants.all() if grant.cap == Scheduling.key} | (new.souls.keys() - new.fleet)
    paused = Counter(job.soul for job in JobStore(db).own() if job.state == "active" and job.soul not in keepers)
    return (
        f"the runs of {counted(count, 'job')} that {soul} has set, which would be paused"
        for soul, count in paused.items()
    )


def _facts(db: Database, grants: Grants) -> Iterator[str]:
    retracted = Counter(
        author
        for fact, author in db.run("SELECT fact, author FROM facts")
        if not any(
            matches(each, json.loads(fact)) for each in (grants.scope(author, "dataspace") or {}).get("assert", [])
        )
    )
    return (f"{counted(count, 'durable fact')} of {author}" for author, count in retracted.items())


def _letters(new: Settings, db: Database) -> Iterator[str]:
    for peer in sorted(PeerQueue(db, Clock()).peers() - new.peers.by_name.keys()):
        yield f"the signals that wait for the peer {peer}, and the requests that it has not answered"


def _followers(new: Settings, db: Database) -> Iterator[str]:
    for soul in new.activitypub.actors:
        if count := sum(new.activitypub.blocks(each["actor"]) for each in FediverseStore(db).followers(soul)):
            yield f"{counted(count, 'blocked follower')} of {soul}"


def _approved_tools(new: Settings, db: Database) -> Iterator[str]:
    approved = Counter(tool.server for tool in Catalog(db).tools.values() if tool.approved)
    for server in sorted(approved.keys() - new.mcp.servers.keys()):
        yield f"your approval of {counted(approved[server], 'tool')} of the MCP server {server}"
