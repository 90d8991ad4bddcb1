"""Keeps a line to each peer, on its carrier, and hands each line the frames that come for it."""

import asyncio
import logging
import secrets
from functools import partial
from typing import TYPE_CHECKING, Any

from bridges.kapnet import LINK_TYPE
from bus.database import Schema
from bus.kapnet.braid import Mark
from bus.link.envelope import peer_of
from bus.link.frames import PIECE_KIND, parse_frame, sign_frame
from bus.link.letters import Body, Letters
from identities.dm import Message
from identities.errors import Denied, ZooError
from identities.events import Event
from identities.text import one_line
from prime import carriers
from prime.events import Topic
from prime.part import Part, control
from prime.parts.fleet import Fleet
from prime.parts.kapnet import Kapnet
from prime.parts.nostr import Nostr
from prime.parts.peers import Peers
from prime.parts.post import Post
from prime.peer_line import Line
from prime.plans import Plan
from prime.settings.sections.peers import Peer, PeerSettings

if TYPE_CHECKING:
    from prime.zoo import Zoo

STUCK_SECONDS = 600
PING_SECONDS = 20
SCHEMA = Schema("links", ["CREATE TABLE link_mark (seq INTEGER, digest TEXT); INSERT INTO link_mark VALUES (0, '0')"])

log = logging.getLogger(__name__)


