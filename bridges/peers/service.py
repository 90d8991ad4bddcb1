"""Keeps a session with each peer, on its transport, and hands each session the frames that come for it."""

import asyncio
import logging
import secrets
from dataclasses import dataclass
from functools import partial

from bridges.host.alerts import Alerts
from bridges.host.api import Config, Souls
from bridges.host.events import Events, Topic
from bridges.host.plans import Plan
from bridges.host.service import Service
from bridges.host.status import Report
from bridges.kapnet.braid import Mark
from bridges.kapnet.capability import LINK_TYPE
from bridges.kapnet.service import KapnetService
from bridges.nostr.service import NostrService
from bridges.peers.api import PeerApi
from bridges.peers.envelope import peer_of
from bridges.peers.frames import PIECE_KIND, parse_frame, sign_frame
from bridges.peers.letters import Body, Letters
from bridges.peers.policy import PeerPolicy
from bridges.peers.session import PeerSession
from bridges.peers.settings import Peer, PeerSettings
from bridges.peers.transports import DmTransport, QrexecTransport, Transport, TxxmTransport, piece_in
from identities.keys import Key
from identities.nostr.dm import Message
from identities.nostr.events import Event
from zoolib.clock import Clock
from zoolib.database import Database, Schema
from zoolib.errors import Denied, ZooError
from zoolib.text import one_line

STUCK_SECONDS = 600
PING_SECONDS = 20
SCHEMA = Schema("links", ["CREATE TABLE link_mark (seq INTEGER, digest TEXT); INSERT INTO link_mark VALUES (0, '0')"])

log = logging.getLogger(__name__)


