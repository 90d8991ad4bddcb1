"""Puts a vat on the network: it listens, dials where it is allowed to, and passes references among its peers."""

import asyncio
from collections.abc import Callable, Hashable, Iterator
from contextlib import AsyncExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from bridges.ocapn.captp import Locate, Session
from bridges.ocapn.handoff import Handoffs
from bridges.ocapn.handshake import SigningKey
from bridges.ocapn.limits import DEFAULT, Limits
from bridges.ocapn.locators import Peer, Sturdyref
from bridges.ocapn.netlayers import Connection, Netlayer, Rationed
from bridges.ocapn.patterns import NonceRegistry
from bridges.ocapn.stream import Link
from bridges.ocapn.syrup import Symbol
from bridges.ocapn.turns import on_commit
from bridges.ocapn.vat import Broken, Object, Promise, Ref, Vat, denial, failure

MayDial = Callable[[Peer], bool]  # It must judge the hints, which are what gets dialled.
CROSSED = "crossed hellos"
NO_HELLO = "no hello"  # Is in the reason why a dial failed, if the connection itself was made.
CROSSED_SECONDS = 2  # How long the loser of crossed hellos waits for the winning connection.


@dataclass
class _Attempt:
    """A dial that has had no hello yet."""

    bootstrap: Promise
    key: SigningKey = field(default_factory=SigningKey)
    session: Session | None = None


