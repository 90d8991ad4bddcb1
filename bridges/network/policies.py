"""On whose authority a sandbox's requests pass: a soul's grant, or a list in the settings."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from bridges.authority.audit import Audit
from bridges.authority.gate import Gate
from bridges.declare import Call, Exit
from bridges.host import web_rules
from bridges.network.capability import Described, Network
from bridges.network.passes import Passes
from bridges.run import Run
from bridges.web.reach import Reach
from identities.secrets import Mask
from zoolib.errors import Denied, ZooError
from zoolib.text import to_json

MAX_APPROVALS = 10  # That one sandbox may ask for.
_METHOD = Network.network_request.__name__

# Carries a request out within a reach. It awaits its second argument once it is connected, before it sends anything.
Send = Callable[[Reach, Callable[[], Awaitable[None]]], Awaitable[None]]


class Waiting(Denied):
    """A request was not sent, and has become an approval."""


class Policy(Protocol):
    @property
    def soul(self) -> str:
        """Name the soul whose own secrets go with the requests, or none."""

    def reach(self) -> Reach:
        """Give all that is held now. It serves to refuse early, never to allow."""

    def why_hold(self, party: str) -> str:
        """Say why a request to this party could leak, or give "" if it could not."""
        return ""

    async def carry(self, described: Described, send: Send) -> None:
        """Judge a request, audit it and send it, or raise."""

    def record(self, error: ZooError) -> None:
        """Audit a refusal or a failure."""


@dataclass(eq=False)
class GrantPolicy(Policy):
    """Passes each request through the gate, as a call of `network` in a run."""

    run: Run
    gate: Gate
    audit: Audit
    passes: Passes
    mask: Mask

    def __post_init__(self) -> None:
        self._asked: set[int] = set()

    @property
    def soul(self) -> str:
        return self.run.soul

    def reach(self) -> Reach:
        return Reach.of(self.run.soul, Network.key, self.gate.holdings(self.run.holder, Network.key) or [])

    def why_hold(self, party: str) -> str:
        return self.gate.flow.why_hold(self._sender(party), Exit(party))

    async def carry(self, described: Described, send: Send) -> None:
        arguments, party = described.model_dump(mode="json"), described.request.place.entry
        approved, why = self.passes.find(self.run, self.mask.within(arguments)), self.why_hold(party)
        if why and not approved and described.request.is_read:
            self._refuse_unasked(described, why)

        async def commit() -> None:
            if approved:
                await self.passes.spend(approved)

        async def effect(call: Call) -> None:
            await send(Reach.of(self.run.soul, Network.key, call.scope), commit)

        may_ask = len(self._asked) < MAX_APPROVALS
        id = await self.gate.relay(
            self._sender(party), Network.key, _METHOD, arguments, effect, bool(approved), may_ask
        )
        if id is not None:
            self._asked.add(id)
            raise _waiting(described, id, why)

    def record(self, error: ZooError) -> None:
        if not isinstance(error, Waiting):
            detail = f"by {self.run.helper}: {error}" if self.run.helper else str(error)
            self.audit.record(self.run.soul, _event(error), Network.key, _METHOD, detail, self.run.id)

    def _sender(self, party: str) -> Run:
        """Give the run by whose labels a request to this party is judged."""
        return self.run

    def _refuse_unasked(self, described: Described, why: str) -> None:
        """Let a read that could leak join the approval that waits for its host. A program makes many, and retries."""
        if first := self.gate.held_for(self.run, Network.key, described.request.place.entry):
            raise _waiting(described, first["id"], why)


@dataclass(eq=False)
class ListPolicy(Policy):
    """Passes what a fixed list allows. The program works for no one task, so nothing can wait for approval."""

    listed: Reach
    audit: Audit

    @property
    def soul(self) -> str:
        return ""

    def reach(self) -> Reach:
        return self.listed

    async def carry(self, described: Described, send: Send) -> None:
        async def commit() -> None:
            detail = to_json(described.model_dump(include={"method", "url", "refs"}))
            self.audit.record(self.listed.holder, "call", Network.key, _METHOD, detail)

        if web_rules.decide(self.listed.scope, request := described.request) != "allow":
            raise self.listed.lacking(request)
        await send(self.listed, commit)

    def record(self, error: ZooError) -> None:
        self.audit.record(self.listed.holder, _event(error), Network.key, _METHOD, str(error))


def _waiting(described: Described, id: int, why: str) -> Waiting:
    what = "push" if described.refs else described.method
    return Waiting(
        f"the {what} to {described.url[:300]} was not sent: it waits for the operator, as approval {id}. "
        "Do not try it again, or in another way. The decision comes after your turn; after a yes, run the "
        f"same command again{why and f'. {why}'}"
    )


def _event(error: ZooError) -> str:
    return "denied" if isinstance(error, Denied) else "failed"
