"""Gives each `zoo acp` a session, and keeps the registry of the souls that editors can reach."""

import asyncio
import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bridges.acp.api import EditorApi
from bridges.acp.messages import SESSION
from bridges.acp.session import EditorSession, NewTurn
from bridges.acp.settings import AcpSettings
from bridges.authority.audit import Audit
from bridges.dataspace.service import Publisher
from bridges.dataspace.space import Fact
from bridges.host.api import Config, History, Roster
from bridges.host.paths import Home
from bridges.host.service import Service
from bridges.ocapn.stream import Link
from bridges.ocapn.vat import Vat
from bus.signal import OPERATOR
from zoolib import unix
from zoolib.errors import Busy, Denied

CONNECT_SECONDS = 30
MAX_SESSIONS = 32


@dataclass(eq=False)
class EditorService(Service, EditorApi, Publisher):
    settings: Config[AcpSettings]
    roster: Config[Roster]
    home: Home
    tasks: asyncio.TaskGroup
    runs: History
    audit: Audit
    new_turn: NewTurn

    def __post_init__(self) -> None:
        self._sessions: set[EditorSession] = set()

    async def open_editor_session(self, soul: str) -> str:
        name = self.roster().soul_named(soul)
        self._require_open(name)
        if len(self._sessions) >= MAX_SESSIONS:
            raise Busy(f"{MAX_SESSIONS} editors are connected; close one")
        path = self.home.run / f"session-{secrets.token_hex(8)}.sock"
        listener = unix.listen(path)
        session = EditorSession(name, lambda: self._require_open(name), self.runs, self.audit, self.new_turn)
        self._sessions.add(session)
        self.tasks.create_task(self._serve_session(session, listener, path))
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

    def _count(self, soul: str) -> int:
        return sum(session.soul == soul for session in self._sessions)

    def _is_open(self, soul: str) -> bool:
        fleet = self.roster().fleet
        names = {"*", soul, *fleet[soul].aliases} if soul in fleet else set()
        return not names.isdisjoint(self.settings().souls)

    def _require_open(self, soul: str) -> None:
        if not self._is_open(soul):
            self.audit.record(OPERATOR, "denied", "acp", "", f"an editor may not talk to {soul}")
            raise Denied(f"an editor may not talk to {soul}; see acp.souls in zoo.toml")

    async def _serve_session(self, session: EditorSession, listener: socket.socket, path: Path) -> None:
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
