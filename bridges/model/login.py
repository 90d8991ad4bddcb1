"""Keeps a subscription's sign-in alive in Prime.

A refresh token works once, and a second use ends the sign-in. So one renewal runs at a time, in a task that no
cancelled run takes with it, and its tokens are on disk before anything uses them.
"""

import asyncio
import math
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace

from bridges.authority.credentials import Lease
from bridges.model.faults import Cause, Fault
from bridges.model.login_flows import Ended, Flow, Issuer, Tokens
from bridges.model.login_tokens import SignIn
from bridges.model.upstream import Clients
from identities.secrets import Mask
from identities.vault import Secrets
from zoolib.clock import Clock
from zoolib.errors import Unavailable, ZooError

AHEAD_SECONDS = 120  # Of expiry.
REST_SECONDS = 30  # Between renewals ahead of expiry.
RETRY_WAITS = (0.5, 2.0)
_has_met_401 = ContextVar("has_met_401", default=False)  # Each model call is a task, and so has its own.


@dataclass
class _State:
    """What Prime knows of one sign-in beyond what is stored."""

    renewal: asyncio.Task[None] | None = None
    tried_at: float = -math.inf
    refused: str = ""  # The access token that last met a 401.
    ended: tuple[str, str] = ("", "")  # A refresh token that the provider refused, and its reason.
    unsaved: tuple[SignIn, SignIn] | None = None  # Before and after a renewal that the disk did not take.
    spent: SignIn | None = None


class SignIns:
    def __init__(
        self,
        secrets: Secrets,
        on_saved: Callable[[], None],
        on_ended: Callable[[SignIn], None],
        mask: Mask,
        clock: Clock,
    ) -> None:
        self._secrets, self._on_saved, self._on_ended = secrets, on_saved, on_ended
        self._mask, self._clock = mask, clock
        self._clients = Clients()
        self._states: dict[tuple[str, str], _State] = {}

    async def authorize(self, lease: Lease, proxy: str) -> tuple[Lease, dict[str, str]] | None:
        """Return a live access token for the lease of a sign-in, and its headers. Returns None for an API key."""
        if (sign_in := SignIn.behind(lease, self._secrets)) is None:
            return None
        state = self._state(sign_in)
        has_rested = self._clock.steady() > state.tried_at + REST_SECONDS
        is_early = has_rested and sign_in.expires_by(self._clock.now() + AHEAD_SECONDS)
        is_needed = state.refused == sign_in.tokens.access or sign_in.expires_by(self._clock.now())
        if is_needed or is_early:
            if state.renewal is None or state.renewal.done():
                state.renewal = asyncio.create_task(self._renew(sign_in, state, proxy))
                state.renewal.add_done_callback(lambda task: task.cancelled() or task.exception())
            try:
                await asyncio.shield(state.renewal)
            except (Fault, ZooError):
                if is_needed:
                    raise
            if (renewed := SignIn.behind(lease, self._secrets)) is None:
                raise Fault(Cause.SIGN_IN, f"it was signed out; run {login_command(sign_in.flow, sign_in.soul)}")
            sign_in = renewed
        return sign_in.lease, sign_in.headers

    def report(self, lease: Lease, fault: Fault) -> bool | None:
        """Take in a failed call. Returns whether it gets its one try with a new token, or None for an API key."""
        if (sign_in := SignIn.behind(lease, self._secrets)) is None:
            return None
        if fault.status_code != 401 or _has_met_401.get():
            return False
        _has_met_401.set(True)
        if lease.secret == sign_in.tokens.access:  # Else it was renewed while this call was under way.
            self._state(sign_in).refused = lease.secret
        return True

    async def finish(self) -> None:
        """Wait for the renewals under way, whose tokens would otherwise be lost."""
        if renewals := [state.renewal for state in self._states.values() if state.renewal]:
            await asyncio.wait(renewals)

    def _state(self, sign_in: SignIn) -> _State:
        return self._states.setdefault((sign_in.origin, sign_in.soul), _State())

    async def _renew(self, old: SignIn, state: _State, proxy: str) -> None:
        try:
            if not (state.unsaved and state.unsaved[0] == old):
                new = replace(old, tokens=await self._ask(old, state, proxy))
                self._mask.learn([new.tokens.access, new.tokens.refresh])
                state.unsaved = old, new
            self._save(*state.unsaved)
        finally:
            state.tried_at = self._clock.steady()
        if state.spent:
            live = {*self._secrets.values(), old.tokens.access, old.tokens.refresh}
            self._mask.forget({state.spent.tokens.access, state.spent.tokens.refresh} - live)
        if state.unsaved[1].tokens.access == state.refused:  # It is the same again, and gets one more try.
            state.refused = ""
        state.unsaved, state.spent = None, old

    async def _ask(self, old: SignIn, state: _State, proxy: str) -> Tokens:
        issuer, waits = Issuer(old.issuer, await self._clients.to(old.issuer, proxy)), list(RETRY_WAITS)
        while state.ended[0] != old.tokens.refresh:
            try:
                return await old.flow.renew(issuer, old.tokens.refresh)
            except Ended as error:
                state.ended = old.tokens.refresh, str(error)
                self._on_ended(old)
            except Unavailable as error:
                if not waits:
                    raise Fault(Cause.UNREACHABLE, f"its sign-in still holds, but was not renewed: {error}") from None
                await asyncio.sleep(waits.pop(0))
        command = login_command(old.flow, old.soul)
        raise Fault(Cause.SIGN_IN, f"{old.flow.title} has ended the sign-in: {state.ended[1]}; run {command}")

    def _save(self, old: SignIn, new: SignIn) -> None:
        """Store the new tokens, unless the operator has signed out or in again meanwhile."""
        try:
            self._secrets.update(lambda now: new.stored_in(now) if SignIn.behind(old.lease, now) == old else now)
        except OSError as error:
            raise Unavailable(f"the renewed sign-in to {old.flow.title} cannot be stored: {error}") from None
        self._on_saved()


def login_command(flow: Flow, soul: str = "") -> str:
    return f"`zoo model login {flow.name}{f' --soul {soul}' if soul else ''}`"
