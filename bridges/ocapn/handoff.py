"""Plays all three roles of a handoff, in which a gifter passes a receiver what it holds from an exporter."""

import itertools
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from bridges.ocapn.captp import Session
from bridges.ocapn.certificates import Give, Receive, is_gift_id, read_envelope
from bridges.ocapn.descriptors import Far
from bridges.ocapn.limits import ProtocolError
from bridges.ocapn.locators import Peer
from bridges.ocapn.syrup import Record, Symbol, record
from bridges.ocapn.tables import check_room, weigh
from bridges.ocapn.vat import Behaviour, Broken, Promise, Ref, denial, failure

REPLAY_WINDOW = 1024


class Gift(NamedTuple):
    envelope: Record
    deposit: Callable[[], None]


class _Counts:
    """Handoff counts that were used. The oldest are forgotten, and then refused along with all below them."""

    def __init__(self) -> None:
        self._floor = -1
        self._used: set[int] = set()

    def use(self, count: int) -> bool:
        if count <= self._floor or count in self._used:
            return False
        self._used.add(count)
        if len(self._used) > REPLAY_WINDOW:
            self._floor = min(self._used)
            self._used.remove(self._floor)
        return True


@dataclass(eq=False)
class _GiftTable:
    """Holds the gifts that one session's peer deposited, and the counts of its withdrawals, as Goblins does."""

    session: Session
    deposited: dict[object, Ref] = field(default_factory=dict)
    awaited: dict[object, Promise] = field(default_factory=dict)  # Withdrawals that came before their deposit.
    counts: "WeakKeyDictionary[_GiftTable, _Counts]" = field(default_factory=WeakKeyDictionary)  # By gifter.


class Handoffs:
    """Passes references among the sessions that share it. `connect` promises a peer's bootstrap object."""

    def __init__(self, connect: Callable[[Peer], Promise]) -> None:
        self._connect = connect
        self._tables: dict[bytes, _GiftTable] = {}
        self._counts = itertools.count()

    def join(self, session: Session) -> None:
        """Let a session take part in handoffs. Call this once it has its peer's hello."""
        self._tables[session.id] = _GiftTable(session)
        session.on_sever(partial(self._leave, session.id))

    def methods(self, session: Session) -> dict[str, Behaviour]:
        return {"deposit-gift": partial(self._deposit, session), "withdraw-gift": partial(self._withdraw, session)}

    def give(self, ref: Far, receiver: Session) -> Gift | None:
        """Hand off a reference as its gifter.

        Returns None where no handoff can work; the session then exports the reference and forwards to it.
        """
        exporter = ref.session
        if exporter.id not in self._tables or exporter.ended is not None or exporter.peer == receiver.peer:
            return None
        if exporter.peer is None or receiver.peer_key is None:
            return None
        gift_id = secrets.token_bytes(32)
        fields = receiver.peer_key.to_wire(), exporter.peer.to_record(), exporter.id, exporter.key.public.id, gift_id
        deposit = partial(exporter.bootstrap.deliver, (Symbol("deposit-gift"), gift_id, ref), None)
        return Gift(exporter.key.envelope(record("desc:handoff-give", *fields)), deposit)

    def receive(self, give: Give, gifter: Session) -> Promise:
        """Claim a gift as its receiver. Until the exporter answers, it counts as a pending call of the gifter's."""

        def withdraw(bootstrap: Far) -> Promise:
            exporter = bootstrap.session
            fields = exporter.id, exporter.key.public.id, next(self._counts), give.envelope
            certificate = read_envelope(gifter.key.envelope(record("desc:handoff-receive", *fields)))
            return bootstrap.send(Symbol("withdraw-gift"), certificate)

        gift, weight = Promise(gifter.vat), weigh(give, gifter.limits)
        gifter.answers.begin(gift, None, weight)
        gift.listen(lambda *_: gifter.answers.finish(gift, None, weight, None))
        if give.session in self._tables:  # We are the exporter too: the gifter has two sessions with us.
            gifter.vat.later(gifter.vat.turn, self._take_own, (give, gifter), gift)
        else:
            gift.settle(True, self._connect(give.exporter).on(withdraw))
        return gift

    def _deposit(self, gifter: Session, gift_id: object, gift: object) -> None:
        if not is_gift_id(gift_id) or not isinstance(gift, Ref):
            raise Broken(failure("a deposit is a gift id and a reference"))
        table = self._giving_table(gifter.id)
        if waiting := table.awaited.pop(gift_id, None):
            waiting.settle(True, gift)
            return
        try:
            check_room(table.deposited, "gifts are not withdrawn", gifter.limits)
            table.deposited[gift_id] = gift
        except ProtocolError as error:
            gifter.abort(str(error))

    def _withdraw(self, receiver: Session, receive: object) -> Ref:
        if not isinstance(receive, Receive):
            raise Broken(failure("a withdrawal is a signed handoff-receive"))
        gifter = self._gifter_of(receive.give)
        if receiver.peer_key is None or (receive.session, receive.receiver) != (receiver.id, receiver.peer_key.id):
            raise Broken(denial("the handoff-receive is for another session"))
        if not receive.is_signed_by(receive.give.receiver_key):
            raise Broken(denial("the handoff-receive is not signed by the receiver"))
        if not self._table(receiver.id).counts.setdefault(gifter, _Counts()).use(receive.count):
            raise Broken(denial("the handoff count was used before"))
        receiver.welcome()
        return _take(gifter, receive.give.gift_id)

    def _take_own(self, give: Give, gifter: Session) -> Ref:
        if give.receiver_key != gifter.key.public:
            raise Broken(denial("the handoff-give is for another receiver"))
        return _take(self._gifter_of(give), give.gift_id)

    def _gifter_of(self, give: Give) -> _GiftTable:
        table = self._giving_table(give.session)
        key = table.session.peer_key
        if key is None or give.gifter != key.id or not give.is_signed_by(key):
            raise Broken(denial("the handoff-give is not signed by the gifter"))
        return table

    def _giving_table(self, session_id: bytes) -> _GiftTable:
        """Find the state of a gifter's session, which must be no stranger's.

        Otherwise two strangers could vouch for each other, and pass on memory that outlives its session.
        """
        if (table := self._table(session_id)).session.is_stranger:
            raise Broken(denial("the gifter holds nothing to give"))
        return table

    def _table(self, session_id: bytes) -> _GiftTable:
        if session_id not in self._tables:
            raise Broken(denial("the handoff names a session that is not open"))
        return self._tables[session_id]

    def _leave(self, session_id: bytes, reason: str) -> None:
        for waiting in self._tables.pop(session_id).awaited.values():
            waiting.settle(False, failure(f"the gifter's connection ended: {reason}"))


def _take(gifter: _GiftTable, gift_id: object) -> Ref:
    """Take a gift, which can be done only once."""
    if gift_id in gifter.deposited:
        return gifter.deposited.pop(gift_id)
    if gift_id in gifter.awaited or len(gifter.awaited) >= gifter.session.limits.table:
        raise Broken(denial("that gift is already awaited, or too many are"))
    return gifter.awaited.setdefault(gift_id, Promise(gifter.session.vat))
