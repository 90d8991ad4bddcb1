"""Serves exported grants on a Unix socket, and on a WebSocket if one is configured. These nodes never dial."""

import asyncio
import hmac
import os
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from bridges.declare import Run, capability_named
from bridges.exports import PREFIX, Export, Exports, Presence
from bridges.ocapn.handshake import SigningKey
from bridges.ocapn.limits import Limits
from bridges.ocapn.locators import Sturdyref, spell
from bridges.ocapn.netlayers import Netlayer
from bridges.ocapn.netlayers.sockets import UnixNetlayer
from bridges.ocapn.node import Node
from bridges.ocapn.vat import Ref, Vat
from bridges.reach import shown
from bus.signal import NAME
from identities.errors import UsageError
from prime.part import Part, control
from prime.parts.authority import Authority, Seconds
from prime.parts.fleet import Fleet
from prime.settings.sections.ocapn import OcapnSettings
from prime.tasks import Bell

if TYPE_CHECKING:
    from prime.zoo import Zoo

# Anyone who can reach the port may connect, so each connection gets less than a soul does.
LIMITS = Limits(pending_calls=64, held_bytes=16 << 20, unsent_bytes=16 << 20, table=4096, sessions=32)
IMPERSONAL = ("files", "web", "fleet", "objects", "chat", "dataspace")  # The others use a soul's key, budget or memory.
RETRY_SECONDS = 5


class Exporting(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self._exports = Exports(zoo.db, zoo.grants, zoo.key.secret)
        self._unix = UnixNetlayer(zoo.home.run / "ocapn.sock", zoo.key.public[:32])
        self._settings = OcapnSettings()
        self._moved = Bell()
        self._turn = asyncio.Lock()

    def reload(self) -> None:
        self.zoo.mask.learn(spell(export.swiss) for export in self._exports.live())
        if (settings := self.zoo.settings.section(OcapnSettings)) != self._settings:
            self._settings = settings
            self._moved.ring()

    async def serve(self) -> None:
        async with self._node(self._unix):
            while True:
                await self._moved.wait(0)
                await self._serve_websocket()

    @control
    async def export(
        self,
        name: str,
        cap: str,
        value: Any = True,
        seconds: Seconds | None = None,
        uses: Annotated[int, Field(ge=1, le=10**9)] | None = None,
        rate: str | None = None,
        methods: list[str] | None = None,
        source: str | None = None,
    ) -> dict[str, Any]:
        holder, grants = PREFIX + (name := name.removeprefix(PREFIX)), self.zoo.grants
        if not NAME.fullmatch(name):
            raise UsageError("an export's name is up to 32 lower-case letters, digits, - and _, starting with a letter")
        if capability_named(cap).key not in IMPERSONAL and not source:
            raise UsageError(f"{cap} acts in a soul's name, so export a part of that soul's grant, with --from SOUL")
        if cap == "chat" and isinstance(value, (str, list)):
            souls = value.replace(",", " ").split() if isinstance(value, str) else value
            value = [self.zoo.settings.soul_named(str(soul)) for soul in souls]
        async with self._turn:
            for held in grants.live(holder):
                raise UsageError(f"{holder} exists; choose another name, or run `zoo revoke {holder} {held.cap}`")
            await self.zoo.part(Authority).grant(holder, cap, value, seconds, uses, rate, methods, source)
            for grant in grants.live(holder, cap)[:1]:
                export = self._exports.add(grant)
                self.zoo.mask.learn([spell(export.swiss)])
                await self.zoo.db.synced()
                return self._shown(export)
        raise UsageError(f"the grant to {holder} ended as soon as it was made; give it longer")

    @control
    async def exports(self) -> list[dict[str, Any]]:
        return [self._shown(export) for export in self._exports.live()]

    def _shown(self, export: Export) -> dict[str, Any]:
        places = {"unix": self._unix.location}
        if self._settings.address:
            places["websocket"] = self._websocket().location
        uris = {transport: Sturdyref(peer, export.swiss).uri() for transport, peer in places.items()}
        return shown(export.grant) | {"name": export.name, "sturdyrefs": uris}

    async def _serve_websocket(self) -> None:
        """Until the settings change. A port that is taken must not cost the Unix socket its sessions."""
        settings, alerts = self._settings, self.zoo.alerts
        if not settings.address:
            alerts.clear("ocapn")
            await self._moved.wait()
            return
        try:
            async with self._node(self._websocket()):
                alerts.clear("ocapn")
                await self._moved.wait()
        except OSError as error:
            why = os.strerror(error.errno or 0)
            alerts.hold("ocapn", f"Exports cannot be served on {settings.websocket}: {why}. Change ocapn.websocket.")
            await self._moved.wait(RETRY_SECONDS)

    def _websocket(self) -> Netlayer:
        from bridges.ocapn.netlayers.websocket import WebSocketNetlayer
        from prime.console import site

        key = SigningKey(hmac.digest(self.zoo.key.secret, b"websocket designator", "sha256"))
        return WebSocketNetlayer(self._settings.address, key, self._settings.url, partial(site.page, self.zoo.home))

    def _node(self, netlayer: Netlayer) -> Node:
        def locate(swiss: bytes) -> Ref | None:
            export = self._exports.find(swiss)
            return Presence(export, self.zoo.gate, self.zoo.clock, self._check_open).spawn(vat) if export else None

        return Node(vat := Vat(), netlayer, locate=locate, limits=LIMITS)

    def _check_open(self, run: Run) -> None:
        self.zoo.part(Fleet).require_unpaused(run.soul)
