"""Runs one CapTP session, with no I/O: messages come in through `receive` and leave through `write`."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from bridges.ocapn import operations
from bridges.ocapn.descriptors import ANSWER, Far, Outgoing
from bridges.ocapn.handshake import PublicKey, SigningKey, hello, read_hello, session_id
from bridges.ocapn.limits import DEFAULT, Limits, ProtocolError
from bridges.ocapn.locators import Peer
from bridges.ocapn.refs import BREAK, FULFILL, Cancel, Severance
from bridges.ocapn.syrup import Record, Symbol, decode, encode, record
from bridges.ocapn.tables import Answers, Exports, Imports, check_room
from bridges.ocapn.vat import Broken, Promise, Ref, Vat, failure, methods

if TYPE_CHECKING:
    from bridges.ocapn.handoff import Handoffs

Locate = Callable[[bytes], Ref | None]
GARBAGE_BATCH = 64
GARBAGE_BYTES = 1 << 20  # Large results are released sooner, because the peer holds them until then.
_DELIVER = Symbol("op:deliver")


class Session:
    """One side of a CapTP session.

    Without `handoffs` it is between two parties only: it never gives, takes or keeps a gift, and so never dials.
    `write` must not call back into the session. Whoever carries the messages sets the hooks.
    """

    def __init__(
        self,
        vat: Vat,
        location: Peer,
        locate: Locate,
        write: Callable[[bytes], None],
        *,
        limits: Limits = DEFAULT,
        key: SigningKey | None = None,
        handoffs: "Handoffs | None" = None,
    ) -> None:
        self.vat, self.limits, self.handoffs = vat, limits, handoffs
        self.key = key or SigningKey()
        self.peer: Peer | None = None  # What the peer claims in its hello.
        self.peer_key: PublicKey | None = None
        self.id = b""
        self.on_hello: Callable[[], object] = lambda: None  # It may abort, before we have answered.
        self.is_stranger = False  # It came by a public netlayer, and has shown no sturdyref or gift yet.
        self.on_welcome: Callable[[], object] = lambda: None
        self.on_garbage: Callable[[], object] = lambda: None  # Asks for `collect` soon, from any thread.

        offered = {"fetch": partial(self._fetch, locate)} | (handoffs.methods(self) if handoffs else {})
        self.exports = Exports(vat.spawn(methods(offered)), limits)
        self.imports = Imports(partial(Far, self), lambda: self.on_garbage(), limits)  # noqa: PLW0108 - Set later.
        self.answers = Answers(limits)
        self.questions: dict[int, Promise] = {}  # Our calls and listens that the peer has yet to answer.
        self.bootstrap = self.imports.add(0)

        self._write = write
        self._hello: Record | None = hello(self.key, location)
        self._severance = Severance(vat)
        self._numbers = itertools.count()
        self._answered: list[int] = []
        self._bytes_since_collection = 0

    @property
    def ended(self) -> str | None:
        return self._severance.reason

    def greet(self) -> None:
        """Send our hello. The side that dialled calls this at once; the other sends its own in reply."""
        greeting, self._hello = self._hello, None
        if greeting:
            self._send_plain(greeting)

    def fetch(self, swiss: bytes) -> Promise:
        return self.bootstrap.send(Symbol("fetch"), swiss)

    def welcome(self) -> None:
        if self.is_stranger:
            self.is_stranger = False
            self.on_welcome()

    def on_sever(self, callback: Callable[[str], object]) -> Cancel:
        return self._severance.watch(callback)

    def receive(self, untrusted: bytes) -> None:
        if self.ended is not None:
            return
        self._bytes_since_collection += len(untrusted)
        if len(self._answered) + len(self.imports.dropped) >= GARBAGE_BATCH:
            self.collect()
        try:
            self._handle(decode(untrusted, self.limits))
        except ProtocolError as error:
            self.abort(str(error))

    def abort(self, reason: str) -> None:
        self._send_plain(record("op:abort", reason))
        self.end(reason)

    def end(self, reason: str) -> None:
        """End the session of a lost connection. What waits for the peer breaks, after the answers already received."""
        if self.ended is None:
            for promise in self.questions.values():
                self.vat.later(promise.settle, False, failure(f"the connection ended: {reason}"))
            for table in (self.questions, self.exports, self.imports, self.answers):
                table.clear()
            self._severance.sever(reason)

    def collect(self) -> None:
        """Tell the peer which of its exports and answers we will not name again."""
        self._bytes_since_collection = 0
        while self._answered:
            self._send_plain(record("op:gc-answers", self._answered[:GARBAGE_BATCH]))
            del self._answered[:GARBAGE_BATCH]
        while counts := self.imports.collect(GARBAGE_BATCH):
            self._send_plain(record("op:gc-exports", list(counts), list(counts.values())))

    def call(self, target: Far, args: tuple[Any, ...], answer: Promise | None) -> None:
        if answer is None:
            self._send(_DELIVER, target, args, False, False)
            return
        number = next(self._numbers)
        if self._ask(number, answer, _DELIVER, target, args, number, self._resolver(number, release=True)):
            answer.pipe(Far(self, number, ANSWER))

    def follow(self, theirs: Far, promise: Promise) -> None:
        """Settle `promise` as the peer settles the one that it exported."""
        number = next(self._numbers)
        if self._ask(number, promise, Symbol("op:listen"), theirs, self._resolver(number, release=False), False):
            promise.pipe(theirs)

    def report(self, resolver: Far, ok: bool, value: object) -> None:
        """Tell the peer how its call came out. A result that cannot be sent breaks the call."""
        if fault := self._send(_DELIVER, resolver, (FULFILL if ok else BREAK, value), False, False):
            self._send(_DELIVER, resolver, (BREAK, failure(fault)), False, False)

    def _handle(self, message: object) -> None:
        if not (isinstance(message, Record) and isinstance(message.label, Symbol)):
            raise ProtocolError("a message must be a record")
        name, fields = message.label.name, message.fields
        if name == "op:abort":
            self.end(fields[0][:200] if fields and isinstance(fields[0], str) else "aborted")
        elif self.peer_key is not None:
            operations.perform(self, name, fields)
        elif name == "op:start-session":
            self.peer_key, self.peer = read_hello(fields)
            self.id = session_id(self.key.public, self.peer_key)
            self.on_hello()
            self.greet()
        else:
            raise ProtocolError("expected a hello")

    def _ask(self, number: int, promise: Promise, label: Symbol, to: Far, *fields: object) -> bool:
        try:
            check_room(self.questions, "of our calls are not answered", self.limits)
        except ProtocolError as error:
            self.abort(str(error))
        if fault := self._send(label, to, *fields):
            self.vat.later(promise.settle, False, failure(fault))
            return False
        self.questions[number] = promise
        return True

    def _resolver(self, number: int, release: bool) -> Ref:
        """Make the resolver of a call.

        It holds only a number, so a peer that is slow to release it keeps no result alive.
        """

        def resolve(*message: object) -> None:
            if (promise := self.questions.pop(number, None)) is None:
                return
            if len(message) == 2 and message[0] in (FULFILL, BREAK):
                promise.settle(message[0] == FULFILL, message[1])
            else:
                promise.settle(False, failure("the peer's answer is neither 'fulfill nor 'break"))
            if release:
                self._answered.append(number)
                self.on_garbage()
            if self._bytes_since_collection > GARBAGE_BYTES:
                self.vat.later(self.collect)

        return self.vat.spawn(resolve)

    def _send(self, label: Symbol, to: Far, *fields: object) -> str | None:
        """Send a message, or return why it could not be sent."""
        if self.ended is None:
            outgoing = Outgoing(self)
            try:
                message = encode(Record(label, (to.descriptor, *map(outgoing.describe, fields))), as_endo=True)
                self._check_sendable(message)
            except (TypeError, ValueError) as error:
                outgoing.withdraw()
                return str(error).encode(errors="replace").decode()[:200]
            except ProtocolError as error:
                self.abort(str(error))
            else:
                for deposit in outgoing.deposits:
                    deposit()
                self._write(message)
                return None
        return f"the connection ended: {self.ended}"

    def _check_sendable(self, message: bytes) -> None:
        """Refuse a message that passes our limits.

        That breaks one call, where the peer would drop the whole session.
        """
        if len(message) > self.limits.message_bytes:
            raise ValueError(f"a message may have {self.limits.message_bytes:,} bytes")
        if len(message) > min(self.limits.digits, self.limits.tokens):
            decode(message, self.limits)

    def _send_plain(self, message: Record) -> None:
        if self.ended is None:
            self._write(encode(message))

    def _fetch(self, locate: Locate, swiss: object) -> Ref:
        found = locate(swiss) if isinstance(swiss, bytes) else None
        if found is None:
            raise Broken(failure("no such object"))
        self.welcome()
        return found
