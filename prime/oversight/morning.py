"""Sends the operator one message a day that says what ran, failed, cost and waits. No soul and no model has a part."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, time, tzinfo

from bridges.fleet.api import SoulActivity
from bridges.host.api import Config
from bridges.host.delivery import NOSTR, ReplyTo
from bridges.host.schedule import Schedule
from bridges.host.service import Service
from bridges.inbox.service import OperatorInbox
from bridges.inbox.store import Draft
from bus.signal import PRIME
from prime.history import digest
from prime.history.figures import DAY
from prime.settings.morning import NEVER, PAIRED, Morning
from prime.settings.schema import Settings
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.database import Database, Schema
from zoolib.text import counted, dollars, one_line

LOOK_SECONDS = 30  # The wall clock can jump.
QUOTED_CHARS = 200

# Its one row has the day of the last message, and the moment up to which that one told. At first the day is empty.
SCHEMA = Schema("morning", ["CREATE TABLE morning (day TEXT NOT NULL, until REAL NOT NULL)"])


@dataclass(eq=False)
class MorningMessage(Service):
    settings: Config[Settings]
    db: Database
    clock: Clock
    inbox: OperatorInbox
    is_paired: Callable[[str], bool]  # Whether anyone is, on a chat platform.

    def __post_init__(self) -> None:
        self.db.migrate(SCHEMA)
        self.db.run("INSERT INTO morning SELECT '', ? WHERE NOT EXISTS (SELECT 1 FROM morning)", self.clock.now())
        self._bell = Bell()

    def configure(self) -> None:
        self._bell.ring()

    async def serve(self) -> None:
        while True:
            await self.send_if_due()
            await self._bell.wait(LOOK_SECONDS)

    async def send_if_due(self) -> None:
        """Post the message and note its day in one transaction, so that no restart repeats or loses it."""
        now, zone = self.clock.now(), self.settings().zone
        day, until = self.db.run("SELECT day, until FROM morning").fetchone()
        if not is_due(self.settings().morning.at, day, until, now, zone):
            return
        text = worded(await asyncio.to_thread(self._gather, until if until < now else now - DAY, now), zone)
        with self.db.transaction():
            store = self.inbox.store  # Or those that were read in a chat would pile up.
            store.mark_read([message["id"] for message in store.listed() if message["job"] == "morning"])
            self.inbox.send(Draft("message", PRIME, "", text, job="morning"), (), self._place())
            self.db.run("UPDATE morning SET day = ?, until = ?", _day_of(now, zone), now)

    def _gather(self, since: float, until: float) -> digest.Digest:
        with closing(Database(self.db.path, readonly=True)) as db:
            return digest.gather(db, since, until)

    def _place(self) -> ReplyTo | None:
        settings = self.settings()
        if settings.morning.deliver != PAIRED:
            return ReplyTo(settings.morning.deliver)
        places = [name for name, chat in settings.gateway.platforms.items() if chat.alerts and self.is_paired(name)]
        if settings.nostr.operator and settings.nostr.relays:
            places.append(NOSTR)
        return ReplyTo(places[0]) if places else None


def is_due(at: str, last_day: str, last: float, now: float, zone: tzinfo) -> bool:
    """Whether today's message is due. A new Zoo has nothing to tell on its first day, unless a time was asked for."""
    if at == NEVER or _day_of(now, zone) == (last_day or (at == Morning().at and _day_of(last, zone))):
        return False
    midnight = datetime.combine(datetime.fromtimestamp(now, zone), time(), zone).timestamp()
    slot = Schedule.parse(f"daily {at}").next_after(midnight - 1, zone)
    return slot is not None and slot <= now and not slot <= last <= now + DAY  # Any later, the clock was wrong then.


def worded(found: digest.Digest, zone: tzinfo) -> str:
    souls = sorted(found["souls"], key=lambda soul: (-soul["cost"], -soul["tokens"]))
    costs = [f"{soul['soul']}: {_spending(soul)}" for soul in souls if soul["tokens"]]
    if free := [f"{soul['soul']} {soul['runs']:,}" for soul in souls if soul["runs"] and not soul["tokens"]]:
        costs.append(f"With no model: {one_line(', '.join(free), 600)}")
    waiting, *others = digest.sections(found, _quoted)
    blocks = [digest.headline(found, f"{datetime.fromtimestamp(found['since'], zone):%a %d %b %H:%M}")]
    if not waiting.lines:
        blocks[0] += " Nothing waits for you."
    for section in (waiting, *others, digest.Section("Runs and cost", costs, "zoo digest")):
        if section.lines:
            blocks.append("\n- ".join([f"**{section.title}**", *section.shown]))
    return "\n\n".join(blocks)


def _spending(soul: SoulActivity) -> str:
    price = f"{dollars(soul['cost'])} for " if soul["cost"] else ""
    return f"{price}{soul['tokens']:,} tokens in {counted(soul['runs'], 'run')}"


def _quoted(untrusted: str) -> str:
    """Make text code, so that no chat makes a link of it, and none of it passes for Prime's own words."""
    return "`" + (one_line(untrusted, QUOTED_CHARS).replace("`", "'") or "…") + "`"


def _day_of(moment: float, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(moment, zone):%Y-%m-%d}"
