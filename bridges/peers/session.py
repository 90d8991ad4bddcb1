"""Exchanges frames with one peer: letters go out until it has judged them, and its own letters get our verdicts."""

from collections.abc import Callable
from dataclasses import dataclass

from bridges.host.events import Events
from bridges.peers.frames import Frame, Joiner, parse_frame, sign_frame
from bridges.peers.letters import Body, Letter, Letters, Verdicts
from bridges.peers.policy import PeerPolicy
from bridges.peers.transports import Transport
from identities.keys import Key
from zoolib.aio import Bell
from zoolib.backoff import nth
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import Denied, ZooError

IDLE_SECONDS = 30
MAX_UNSENT_VERDICTS = 500


@dataclass(eq=False)
class PeerSession:
    """Holds what is known of one link since Prime started. The letters themselves are in the database."""

    name: str
    public: str
    open_letter: Callable[[Body], None]
    db: Database
    clock: Clock
    events: Events
    key: Key
    letters: Letters
    policy: PeerPolicy

    def __post_init__(self) -> None:
        self.heard: float | None = None
        self.problem = ""
        self.queued, self.resend = Bell(), Bell()
        self._joiner, self._verdicts_due = Joiner(), Bell()
        self._in_flight: set[str] = set()
        self._unsent_verdicts: dict[str, str] = {}
        self._latest = self._last_came = 0.0  # Of its frames: the date that it signed, and ours.

    async def send_letters(self, transport: Transport) -> None:
        tries = 0
        try:
            while True:
                if not (letters := self.letters.oldest(self.name)):
                    if not await self.queued.wait(IDLE_SECONDS):
                        await transport.close()
                    continue
                self._in_flight = {letter.id for letter in letters}
                await self.resend.wait(0)
                await self._send(transport, letters, {})
                tries = 0 if await self.resend.wait(nth(transport.waits, tries)) else tries + 1
        finally:
            await transport.close()

    async def send_verdicts(self, transport: Transport) -> None:
        while await self._verdicts_due.wait():
            verdicts, self._unsent_verdicts = self._unsent_verdicts, {}
            await self._send(transport, [], verdicts)

    def take_piece(self, untrusted_piece: str) -> None:
        try:
            if (event := self._joiner.add(untrusted_piece)) is not None:
                self._take_event(event)
        except ZooError as error:
            self.problem = str(error)

    def take(self, frame: Frame) -> Verdicts:
        """Take a frame that the peer is known to have signed, and give the verdicts on its letters."""
        self._note_life(frame)
        self.letters.settle(
            self.name, frame.verdicts, lambda id, why: self.policy.refused(self.name, id, f"{self.name} says: {why}")
        )
        self.events.changed.publish(None)
        return self.letters.receive(self.name, frame.letters, self.open_letter)

    def _note_life(self, frame: Frame) -> None:
        """Note that the peer lived when it signed a frame. Anyone who carried the frame can bring it again later."""
        now, is_answer = self.clock.now(), bool(self._in_flight & frame.verdicts.keys())
        if not is_answer and frame.signed <= self._latest:
            return
        if is_answer or now - self._last_came > IDLE_SECONDS:
            self._in_flight = set()
            self.resend.ring()
        self._latest, self._last_came = frame.signed, now
        self.heard, self.problem = max(self.heard or 0, min(frame.signed, now)), ""

    def _take_event(self, untrusted_event: object) -> None:
        frame = parse_frame(untrusted_event, self.key.public)
        if frame.sender != self.public:
            raise Denied("the frame is not signed with the peer's key; check its npub")
        if verdicts := self.take(frame):
            self._unsent_verdicts = dict([*self._unsent_verdicts.items(), *verdicts.items()][-MAX_UNSENT_VERDICTS:])
            self._verdicts_due.ring()

    async def _send(self, transport: Transport, letters: list[Letter], verdicts: Verdicts) -> None:
        await self.db.synced()  # Whatever a peer is told must be on the disk.
        frame = sign_frame(self.key, self.public, letters, verdicts, self.clock.now())
        try:
            if (answer := await transport.send(frame, "letters" if letters else "verdicts")) is not None:
                self._take_event(answer)
        except ZooError as error:
            self.problem = str(error)
            self.events.changed.publish(None)
