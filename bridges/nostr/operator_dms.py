"""Makes the operator's own Nostr client a remote control: alerts go out as DMs, and commands come in."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypedDict, cast

from bridges.authority import commands, wording
from bridges.authority.approvals import Approvals
from bridges.authority.audit import Audit
from bridges.authority.commands import SKEW_SECONDS
from bridges.authority.obeying import CommandRunner
from bridges.host.api import Operator
from bridges.host.delivery import NOSTR, Attachment, OperatorMessage, ProgressChannel, ReplyChannel, ReplyTo
from bridges.host.events import Events
from bridges.host.messages import Alert, RunSummary
from bridges.host.service import Service
from bridges.nostr.dms import EITHER, DmSender
from bridges.nostr.forwarder import UNLISTED
from bridges.nostr.reader import BACKLOG_SECONDS
from bridges.nostr.service import NostrService
from bus.signal import OPERATOR, PRIME
from identities.nostr import dm, nip19
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.database import Database, Schema
from zoolib.errors import Busy, ZooError
from zoolib.text import one_line

GATHER_SECONDS = 0.1  # Relays send stored events newest first, and commands should run oldest first.
MAX_AT_ONCE = 16
CHANNEL = NOSTR

# A command is `waiting`, `running` and then `done`; one for a soul is `done` once its request is queued.
# Its row outlives the time in which a replay would be read.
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

log = logging.getLogger(__name__)


class _StoredCommand(TypedDict):
    id: str
    soul: str | None  # Whose npub it was sent to. None for Prime's.
    kind: int
    written: int
    text: str
    state: str


class _ReplyDetails(TypedDict):
    author: str
    kind: int


@dataclass(eq=False)
class OperatorDms(Service, ReplyChannel, ProgressChannel):
    db: Database
    clock: Clock
    events: Events
    audit: Audit
    approvals: Approvals
    nostr: NostrService
    dms: DmSender
    operator: Operator
    runner: CommandRunner

    def __post_init__(self) -> None:
        self.db.migrate(SCHEMA)
        self._operator, self._tells = "", False
        self._bell = Bell()
        self.events.alert.listen(self._tell_alert)

    def configure(self) -> None:
        settings = self.nostr.settings()
        self._operator = settings.operator and nip19.parse_public(settings.operator)
        if self._operator == self.nostr.key.public:  # It would take its own replies for commands, and answer them.
            self._operator = ""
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
        room, cut = asyncio.Semaphore(MAX_AT_ONCE), self._in_state("running")
        with (
            self.nostr.messages.listening(self._take),
            self.events.changed.listening(self._tell_approvals),
        ):
            async with asyncio.TaskGroup() as tasks:
                while True:
                    for stored in cut + self._in_state("waiting"):
                        await room.acquire()
                        if started := self._start(stored):
                            await self.db.synced()  # On the disk before it runs, so it is never taken for a new one.
                            tasks.create_task(self._obey(stored, *started)).add_done_callback(lambda _: room.release())
                        else:
                            room.release()
                    cut = []
                    await self._bell.wait()
                    await asyncio.sleep(GATHER_SECONDS)

    async def prune(self, before: float) -> None:
        self.db.run("DELETE FROM dm_commands WHERE written < ?", self.clock.now() - 2 * BACKLOG_SECONDS)

    def reply(self, to: ReplyTo, result: RunSummary | ZooError, files: Sequence[Attachment] = ()) -> None:
        self._send_to(to, wording.show_result(result) + _uncarried(files, wording.FILE_OF_REPLY))

    def tell(self, to: ReplyTo, message: OperatorMessage) -> bool:
        """Send a copy under the soul's own key, so that it never stands among Prime's approvals."""
        if not self._operator or to.receiver not in ("", self._operator):
            return False
        text = f"{message.heading}\n\n{message.text}".rstrip() + _uncarried(message.files, wording.FILE_OF_MESSAGE)
        return self._send(text, message.soul, cast(int, to.details.get("kind", EITHER)))

    def edits(self, to: ReplyTo) -> bool:
        return False

    async def show_typing(self, to: ReplyTo) -> None:
        """Do nothing, as DMs have no such sign."""

    async def show_steps(self, to: ReplyTo, text: str, shown: str | None) -> None:
        self._send_to(to, text)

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

    def _start(self, stored: _StoredCommand) -> tuple[commands.Command, ReplyTo] | None:
        """Mark a command as begun, and queue its request with that. Gives it back if there is more to do."""
        to = self._reply_to(stored)
        with self.db.transaction():
            sql = "UPDATE dm_commands SET state = 'running' WHERE id = ? AND state != 'done'"
            if not self.db.run(sql, stored["id"]).rowcount:  # The operator's key has changed meanwhile.
                return None
            try:
                command = commands.submit(self._admit(stored), self.operator, to)
            except ZooError as error:
                self._finish(stored, to, wording.show_result(error))
                return None
            except Exception:  # Left waiting, it would fail again and hold up all that follow.
                log.exception("a command by DM failed")
                self._finish(stored, to, "That failed inside Prime; see `zoo logs`.")
                return None
            if command.request:
                self._finish(stored, to, "")
        return command, to

    def _admit(self, stored: _StoredCommand) -> commands.Command:
        text, written = stored["text"], stored["written"]
        command = commands.Command("ask", stored["soul"], text) if stored["soul"] else commands.parse(text)
        commands.require_fresh(text, written, self.clock.now())
        commands.require_asked_before(command, written, self.approvals)
        if stored["state"] == "waiting":
            self.audit.record(OPERATOR, "call", "nostr", command.name, f"by DM: {one_line(text)}")
        return command

    async def _obey(self, stored: _StoredCommand, command: commands.Command, to: ReplyTo) -> None:
        try:
            reply = await self.runner.obey(command, is_resumed=stored["state"] == "running")
        except ZooError as error:
            reply = wording.show_result(error)
        self._finish(stored, to, reply)

    def _finish(self, stored: _StoredCommand, to: ReplyTo, reply: str) -> None:
        with self.db.transaction():
            self.db.run("UPDATE dm_commands SET state = 'done', text = '' WHERE id = ?", stored["id"])
            if reply:
                self._send_to(to, reply)

    def _reply_to(self, stored: _StoredCommand) -> ReplyTo:
        return ReplyTo(CHANNEL, self._operator, _ReplyDetails(author=stored["soul"] or PRIME, kind=stored["kind"]))

    def _send_to(self, to: ReplyTo, text: str) -> None:
        if to.receiver == self._operator:  # A former operator gets nothing.
            details = cast(_ReplyDetails, to.details)
            self._send(text, details["author"], details["kind"])

    def _tell_alert(self, alert: Alert) -> None:
        if self._tells and alert["cause"] != UNLISTED:  # Whoever could read that by DM has no need of it.
            self._send(f"Alert: {alert['text']}")

    def _tell_approvals(self, _: None) -> None:
        if self._operator and self.approvals.count_pending():
            told = self.db.value("SELECT last_approval FROM dm_operator")
            for approval in self.approvals.in_state("pending"):
                if approval["id"] > told and (self._tells or self._was_asked_here(approval["thread"])):
                    with self.db.transaction():
                        self.db.run("UPDATE dm_operator SET last_approval = ?", approval["id"])
                        self._send(wording.show_approval(approval))

    def _was_asked_here(self, thread: str) -> bool:
        place = self.operator.requests.place_of(thread)
        return place is not None and (place.channel, place.receiver) == (CHANNEL, self._operator)

    def _send(self, text: str, author: str = PRIME, kind: int = EITHER) -> bool:
        with suppress(Busy):  # The relays have been gone for long, which has its own alert.
            self.dms.send(author, self._operator, wording.unlinked(text), kind)
            return True
        return False

    def _in_state(self, state: str) -> list[_StoredCommand]:
        sql = "SELECT * FROM dm_commands WHERE state = ? ORDER BY written, rowid"
        return cast(list[_StoredCommand], self.db.rows(sql, state))


def _uncarried(files: Sequence[Attachment], place: str) -> str:
    return "".join(f"\n\nA DM cannot carry the file {file.name}. {place}" for file in files)
