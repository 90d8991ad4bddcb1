"""Gives each `zoo acp` a session, and keeps the registry of the souls that editors can reach."""

import asyncio
import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bridges.acp import SESSION
from bridges.acp.api import EditorApi
from bridges.acp.session import EditorSession
from bridges.acp.settings import AcpSettings
from bridges.acp.turn import Turn
from bridges.authority.approvals import Approvals
from bridges.authority.audit import Audit
from bridges.authority.gate import Gate
from bridges.dataspace.space import Fact
from bridges.host.api import Config, Dispatching, History, Operator, Roster, Souls
from bridges.host.events import Events
from bridges.host.paths import Home
from bridges.host.service import Service
from bridges.ocapn.refs import Ref
from bridges.ocapn.stream import Link
from bridges.ocapn.vat import Vat
from bus.log import SignalLog
from bus.signal import OPERATOR
from zoolib import unix
from zoolib.errors import Busy, Denied

CONNECT_SECONDS = 30
MAX_SESSIONS = 32


@dataclass(eq=False)
class EditorService(Service, EditorApi):
    roster: Config[Roster]
    home: Home
    tasks: asyncio.TaskGroup
    events: Events
    signals: SignalLog
    runs: History
    audit: Audit
    approvals: Approvals
    gate: Gate
    souls: Souls
    dispatcher: Dispatching
    operator: Operator
    settings: Config[AcpSettings]

    def __post_init__(self) -> None:
        self._sessions: set[EditorSession] = set()

    async def open_desk(self, soul: str) -> str:
        name = self.roster().soul_named(soul)
        self._check(name)
        if len(self._sessions) >= MAX_SESSIONS:
            raise Busy(f"{MAX_SESSIONS} editors are connected; close one")
        path = self.home.run / f"session-{secrets.token_hex(8)}.sock"
        listener = unix.listen(path)
        self._sessions.add(
            session := EditorSession(name, lambda: self._check(name), self.runs, self.audit, self._new_turn)
        )
        self.tasks.create_task(self._attend(session, listener, path))
        return str(path)

    def configure(self) -> None:
        for session in self._sessions:
            if not self._is_open(session.soul):
                session.cancel_all()

    async def published(self) -> list[Fact]:
        return [
            {"kind": "agent", "soul": name, "role": soul.role, "about": soul.about, "editors": self._count(name)}
            for name, soul in self.roster().fleet.items()
            if self._is_open(name)
        ]

    def _new_turn(self, soul: str, thread: str, editor: Ref) -> Turn:
        return Turn(
            soul,
            thread,
            editor,
            self.events,
            self.signals,
            self.approvals,
            self.gate,
            self.souls,
            self.dispatcher,
            self.operator,
        )

    def _count(self, soul: str) -> int:
        return sum(session.soul == soul for session in self._sessions)

    def _is_open(self, soul: str) -> bool:
        fleet = self.roster().fleet
        names = {"*", soul, *fleet[soul].aliases} if soul in fleet else set()
        return not names.isdisjoint(self.settings().souls)

    def _check(self, soul: str) -> None:
        if not self._is_open(soul):
            self.audit.record(OPERATOR, "denied", "acp", "", f"an editor may not talk to {soul}")
            raise Denied(f"an editor may not talk to {soul}; see acp.souls in zoo.toml")

    async def _attend(self, session: EditorSession, listener: socket.socket, path: Path) -> None:
        try:
            with suppress(OSError):  # Which includes a timeout.
                vat, connection = Vat(), await _accept_one(listener, path)
                await (await Link.over(connection, vat, {SESSION: session.spawn(vat)}.get)).serve()
        finally:
            session.cancel_all()
            self._sessions.remove(session)


async def _accept_one(listener: socket.socket, path: Path) -> socket.socket:
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            return (await asyncio.get_running_loop().sock_accept(listener))[0]
    finally:
        listener.close()
        path.unlink(missing_ok=True)  # noqa: ASYNC240 - A socket's name, in the run folder.
