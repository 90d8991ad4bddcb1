"""Makes the operator's own Nostr client a remote control: alerts go out as DMs, and commands come in."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import TypedDict, cast

from bridges.authority import commands
from bridges.authority.approvals import Approvals
from bridges.authority.audit import Audit
from bridges.authority.commands import SKEW_SECONDS
from bridges.host.api import Operator
from bridges.host.events import Events
from bridges.host.messages import Alert
from bridges.host.service import Service
from bridges.nostr.dms import EITHER, DmSender
from bridges.nostr.service import BACKLOG_SECONDS, NostrService
from bus.signal import OPERATOR, PRIME
from identities.nostr import dm, nip19
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.database import Database, Schema
from zoolib.errors import Busy, ZooError
from zoolib.text import one_line

GATHER_SECONDS = 0.1  # Relays send stored events newest first, and commands should run oldest first.
MAX_AT_ONCE = 16

# A command is `waiting`, `running` and then `done`. Its row outlives the time in which a replay would be read.
SCHEMA = Schema(
    "operator_dms",
    [
        """
        CREATE TABLE dm_commands (
            id TEXT PRIMARY KEY, soul TEXT, kind INTEGER NOT NULL, written INTEGER NOT NULL, text TEXT NOT NULL,
            state TEXT NOT NULL);
        CREATE TABLE dm_operator (public TEXT NOT NULL, since REAL NOT NULL, last_approval INTEGER NOT NULL)
        """
    ],
)


class _StoredCommand(TypedDict):
    id: str
    soul: str | None  # Whose npub it was sent to. None for Prime's.
    kind: int
    written: int
    text: str
    state: str


@dataclass(eq=False)
class OperatorDms(Service):
    db: Database
    clock: Clock
    events: Events
    audit: Audit
    approvals: Approvals
    nostr: NostrService
    dms: DmSender
    operator: Operator

    def __post_init__(self) -> None:
        self.db.migrate(SCHEMA)
        self._operator, self._tells = "", False
        self._bell = Bell()
        self.events.alert.listen(self._tell_alert)

    def configure(self) -> None:
        settings = self.nostr.settings()
        self._operator = settings.operator and nip19.parse_public(settings.operator)
        self._tells = bool(self._operator and settings.alerts and settings.relays)

    def commit(self) -> None:
        """Drop a former operator's commands, and the messages that wait for them."""
        if self._operator != (former := self.db.value("SELECT public FROM dm_operator") or ""):
            with self.db.transaction():
                self.dms.withdraw(former)
                self.db.run("DELETE FROM dm_operator")
                self.db.run("UPDATE dm_commands SET state = 'done', text = ''")
                self.db.insert("dm_operator", public=self._operator, since=self.clock.now(), last_approval=0)

    async def serve(self) -> None:
        for command in self._in_state("running"):
            text = f"The Zoo restarted during {one_line(command['text'], 80)!r}. It is not repeated; see `status`."
            self._finish(command, text)
        room = asyncio.Semaphore(MAX_AT_ONCE)
        with (
            self.nostr.messages.listening(self._take),
            self.events.changed.listening(self._tell_approvals),
        ):
            async with asyncio.TaskGroup() as tasks:
                while True:
                    for command in self._in_state("waiting"):
                        await room.acquire()
                        self.db.run("UPDATE dm_commands SET state = 'running' WHERE id = ?", command["id"])
                        await self.db.synced()  # On the disk before it runs, so it can never run twice.
                        tasks.create_task(self._obey(command)).add_done_callback(lambda _: room.release())
                    await self._bell.wait()
                    await asyncio.sleep(GATHER_SECONDS)

    async def prune(self, before: float) -> None:
        self.db.run("DELETE FROM dm_commands WHERE written < ?", self.clock.now() - 2 * BACKLOG_SECONDS)

    def _take(self, message: dm.Message) -> None:
        if message.sender != self._operator or message.kind not in (dm.OLD_DM, dm.CHAT):
            return
        since = self.db.value("SELECT since FROM dm_operator") - SKEW_SECONDS
        if message.created_at >= max(since, self.clock.now() - BACKLOG_SECONDS):
            soul = self.nostr.soul_at.get(message.receiver)
            sql = "INSERT OR IGNORE INTO dm_commands VALUES (?, ?, ?, ?, ?, 'waiting')"
            self.db.run(sql, message.id, soul, message.kind, message.created_at, message.text)
            self.dms.note_kind(message)
            self._bell.ring()

    async def _obey(self, command: _StoredCommand) -> None:
        try:
            reply = await self._answer(command)
        except ZooError as error:
            reply = f"That failed: {error}"
        self._finish(command, reply)

    async def _answer(self, command: _StoredCommand) -> str:
        text, written = command["text"], command["written"]
        parsed = commands.Command("ask", command["soul"], text) if command["soul"] else commands.parse(text)
        commands.require_fresh(text, written, self.clock.now())
        commands.require_asked_before(parsed, written, self.approvals)
        self.audit.record(OPERATOR, "call", "nostr", parsed.name, f"by DM: {one_line(text)}")
        return await commands.obey(parsed, self.operator)

    def _finish(self, command: _StoredCommand, reply: str) -> None:
        with self.db.transaction():
            sql = "UPDATE dm_commands SET state = 'done', text = '' WHERE id = ? AND state = 'running'"
            if self.db.run(sql, command["id"]).rowcount:  # Not if the operator's key has changed meanwhile.
                self._send(reply, command["soul"] or PRIME, command["kind"])

    def _tell_alert(self, alert: Alert) -> None:
        if self._tells:
            self._send(f"Alert: {alert['text']}")

    def _tell_approvals(self, _: None) -> None:
        if self._tells and self.approvals.count_pending():
            told = self.db.value("SELECT last_approval FROM dm_operator")
            for approval in self.approvals.in_state("pending"):
                if approval["id"] > told:
                    with self.db.transaction():
                        self.db.run("UPDATE dm_operator SET last_approval = ?", approval["id"])
                        self._send(commands.show_approval(approval))

    def _send(self, text: str, author: str = PRIME, kind: int = EITHER) -> None:
        with suppress(Busy):  # The relays have been gone for long, which has its own alert.
            self.dms.send(author, self._operator, text, kind)

    def _in_state(self, state: str) -> list[_StoredCommand]:
        sql = "SELECT * FROM dm_commands WHERE state = ? ORDER BY written, rowid"
        return cast(list[_StoredCommand], self.db.rows(sql, state))
