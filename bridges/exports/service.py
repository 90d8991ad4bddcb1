"""Serves exported grants on a Unix socket, and on a WebSocket if one is configured. These nodes never dial."""

import asyncio
import hmac
import os
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Protocol

from pydantic import Field

from bridges.authority.gate import Gate
from bridges.authority.grant import shown
from bridges.authority.grants import Grants
from bridges.authority.limits import Seconds
from bridges.declare import capability_named
from bridges.exports.api import ExportApi, ShownExport
from bridges.exports.exported import ExportedObject
from bridges.exports.settings import OcapnSettings
from bridges.exports.store import PREFIX, Export, Exports
from bridges.host.alerts import Alerts
from bridges.host.api import Config, Roster, Souls
from bridges.host.paths import Home
from bridges.host.service import Service
from bridges.ocapn.handshake import SigningKey
from bridges.ocapn.limits import Limits
from bridges.ocapn.locators import Sturdyref, spell
from bridges.ocapn.netlayers import Netlayer
from bridges.ocapn.netlayers.sockets import UnixNetlayer
from bridges.ocapn.node import Node
from bridges.ocapn.vat import Ref, Vat
from bridges.run import Run
from bus.signal import NAME
from identities.keys import Key
from identities.secrets import Mask
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import UsageError

# Anyone who can reach the port may connect, so each connection gets less than a soul does.
LIMITS = Limits(pending_calls=64, held_bytes=16 << 20, unsent_bytes=16 << 20, table=4096, sessions=32)
IMPERSONAL = ("files", "web", "fleet", "objects", "chat", "dataspace")  # The others use a soul's key, budget or memory.
RETRY_SECONDS = 5


class Granting(Protocol):
    async def grant(
        self,
        soul: str,
        cap: str,
        value: object,
        seconds: float | None,
        uses: int | None,
        rate: str | None,
        methods: list[str] | None,
        source: str | None,
    ) -> object: ...


@dataclass(eq=False)
class ExportServer(Service, ExportApi):
    settings: Config[OcapnSettings]
    roster: Config[Roster]
    home: Home
    db: Database
    clock: Clock
    alerts: Alerts
    mask: Mask
    key: Key
    grants: Grants
    gate: Gate
    souls: Souls
    granting: Granting

    def __post_init__(self) -> None:
        self._exports = Exports(self.db, self.grants, self.key.secret)
        self._unix = UnixNetlayer(self.home.run / "ocapn.sock", self.key.public[:32])
        self._settings = OcapnSettings()
        self._changed = Bell()
        self._exporting = asyncio.Lock()

    def configure(self) -> None:
        self.mask.learn(spell(export.swiss) for export in self._exports.live())
        if (settings := self.settings()) != self._settings:
            self._settings = settings
            self._changed.ring()

    async def serve(self) -> None:
        async with self._node(self._unix):
            while True:
                await self._changed.wait(0)
                await self._serve_websocket()

    async def export(
        self,
        name: str,
        cap: str,
        value: object = True,
        seconds: Seconds | None = None,
        uses: Annotated[int, Field(ge=1, le=10**9)] | None = None,
        rate: str | None = None,
        methods: list[str] | None = None,
        source: str | None = None,
    ) -> ShownExport:
        holder = PREFIX + (name := name.removeprefix(PREFIX))
        if not NAME.fullmatch(name):
            raise UsageError("an export's name is up to 32 lower-case letters, digits, - and _, starting with a letter")
        if capability_named(cap).key not in IMPERSONAL and not source:
            raise UsageError(f"{cap} acts in a soul's name, so export a part of that soul's grant, with --from SOUL")
        if cap == "chat" and isinstance(value, (str, list)):
            souls = value.replace(",", " ").split() if isinstance(value, str) else value
            value = [self.roster().soul_named(str(soul)) for soul in souls]
        async with self._exporting:
            if held := self.grants.live(holder):
                raise UsageError(f"{holder} exists; choose another name, or run `zoo revoke {holder} {held[0].cap}`")
            await self.granting.grant(holder, cap, value, seconds, uses, rate, methods, source)
            if not (live := self.grants.live(holder, cap)):
                raise UsageError(f"the grant to {holder} ended as soon as it was made; give it longer")
            export = self._exports.add(live[0])
            self.mask.learn([spell(export.swiss)])
            await self.db.synced()
            return self._shown(export)

    async def exports(self) -> list[ShownExport]:
        return [self._shown(export) for export in self._exports.live()]

    def _shown(self, export: Export) -> ShownExport:
        places = {"unix": self._unix.location}
        if self._settings.address:
            places["websocket"] = self._websocket().location
        uris = {transport: Sturdyref(peer, export.swiss).uri() for transport, peer in places.items()}
        return {**shown(export.grant), "name": export.name, "sturdyrefs": uris}

    async def _serve_websocket(self) -> None:
        """Serve the WebSocket until the settings change.

        A port that is taken only raises an alert, so that the Unix socket keeps its sessions.
        """
        settings = self._settings
        if not settings.address:
            self.alerts.clear("ocapn")
            await self._changed.wait()
            return
        try:
            async with self._node(self._websocket()):
                self.alerts.clear("ocapn")
                await self._changed.wait()
        except OSError as error:
            why = os.strerror(error.errno or 0)
            self.alerts.hold(
                "ocapn", f"Exports cannot be served on {settings.websocket}: {why}. Change ocapn.websocket."
            )
            await self._changed.wait(RETRY_SECONDS)

    def _websocket(self) -> Netlayer:
        from bridges.exports.console import site
        from bridges.ocapn.netlayers.websocket import WebSocketNetlayer

        key = SigningKey(hmac.digest(self.key.secret, b"websocket designator", "sha256"))
        return WebSocketNetlayer(self._settings.address, key, self._settings.url, partial(site.page, self.home))

    def _node(self, netlayer: Netlayer) -> Node:
        def locate(swiss: bytes) -> Ref | None:
            export = self._exports.find(swiss)
            return ExportedObject(export, self.gate, self.clock, self._check_open).spawn(vat) if export else None

        return Node(vat := Vat(), netlayer, locate=locate, limits=LIMITS)

    def _check_open(self, run: Run) -> None:
        self.souls.require_unpaused(run.soul)