class Node:
    """A vat's sessions. Use it with `async with`. By default it dials nowhere, for a sturdyref or for a handoff."""

    def __init__(
        self,
        vat: Vat,
        *netlayers: Netlayer,
        locate: Locate = lambda swiss: None,
        may_dial: MayDial = lambda peer: False,
        limits: Limits = DEFAULT,
    ) -> None:
        self.vat, self._limits, self._may_dial = vat, limits, may_dial
        self._netlayers = {netlayer.location.transport: netlayer for netlayer in netlayers}
        self._registry = NonceRegistry()
        self._locate: Locate = lambda swiss: self._registry.locate(swiss) or locate(swiss)
        self._handoffs = Handoffs(self.connect)
        self.sessions: dict[Session, Hashable] = {}  # Each with the route that it serves, if any.
        self._attempts: dict[Hashable, _Attempt] = {}
        self._dials: set[asyncio.Future[None]] = set()
        self._listeners = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            for netlayer in self._netlayers.values():
                await stack.enter_async_context(netlayer.listening(partial(self._accept, netlayer), self._limits))
            self._listeners = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
        await asyncio.gather(*self._dials, return_exceptions=True)
        await self._listeners.aclose()

    def close(self) -> None:
        """End every session and dial no more. A node that only dials needs no `async with`, only this."""
        self._may_dial = lambda peer: False
        for session in list(self.sessions):
            session.abort("the peer is shutting down")
        for route in list(self._attempts):
            self._give_up(route, self._attempts[route], "this node is shutting down")
        for dial in self._dials:
            dial.cancel()

    def location(self, transport: str | None = None) -> Peer:
        return self._netlayers[transport or next(iter(self._netlayers))].location

    def register(self, ref: Ref, transport: str | None = None) -> Sturdyref:
        return Sturdyref(self.location(transport), self._registry.register(ref))

    def enliven(self, sturdyref: Sturdyref) -> Promise:
        netlayer = self._netlayers.get(sturdyref.peer.transport)
        if netlayer is None or netlayer.location != sturdyref.peer:
            return self.connect(sturdyref.peer).send(Symbol("fetch"), sturdyref.swiss)
        promise, found = Promise(self.vat), self._locate(sturdyref.swiss)
        promise.settle(found is not None, found or failure("no such object"))
        return promise

    def enlivener(self, only: MayDial = lambda peer: True) -> Object:
        """Return the authority to enliven, as an object that can be granted. `only` narrows where it reaches."""

        def enliven(untrusted: object = None, *_: object) -> Promise:
            try:
                sturdyref = untrusted if isinstance(untrusted, Sturdyref) else Sturdyref.from_record(untrusted)
            except ValueError as error:
                raise Broken(failure(str(error))) from None
            if not only(sturdyref.peer):
                raise Broken(denial("dialling that location was not granted"))
            return self.enliven(sturdyref)

        return self.vat.spawn(enliven)

    def connect(self, peer: Peer) -> Promise:
        """Return the peer's bootstrap object, by an existing session or a new one."""
        bootstrap = Promise(self.vat)
        on_commit(self._connect, peer, bootstrap)
        return bootstrap

    @property
    def _places_taken(self) -> int:
        """Count the sessions that the node's limit applies to. Strangers are bounded by the netlayer."""
        return sum(not session.is_stranger for session in self.sessions)

    def _connect(self, peer: Peer, bootstrap: Promise) -> None:
        if (netlayer := self._netlayers.get(peer.transport)) is None:
            return bootstrap.settle(False, failure(f"there is no netlayer for {peer.transport[:40]!r}"))
        route = _route(netlayer, peer)
        if session := next((s for s, its in self.sessions.items() if its == route and s.ended is None), None):
            return bootstrap.settle(True, session.bootstrap)
        if route in self._attempts:
            return bootstrap.settle(True, self._attempts[route].bootstrap)
        if not self._may_dial(peer):
            return bootstrap.settle(False, denial("dialling that location was not granted"))
        if self._places_taken + len(self._attempts) >= self._limits.sessions:
            return bootstrap.settle(False, failure("too many sessions"))
        attempt = self._attempts[route] = _Attempt(bootstrap)
        self._dials.add(dial := asyncio.ensure_future(self._dial(netlayer, peer, attempt)))
        return dial.add_done_callback(self._dials.discard)

    async def _dial(self, netlayer: Netlayer, peer: Peer, attempt: _Attempt) -> None:
        route = _route(netlayer, peer)
        try:
            connection = await asyncio.wait_for(netlayer.dial(peer, self._limits), self._limits.hello_seconds)
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", None) or str(error) or "no answer in time"
            return self._give_up(route, attempt, why)
        if self._attempts.get(route) is not attempt:
            return connection.close()
        session = attempt.session = self._session(netlayer, connection, attempt.key)
        session.on_hello = partial(self._open, session, route)
        session.greet()
        why = await self._carry(session, connection)
        if netlayer.trusts_claims and CROSSED in why.lower() and self._attempts.get(route) is attempt:
            await asyncio.sleep(CROSSED_SECONDS)
        return self._give_up(route, attempt, why if NO_HELLO in why else f"{NO_HELLO}: {why}")

    def _give_up(self, route: Hashable, attempt: _Attempt, why: str) -> None:
        if self._attempts.get(route) is attempt:
            self._attempts.pop(route).bootstrap.settle(False, failure(f"cannot connect: {why}"))

    async def _accept(self, netlayer: Netlayer, connection: Connection) -> None:
        if self._places_taken >= self._limits.sessions:
            connection.close()
            return
        session = self._session(netlayer, connection, SigningKey())
        session.on_hello = partial(self._admit, netlayer, session)
        with self._on_probation(session, connection) if isinstance(connection, Rationed) else nullcontext():
            await self._carry(session, connection)

    @contextmanager
    def _on_probation(self, session: Session, connection: Rationed) -> Iterator[None]:
        """Give a stranger a few bytes and a short time to show a sturdyref or a gift."""
        loop = asyncio.get_running_loop()
        deadline = loop.call_later(self._limits.stranger_seconds, session.abort, "nothing was fetched in time")

        def welcome() -> None:
            deadline.cancel()
            if self._places_taken > self._limits.sessions:
                loop.call_soon(session.abort, "too many sessions")
            else:
                connection.lift_ration()

        session.is_stranger, session.on_welcome = True, welcome
        try:
            yield
        finally:
            deadline.cancel()

    def _admit(self, netlayer: Netlayer, inbound: Session) -> None:
        """Admit a session. If both sides dialled, the connection whose dialler has the lower id gives way."""
        route = inbound.peer if netlayer.trusts_claims else None
        if (attempt := self._attempts.get(route)) and inbound.peer_key:
            if inbound.peer_key.id < attempt.key.public.id:
                inbound.abort(CROSSED)
                return
            if attempt.session:
                attempt.session.abort(CROSSED)
        self._open(inbound, route)

    def _open(self, session: Session, route: Hashable) -> None:
        session.greet()
        self.sessions[session] = route
        self._handoffs.join(session)
        if attempt := self._attempts.pop(route, None):
            attempt.bootstrap.settle(True, session.bootstrap)

    def _session(self, netlayer: Netlayer, connection: Connection, key: SigningKey) -> Session:
        here, limits = netlayer.location, self._limits
        return Session(self.vat, here, self._locate, connection.send, limits=limits, key=key, handoffs=self._handoffs)

    async def _carry(self, session: Session, connection: Connection) -> str:
        def check_hello() -> None:
            if session.peer is None:
                session.abort(f"{NO_HELLO} in time")

        deadline = asyncio.get_running_loop().call_later(self._limits.hello_seconds, check_hello)
        self.sessions[session] = None
        try:
            return await Link(session, connection).serve()
        finally:
            deadline.cancel()
            del self.sessions[session]


def _route(netlayer: Netlayer, peer: Peer) -> Hashable:
    """Return the key under which a peer's session is kept.

    Where claims are not trusted it is all that was dialled, so a false hint misleads no other caller.
    """
    return peer if netlayer.trusts_claims else (peer, frozenset((peer.hints or {}).items()))
