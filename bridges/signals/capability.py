"""Lets a soul send signals. The grant lists the souls in which the holder may start a run."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, ClassVar, Protocol, TypedDict

from pydantic import AfterValidator, Field

from bridges.authority.grants import Grants
from bridges.declare import Arguments, Call, Capability, Exit, tool
from bridges.host.messages import Json
from bridges.run import Run
from bus.signal import BROADCAST, TYPES, Signal, check_content
from zoolib.errors import Denied

EVERYONE = "*"
MAX_REQUESTS = 16  # In one run.


class RunRouter(Protocol):
    """Routes the signals that runs send."""

    def address(self, name: str) -> str:
        """Give the proper name of a receiver, or raise an error with a suggestion."""

    def check_limits(self, run: Run, type: str) -> None: ...

    async def send_for(
        self, run: Run, type: str, to: str, data: Json, signed: Signal | None, reach: Callable[[str], bool]
    ) -> Signal:
        """Put a signal from this run on the bus, and return once it is on the disk. `reach` bounds a broadcast."""


class Sent(TypedDict):
    status: str
    id: str
    to: str


class Send(Arguments):
    to: str = Field(max_length=65, description="A soul's name, or broadcast")
    signal: str = Field(json_schema_extra={"enum": list(TYPES)})
    data: Json = Field({}, description='For a request: {"text": "your question"}')


class SendSignals(Capability):
    key = "ask"
    scope = list[Annotated[str, AfterValidator(str.lower)]]
    default: ClassVar[Any] = []

    def __init__(self, router: RunRouter, grants: Grants) -> None:
        self._router, self._grants = router, grants

    @classmethod
    def narrows(cls, scope: list[str], within: list[str]) -> bool:
        return all(may_ask(within, soul) for soul in scope)

    def permit(self, call: Call, method: str, args: Send) -> None:
        to, run = self._router.address(args.to), call.run
        if not call.signed:  # That was checked with its signature.
            check_content(args.signal, to, args.data)
        self._router.check_limits(run, args.signal)
        if to == BROADCAST and args.signal == "request":
            raise Denied("a soul's request goes to one soul, by name")
        if to == BROADCAST:  # It reaches the listeners that the soul may ask.
            if run.helper and not self.narrows(self._grants.scope(run.soul, self.key) or [], call.scope):
                raise Denied(f"{run.helper} may not broadcast; it may ask {', '.join(call.scope)}")
            return
        if not may_ask(call.scope, to):
            raise Denied(f"{run.holder} may not signal {to}; it may ask {', '.join(call.scope)}")
        if not self._origin_may_ask(run, to):
            raise Denied(f"this run serves {run.origin}, which may not ask {to}")

    def way_out(self, call: Call, method: str, args: Send) -> Exit | None:
        peer = self._router.address(args.to).partition("@")[2]
        return Exit(f"@{peer}", answers=False) if peer else None  # An answer is a signal, with labels of its own.

    @tool
    async def signal_send(self, call: Call, args: Send) -> Sent:
        """Send a signal. The answer to a request arrives later, as a new message: do not wait for it."""
        if args.signal == "request" and call.run.count("requests") > MAX_REQUESTS:
            raise Denied(f"one run may send {MAX_REQUESTS} requests")
        reach = partial(self._reaches, call)
        sent = await self._router.send_for(call.run, args.signal, args.to, args.data, call.signed, reach)
        return {"status": "sent", "id": sent.id, "to": sent.to}

    def _reaches(self, call: Call, listener: str) -> bool:
        """Say whether a broadcast may reach a listener.

        It may by the grant that this call used, though that may now be spent, or by one that counts no calls.
        """
        is_held = may_ask(call.scope, listener) or may_ask(call.scope_of(self.key), listener)
        return is_held and self._origin_may_ask(call.run, listener)

    def _origin_may_ask(self, run: Run, to: str) -> bool:
        is_own = run.origin in ("", run.soul, to) or (run.origin.startswith("@") and to.endswith(run.origin))
        return is_own or may_ask(self._grants.scope(run.origin, self.key), to)


def may_ask(scope: list[str] | None, soul: str) -> bool:
    """Say whether a scope covers a soul. `*@beta` covers every soul of the Zoo named beta."""
    _, at, zoo = soul.partition("@")
    return scope is not None and any(name in scope for name in (EVERYONE, soul, f"{EVERYONE}{at}{zoo}"))