class Links(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        zoo.db.migrate(SCHEMA)
        self.gossip: Topic[tuple[str, object]] = Topic()
        self._lines: dict[str, Line] = {}
        self._by_key: dict[str, Line] = {}
        self._plan: Plan[dict[str, Peer]] = Plan(zoo)
        zoo.events.signal.listen(lambda signal: self._wake(peer_of(signal.to)))

    @property
    def _letters(self) -> Letters:
        return self.zoo.part(Post).carriage.letters

    def reload(self) -> None:
        peers = self.zoo.part(Peers).by_name
        self._lines = {name: self._line(name, peer.public) for name, peer in peers.items()}
        self._by_key = {line.public: line for line in self._lines.values()}
        self._plan.set(peers or None)

    async def serve(self) -> None:
        nostr = self.zoo.part(Nostr)
        with nostr.messages.listening(self._take_dm), nostr.reconnected.listening(self._hurry):
            await self._plan.follow(self._keep_up)

    def describe(self, status: dict[str, Any]) -> None:
        waiting = self._letters.waiting() if self._lines else {}
        status["peers"] = [
            {"name": name, "npub": peer.npub, "via": peer.route, "waiting": waiting.get(name, 0)}
            | {"heard": self._lines[name].heard, "problem": self._lines[name].problem}
            for name, peer in self.zoo.part(Peers).by_name.items()
        ]

    def post(self, peer: str, topic: str, value: object) -> str:
        """Send a letter that is no signal. It replaces the last of its topic, if that still waits."""
        self._letters.post(peer, id := secrets.token_hex(16), {topic: value}, slot=topic, refusable=False)
        self._wake(peer)
        return id

    @control
    async def peer_ping(self, peer: str) -> float:
        """The round trip, in seconds."""
        name, began = self.zoo.settings.section(PeerSettings).named(peer), self.zoo.clock.steady()
        self.zoo.part(Fleet).require_unpaused(name)
        id = self.post(name, "ping", True)
        self._lines[name].go_on.ring()
        if not await self.zoo.events.until(lambda: not self._letters.is_waiting(name, id), PING_SECONDS):
            self._letters.withdraw(name, id)
            why = self._lines[name].problem or "check that it runs, has added this Zoo, and shares the route"
            raise ZooError(f"{name} gave no answer in {PING_SECONDS} s: {why}")
        return self.zoo.clock.steady() - began

    @control
    async def link_frame(self, qube: str, frame: Any) -> Event:
        """For `zoo link serve`. A peer must both call from its qube and sign with its key."""
        parsed = parse_frame(frame, self.zoo.key.public)
        line = self._by_key.get(parsed.sender)
        if line is None or not qube or self.zoo.part(Peers).by_name[line.name].qube != qube:
            raise Denied(f"no peer has this key in the qube {one_line(qube, 40)!r}; run `zoo peers add` at both ends")
        if self.zoo.part(Fleet).paused:
            raise ZooError("the Zoo is paused")
        verdicts = line.take(parsed, frame["created_at"])
        await self.zoo.db.synced()
        return sign_frame(self.zoo.key, parsed.sender, [], verdicts, self.zoo.clock.now())

    def _line(self, name: str, public: str) -> Line:
        known = self._lines.get(name)
        return known if known and known.public == public else Line(self.zoo, name, public, partial(self._open, name))

    async def _keep_up(self, peers: dict[str, Peer]) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for name, peer in peers.items():
                    carrier = self._carrier(peer)
                    tasks.create_task(self._lines[name].send_letters(carrier))
                    if peer.route != "qrexec":
                        tasks.create_task(self._lines[name].send_verdicts(carrier))
                if any(peer.route == "kapnet" for peer in peers.values()):
                    tasks.create_task(self._read_braid())
                while True:
                    await asyncio.sleep(10)
                    stuck = (name for name in peers if self._letters.overdue(name, STUCK_SECONDS))
                    self.zoo.alerts.replace("link:", {name: self._explain_stuck(name) for name in stuck})
        finally:
            self.zoo.alerts.replace("link:", {})

    def _carrier(self, peer: Peer) -> carriers.Carrier:
        zoo = self.zoo
        if peer.route == "qrexec":
            return carriers.ByQrexec(peer.qube)
        if peer.route == "kapnet":
            return carriers.ByTxxm(zoo.key, peer.public, zoo.clock, zoo.part(Kapnet).daemon)
        return carriers.ByDm(zoo.key, peer.public, zoo.clock, lambda: zoo.part(Nostr).pool)

    async def _read_braid(self) -> None:
        while True:
            mark = Mark(*self.zoo.db.run("SELECT seq, digest FROM link_mark").fetchone())
            try:
                txxms, mark = await self.zoo.part(Kapnet).daemon.follow(mark, LINK_TYPE)
            except ZooError as error:
                log.warning("signals cannot be read from the braid: %s", error)
                await asyncio.sleep(5)
                continue
            for txxm in txxms:
                self._take_piece(txxm["pubkey"], carriers.piece_in(txxm, self.zoo.key))
            self.zoo.db.run("UPDATE link_mark SET seq = ?, digest = ?", *mark)

    def _take_dm(self, message: Message) -> None:
        if message.kind == PIECE_KIND:
            self._take_piece(message.sender, message.text)

    def _take_piece(self, public: str, untrusted_piece: str | None) -> None:
        if untrusted_piece and (line := self._by_key.get(public)):
            line.take_piece(untrusted_piece)

    def _open(self, name: str, untrusted_body: Body) -> None:
        match untrusted_body:
            case {"signal": envelope}:
                self.zoo.part(Peers).take(name, envelope)
            case {"gossip": message}:
                self.gossip.publish((name, message))
            case {"ping": _}:
                pass
            case _:
                raise ZooError("it knows no such letter; run the same version of the Zoo at both ends")

    def _explain_stuck(self, name: str) -> str:
        why = self._lines[name].problem or "it does not take them"
        return f"Signals for {name} have waited over {STUCK_SECONDS // 60} minutes: {why}. Try `zoo peers ping {name}`."

    def _wake(self, peer: str) -> None:
        if line := self._lines.get(peer):
            line.posted.ring()

    def _hurry(self, _: object) -> None:
        """A relay is back. That is no news for the other routes, and the braid would keep each repeat for good."""
        for name, peer in self.zoo.part(Peers).by_name.items():
            if peer.route == "nostr":
                self._lines[name].go_on.ring()