@dataclass(eq=False)
class PeerLinks(Service, PeerApi):
    settings: Config[PeerSettings]
    db: Database
    clock: Clock
    events: Events
    alerts: Alerts
    key: Key
    letters: Letters
    souls: Souls
    nostr: NostrService
    kapnet: KapnetService
    policy: PeerPolicy

    def __post_init__(self) -> None:
        self.db.migrate(SCHEMA)
        self.gossip: Topic[tuple[str, object]] = Topic()
        self._sessions: dict[str, PeerSession] = {}
        self._by_key: dict[str, PeerSession] = {}
        self._plan: Plan[dict[str, Peer]] = Plan(self.events, self.souls)
        self.events.signal.listen(lambda signal: self._wake(peer_of(signal.to)))

    def configure(self) -> None:
        peers = self.settings().by_name
        self._sessions = {name: self._session(name, peer.public) for name, peer in peers.items()}
        self._by_key = {session.public: session for session in self._sessions.values()}
        self._plan.set(peers or None)

    async def serve(self) -> None:
        with self.nostr.messages.listening(self._take_dm), self.nostr.reconnected.listening(self._resend_by_nostr):
            await self._plan.follow(self._keep_up)

    def report(self) -> Report:
        waiting = self.letters.waiting() if self._sessions else {}
        return {
            "peers": [
                {
                    "name": name,
                    "npub": peer.npub,
                    "via": peer.route,
                    "waiting": waiting.get(name, 0),
                    "heard": self._sessions[name].heard,
                    "problem": self._sessions[name].problem,
                }
                for name, peer in self.settings().by_name.items()
            ]
        }

    def send(self, peer: str, topic: str, value: object) -> str:
        """Send a letter that is no signal. It replaces the last of its topic, if that still waits."""
        self.letters.enqueue(peer, id := secrets.token_hex(16), {topic: value}, slot=topic, refusable=False)
        self._wake(peer)
        return id

    async def peer_ping(self, peer: str) -> float:
        name, began = self.settings().named(peer), self.clock.steady()
        if self.souls.paused:
            raise ZooError("this Zoo is paused, so it uses no link; run `zoo resume`")
        id = self.send(name, "ping", True)
        self._sessions[name].resend.ring()
        if not await self.events.until(lambda: not self.letters.is_waiting(name, id), PING_SECONDS):
            self.letters.withdraw(name, id)
            why = self._sessions[name].problem or "check that it runs, has added this Zoo, and shares the route"
            raise ZooError(f"{name} gave no answer in {PING_SECONDS} s: {why}")
        return self.clock.steady() - began

    async def link_frame(self, qube: str, frame: object) -> Event:
        parsed = parse_frame(frame, self.key.public)
        session = self._by_key.get(parsed.sender)
        if session is None or not qube or self.settings().by_name[session.name].qube != qube:
            raise Denied(f"no peer has this key in the qube {one_line(qube, 40)!r}; run `zoo peers add` at both ends")
        if self.souls.paused:
            raise ZooError("the Zoo is paused")
        verdicts = session.take(parsed)
        await self.db.synced()
        return sign_frame(self.key, parsed.sender, [], verdicts, self.clock.now())

    def _session(self, name: str, public: str) -> PeerSession:
        """Give the session that the peer has, or a new one if it has none under this key."""
        known = self._sessions.get(name)
        if known and known.public == public:
            return known
        open_letter = partial(self._open, name)
        return PeerSession(
            name, public, open_letter, self.db, self.clock, self.events, self.key, self.letters, self.policy
        )

    async def _keep_up(self, peers: dict[str, Peer]) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for name, peer in peers.items():
                    transport = self._transport(peer)
                    tasks.create_task(self._sessions[name].send_letters(transport))
                    if peer.route != "qrexec":
                        tasks.create_task(self._sessions[name].send_verdicts(transport))
                if any(peer.route == "kapnet" for peer in peers.values()):
                    tasks.create_task(self._read_braid())
                while True:
                    await asyncio.sleep(10)
                    stuck = (name for name in peers if self.letters.overdue(name, STUCK_SECONDS))
                    self.alerts.replace("link:", {name: self._explain_stuck(name) for name in stuck})
        finally:
            self.alerts.replace("link:", {})

    def _transport(self, peer: Peer) -> Transport:
        if peer.route == "qrexec":
            return QrexecTransport(peer.qube)
        if peer.route == "kapnet":
            return TxxmTransport(self.key, peer.public, self.clock, self.kapnet.client)
        return DmTransport(self.key, peer.public, self.clock, lambda: self.nostr.pool)

    async def _read_braid(self) -> None:
        while True:
            mark = Mark(*self.db.run("SELECT seq, digest FROM link_mark").fetchone())
            try:
                txxms, mark = await self.kapnet.client.follow(mark, LINK_TYPE)
            except ZooError as error:
                log.warning("signals cannot be read from the braid: %s", error)
                await asyncio.sleep(5)
                continue
            for txxm in txxms:
                self._take_piece(txxm["pubkey"], piece_in(txxm, self.key))
            self.db.run("UPDATE link_mark SET seq = ?, digest = ?", *mark)

    def _take_dm(self, message: Message) -> None:
        if message.kind == PIECE_KIND:
            self._take_piece(message.sender, message.text)

    def _take_piece(self, public: str, untrusted_piece: str | None) -> None:
        if untrusted_piece and (session := self._by_key.get(public)):
            session.take_piece(untrusted_piece)

    def _open(self, name: str, untrusted_body: Body) -> None:
        match untrusted_body:
            case {"signal": envelope}:
                self.policy.take(name, envelope)
            case {"gossip": message}:
                self.gossip.publish((name, message))
            case {"ping": _}:
                pass
            case _:
                raise ZooError("it knows no such letter; run the same version of the Zoo at both ends")

    def _explain_stuck(self, name: str) -> str:
        why = self._sessions[name].problem or "it does not take them"
        return f"Signals for {name} have waited over {STUCK_SECONDS // 60} minutes: {why}. Try `zoo peers ping {name}`."

    def _wake(self, peer: str) -> None:
        if session := self._sessions.get(peer):
            session.queued.ring()

    def _resend_by_nostr(self, _: object) -> None:
        """Send again at once, since a relay is back.

        Other routes gain nothing, and the braid would keep each repeat for good.
        """
        for name, peer in self.settings().by_name.items():
            if peer.route == "nostr":
                self._sessions[name].resend.ring()
