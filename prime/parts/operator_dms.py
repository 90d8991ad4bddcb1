"""The operator's own Nostr client as a remote control: alerts go out as DMs, and commands come in."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from bus.database import Row, Schema
from bus.signal import OPERATOR, PRIME
from identities import dm, nip19
from identities.errors import Busy, ZooError
from identities.text import one_line
from prime import dm_commands
from prime.freshness import SKEW_SECONDS, require_fresh
from prime.part import Part
from prime.parts.control import Control
from prime.parts.messenger import EITHER, Messenger
from prime.parts.nostr import MAIL_SECONDS, Nostr
from prime.tasks import Bell

if TYPE_CHECKING:
    from prime.zoo import Zoo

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


class OperatorDms(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        zoo.db.migrate(SCHEMA)
        self._operator, self._tells = "", False
        self._bell = Bell()
        zoo.events.alert.listen(self._tell_alert)

    def reload(self) -> None:
        db, settings = self.zoo.db, self.zoo.part(Nostr).settings
        self._operator = settings.operator and nip19.parse_public(settings.operator)
        self._tells = bool(self._operator and settings.alerts and settings.relays)
        if self._operator != (former := db.value("SELECT public FROM dm_operator") or ""):
            with db.transaction():
                self.zoo.part(Messenger).withdraw(former)
                db.run("DELETE FROM dm_operator")
                db.run("UPDATE dm_commands SET state = 'done', text = ''")
                db.insert("dm_operator", public=self._operator, since=self.zoo.clock.now(), last_approval=0)

    async def serve(self) -> None:
        for command in self._in_state("running"):
            text = f"The Zoo restarted during {one_line(command['text'], 80)!r}. It is not repeated; see `status`."
            self._finish(command, text)
        room = asyncio.Semaphore(MAX_AT_ONCE)
        with (
            self.zoo.part(Nostr).messages.listening(self._take),
            self.zoo.events.changed.listening(self._tell_approvals),
        ):
            async with asyncio.TaskGroup() as tasks:
                while True:
                    for command in self._in_state("waiting"):
                        await room.acquire()
                        self.zoo.db.run("UPDATE dm_commands SET state = 'running' WHERE id = ?", command["id"])
                        await self.zoo.db.synced()  # On the disk before it runs, so it can never run twice.
                        tasks.create_task(self._obey(command)).add_done_callback(lambda _: room.release())
                    await self._bell.wait()
                    await asyncio.sleep(GATHER_SECONDS)

    async def prune(self, before: float) -> None:
        self.zoo.db.run("DELETE FROM dm_commands WHERE written < ?", self.zoo.clock.now() - 2 * MAIL_SECONDS)

    def _take(self, message: dm.Message) -> None:
        if message.sender != self._operator or message.kind not in (dm.OLD_DM, dm.CHAT):
            return
        since = self.zoo.db.value("SELECT since FROM dm_operator") - SKEW_SECONDS
        if message.created_at >= max(since, self.zoo.clock.now() - MAIL_SECONDS):
            soul = self.zoo.part(Nostr).soul_at.get(message.receiver)
            sql = "INSERT OR IGNORE INTO dm_commands VALUES (?, ?, ?, ?, ?, 'waiting')"
            self.zoo.db.run(sql, message.id, soul, message.kind, message.created_at, message.text)
            self.zoo.part(Messenger).note_habit(message)
            self._bell.ring()

    async def _obey(self, command: Row) -> None:
        try:
            reply = await self._answer(command)
        except ZooError as error:
            reply = f"That failed: {error}"
        self._finish(command, reply)

    async def _answer(self, command: Row) -> str:
        zoo, text = self.zoo, command["text"]
        order = dm_commands.ask(command["soul"], text) if command["soul"] else dm_commands.parse(text)
        require_fresh(zoo, text, command["written"], order)
        zoo.audit.record(OPERATOR, "call", "nostr", order.method, f"by DM: {one_line(text)}")
        if order.method == "approvals":
            return order.show(zoo.approvals.in_state("pending"))
        return order.show(await zoo.part(Control).call(order.method, order.params))

    def _finish(self, command: Row, reply: str) -> None:
        with self.zoo.db.transaction():
            sql = "UPDATE dm_commands SET state = 'done', text = '' WHERE id = ? AND state = 'running'"
            if self.zoo.db.run(sql, command["id"]).rowcount:  # Not if the operator's key has changed meanwhile.
                self._send(reply, command["soul"] or PRIME, command["kind"])

    def _tell_alert(self, alert: dict[str, Any]) -> None:
        if self._tells:
            self._send(f"Alert: {alert['text']}")

    def _tell_approvals(self, _: None) -> None:
        if self._tells and self.zoo.approvals.count_pending():
            told = self.zoo.db.value("SELECT last_approval FROM dm_operator")
            for approval in self.zoo.approvals.in_state("pending"):
                if approval["id"] > told:
                    with self.zoo.db.transaction():
                        self.zoo.db.run("UPDATE dm_operator SET last_approval = ?", approval["id"])
                        self._send(dm_commands.show_approval(approval))

    def _send(self, text: str, author: str = PRIME, kind: int = EITHER) -> None:
        with suppress(Busy):  # The relays have been gone for long, which has its own alert.
            self.zoo.part(Messenger).send(author, self._operator, text, kind)

    def _in_state(self, state: str) -> list[Row]:
        return self.zoo.db.rows("SELECT * FROM dm_commands WHERE state = ? ORDER BY written, rowid", state)
