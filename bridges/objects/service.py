"""Reaches the objects that `[[objects]]` names. Each has a node of its own, which may dial that one place."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from bridges.authority.grants import Grants
from bridges.host import calling
from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bridges.host.paths import Home
from bridges.host.service import Service
from bridges.objects.api import ObjectApi, ObjectInfo
from bridges.objects.capability import Attached, Objects
from bridges.objects.endo import Dialects, for_endo, has_two_spellings
from bridges.objects.settings import ForeignObject
from bridges.ocapn.descriptors import Far
from bridges.ocapn.locators import Peer, Sturdyref, spell
from bridges.ocapn.netlayers import Netlayer
from bridges.ocapn.netlayers.sockets import TcpTestingNetlayer, UnixNetlayer
from bridges.ocapn.node import NO_HELLO, Node
from bridges.ocapn.vat import Broken, Vat, failure
from identities.secrets import Mask
from zoolib.errors import ZooError, suggestion
from zoolib.text import one_line

PROBE_SECONDS = 5


@dataclass(eq=False)
class ObjectClient(Service, ObjectApi, Attached):
    settings: Config[list[ForeignObject]]
    home: Home
    alerts: Alerts
    mask: Mask
    grants: Grants

    def __post_init__(self) -> None:
        self._objects: dict[str, ForeignObject] = {}
        self._nodes: dict[ForeignObject, Node] = {}
        self._dialects = Dialects()

    def configure(self) -> None:
        listed = self.settings()
        twice = self._listed_twice()
        self._objects = {each.name: each for each in listed if each.name not in twice}
        for stale in self._nodes.keys() - self._objects.values():
            self._nodes.pop(stale).close()
        self.mask.learn(spell(self._locator(each).swiss) for each in listed if each.sturdyref)

    def commit(self) -> None:
        """Raise an alert for each object that is granted but not listed, or listed twice."""
        granted = (entry for grant in self.grants.all() if grant.cap == Objects.key for entry in grant.scope)
        unknown = {entry.partition(".")[0] for entry in granted} - self._objects.keys()
        faults = {name: f"A grant names {name}, but {self._no_such(name)}" for name in unknown}
        for name in self._listed_twice():
            faults[name] = f"Two of [[objects]] are named {name}, so neither is used. Rename one."
        self.alerts.replace("object:", faults)

    def _listed_twice(self) -> set[str]:
        return {name for name, count in Counter(each.name for each in self.settings()).items() if count > 1}

    def about(self, name: str) -> str:
        return self._objects[name].about if name in self._objects else "It is not attached now."

    async def send(self, name: str, message: tuple[object, ...]) -> object:
        if name not in self._objects:
            raise ZooError(self._no_such(name))
        return await self._reach(self._objects[name], self._objects[name].timeout_seconds, message)

    async def attached_objects(self) -> list[ObjectInfo]:
        async def probe(each: ForeignObject) -> ObjectInfo:
            info: ObjectInfo = {
                "name": each.name,
                "at": self._locator(each).peer.uri(),
                "about": each.about,
                "error": None,
            }
            try:
                await self._reach(each, min(each.timeout_seconds, PROBE_SECONDS), None)
            except ZooError as error:
                info["error"] = self.mask(str(error))
            return info

        return await asyncio.gather(*map(probe, self._objects.values()))

    async def _reach(self, each: ForeignObject, seconds: float, message: tuple[object, ...] | None) -> object:
        """Fetch an object, and send it `message`: in the same round trip, if any vat would read it alike.

        Each call has a deadline, because Goblins never breaks some promises.
        """
        node = self._node(each)
        found, is_there = node.enliven(self._locator(each)), False
        answer = None if message and has_two_spellings(message) else found.send(*message) if message else found
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    target = await found
                    is_there = True
                    return await (answer or self._send_in_its_dialect(target, message or ()))
        except Broken as broken:
            error = calling.error_from(each.name if is_there else "fetching it", broken.reason)
            text = one_line(str(error), 1000)
            if not is_there:
                raise self._unreachable(each, text) from None
            raise ZooError(text) from None
        is_silent = bool(node.sessions) and not any(session.peer for session in node.sessions)
        if not is_there and self._nodes.get(each) is node:  # The link is dead, so let the next call dial anew.
            self._nodes.pop(each).close()
        if is_silent:
            raise self._unreachable(each, f"{NO_HELLO} within {seconds:g} s")
        raise ZooError(f"{each.name} did not answer within {seconds:g} s; the call may still take effect")

    async def _send_in_its_dialect(self, target: object, message: Sequence[object]) -> object:
        if not isinstance(target, Far):
            raise Broken(failure("it is no object"))
        return await target.send(*(map(for_endo, message) if await self._dialects.is_endo(target.session) else message))

    def _unreachable(self, each: ForeignObject, why: str) -> ZooError:
        cure = "Check its vat, and zoo.toml."
        if NO_HELLO in why and self._locator(each).peer.transport != "websocket":
            other, vat = ("length", "Endo") if each.framing == "bare" else ("bare", "Goblins")
            cure = f'If its vat is well, set framing = "{other}" for it in zoo.toml, which {vat} needs.'
        return ZooError(f"{each.name} cannot be reached: {why}. {cure}")

    def _node(self, each: ForeignObject) -> Node:
        if each not in self._nodes:
            there = self._locator(each).peer
            self._nodes[each] = Node(Vat(), _netlayer(there, each), may_dial=lambda peer: peer.uri() == there.uri())
        return self._nodes[each]

    def _locator(self, each: ForeignObject) -> Sturdyref:
        return each.locator(self.home.root)

    def _no_such(self, name: str) -> str:
        return f"no [[objects]] of zoo.toml is named {name!r}. {suggestion(name, self._objects)}"


def _netlayer(there: Peer, each: ForeignObject) -> Netlayer:
    if there.transport == "websocket":
        from bridges.ocapn.netlayers.websocket import WebSocketNetlayer

        return WebSocketNetlayer()
    return (UnixNetlayer if there.transport == "unix" else TcpTestingNetlayer)(framing=each.framing)
