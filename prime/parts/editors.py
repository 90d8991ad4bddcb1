"""Gives each `zoo acp` a desk, and keeps the registry of the souls that editors can reach."""

import asyncio
import secrets
import socket
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from bridges.acp import DESK
from bridges.dataspace.space import Fact
from bridges.ocapn.stream import Link
from bridges.ocapn.vat import Vat
from bus import unix
from bus.signal import OPERATOR
from identities.errors import Busy, Denied
from prime.editors.desk import Desk
from prime.part import Part, control
from prime.settings.sections.acp import AcpSettings

if TYPE_CHECKING:
    from prime.zoo import Zoo

CONNECT_SECONDS = 30
MAX_DESKS = 32


class Editors(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self._desks: set[Desk] = set()

    @control
    async def open_desk(self, soul: str) -> str:
        """The path of a socket that takes one connection."""
        name = self.zoo.settings.soul_named(soul)
        self._check(name)
        if len(self._desks) >= MAX_DESKS:
            raise Busy(f"{MAX_DESKS} editors are connected; close one")
        path = self.zoo.home.run / f"desk-{secrets.token_hex(8)}.sock"
        listener = unix.listen(path)
        self._desks.add(desk := Desk(self.zoo, name, lambda: self._check(name)))
        self.zoo.tasks.create_task(self._attend(desk, listener, path))
        return str(path)

    def reload(self) -> None:
        for desk in self._desks:
            if not self._is_open(desk.soul):
                desk.cancel_all()

    async def published(self) -> list[Fact]:
        return [
            {"kind": "agent", "soul": name, "role": soul.role, "about": soul.about, "editors": self._count(name)}
            for name, soul in self.zoo.settings.fleet.items()
            if self._is_open(name)
        ]

    def _count(self, soul: str) -> int:
        return sum(desk.soul == soul for desk in self._desks)

    def _is_open(self, soul: str) -> bool:
        settings = self.zoo.settings
        names = {"*", soul, *settings.fleet[soul].aliases} if soul in settings.fleet else set()
        return not names.isdisjoint(settings.section(AcpSettings).souls)

    def _check(self, soul: str) -> None:
        if not self._is_open(soul):
            self.zoo.audit.record(OPERATOR, "denied", "acp", "", f"an editor may not talk to {soul}")
            raise Denied(f"an editor may not talk to {soul}; see acp.souls in zoo.toml")

    async def _attend(self, desk: Desk, listener: socket.socket, path: Path) -> None:
        try:
            with suppress(OSError):  # Which includes a timeout.
                vat, connection = Vat(), await _accept_one(listener, path)
                await (await Link.over(connection, vat, {DESK: desk.spawn(vat)}.get)).serve()
        finally:
            desk.cancel_all()
            self._desks.remove(desk)


async def _accept_one(listener: socket.socket, path: Path) -> socket.socket:
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            return (await asyncio.get_running_loop().sock_accept(listener))[0]
    finally:
        listener.close()
        path.unlink(missing_ok=True)  # noqa: ASYNC240 - A socket's name, in the run folder.
