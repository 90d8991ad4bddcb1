"""The exchange with one peer: letters go out until it has judged them, and its own letters get our verdicts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bridges.host.events import Events
from bridges.peers.frames import Frame, Joiner, parse_frame, sign_frame
from bridges.peers.letters import Body, Letter, Verdicts
from bridges.peers.policy import PeerPolicy
from bridges.peers.queue import PeerQueue
from bridges.peers.transports import Carrier
from identities.keys import Key
from zoolib.aio import Bell
from zoolib.backoff import nth
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import Denied, ZooError

IDLE_SECONDS = 30
MAX_OWED = 500


@dataclass(eq=False)
class PeerSession:
    """It holds only what is known since Prime started. The letters themselves are in the database."""

    name: str
    public: str
    open_letter: Callable[[Body], None]
    db: Database
    clock: Clock
    events: Events
    key: Key
    queue: PeerQueue
    policy: PeerPolicy

    def __post_init__(self) -> None:
        self.heard: float | None = None
        self.problem = ""
        self.posted, self.go_on = Bell(), Bell()
        self._letters = self.queue.letters
        self._joiner, self._owing = Joiner(), Bell()
        self._in_flight: set[str] = set()
        self._owed: dict[str, str] = {}  # Verdicts that have yet to go out.
        self._latest = self._last_came = 0.0  # Of its frames: the date that it signed, and ours.

    async def send_letters(self, carrier: Carrier) -> None:
        tries = 0
        try:
            while True:
                if not (letters := self._letters.oldest(self.name)):
                    if not await self.posted.wait(IDLE_SECONDS):
                        await carrier.rest()
                    continue
                self._in_flight = {letter.id for letter in letters}
                await self.go_on.wait(0)
                await self._send(carrier, letters, {})
                tries = 0 if await self.go_on.wait(nth(carrier.waits, tries)) else tries + 1
        finally:
            await carrier.rest()

    async def send_verdicts(self, carrier: Carrier) -> None:
        while await self._owing.wait():
            verdicts, self._owed = self._owed, {}
            await self._send(carrier, [], verdicts)

    def take_piece(self, untrusted_piece: str) -> None:
        try:
            if (event := self._joiner.add(untrusted_piece)) is not None:
                self._take_event(event)
        except ZooError as error:
            self.problem = str(error)

    def take(self, frame: Frame, signed: int) -> Verdicts:
        """The caller has checked that the peer signed it, and `signed` is its date by the peer's clock."""
        self._note_life(frame, signed)
        self._letters.settle(
            self.name, frame.verdicts, lambda id, why: self.policy.refused(self.name, id, f"{self.name} says: {why}")
        )
        self.events.changed.publish(None)
        return self._letters.receive(self.name, frame.letters, self.open_letter)

    def _note_life(self, frame: Frame, signed: int) -> None:
        """Anyone who carried a frame can bring it again, so it shows only that the peer lived when it signed."""
        now, is_answer = self.clock.now(), bool(self._in_flight & frame.verdicts.keys())
        if not is_answer and signed <= self._latest:
            return
        if is_answer or now - self._last_came > IDLE_SECONDS:
            self._in_flight = set()
            self.go_on.ring()
        self._latest, self._last_came = signed, now
        self.heard, self.problem = max(self.heard or 0, min(signed, now)), ""

    def _take_event(self, untrusted_event: Any) -> None:
        frame = parse_frame(untrusted_event, self.key.public)
        if frame.sender != self.public:
            raise Denied("the frame is not signed with the peer's key; check its npub")
        if verdicts := self.take(frame, untrusted_event["created_at"]):
            self._owed = dict([*self._owed.items(), *verdicts.items()][-MAX_OWED:])
            self._owing.ring()

    async def _send(self, carrier: Carrier, letters: list[Letter], verdicts: Verdicts) -> None:
        await self.db.synced()  # Whatever a peer is told must be on the disk.
        frame = sign_frame(self.key, self.public, letters, verdicts, self.clock.now())
        try:
            if (answer := await carrier.send(frame, "letters" if letters else "verdicts")) is not None:
                self._take_event(answer)
        except ZooError as error:
            self.problem = str(error)
            self.events.changed.publish(None)
