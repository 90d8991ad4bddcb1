"""Decides which grant covers a call, and whether the call waits for the operator. It does and counts nothing."""

from collections.abc import Mapping
from functools import partial, reduce
from typing import Any

from pydantic import BaseModel

from bridges.authority.flights import RestsOn
from bridges.authority.grant import Grant
from bridges.authority.grants import Grants
from bridges.declare import Call, Capability, Exit, Method
from bridges.flow.service import Flow
from bridges.run import Run
from bus.signal import Signal
from identities.secrets import Mask
from zoolib.errors import Denied


class Judge:
    def __init__(self, capabilities: Mapping[str, Capability], grants: Grants, mask: Mask, flow: Flow) -> None:
        self._capabilities, self._grants, self._mask, self._flow = capabilities, grants, mask, flow

    def admit(
        self, run: Run, cap: str, name: str, untrusted_arguments: object, signed: Signal | None = None
    ) -> tuple[Grant, BaseModel]:
        """Give the grant that covers this call, and the arguments with every secret masked.

        Of several, one in whose scope the call need not wait is preferred. Nothing is done or counted.
        """
        grants = [grant for grant in self._grants.live(run.holder, cap) if name in self.methods(grant)]
        if not grants:
            raise self.lacking(run.holder, cap, name)
        capability, masked = self._capabilities[cap], self._mask.within(untrusted_arguments)
        forms = [untrusted_arguments] if masked == untrusted_arguments else [untrusted_arguments, masked]
        parsed = [self.methods(grants[0])[name].parse(form) for form in forms]
        refusals, covering = [], []
        for grant in sorted(grants, key=lambda grant: not grant.preapproved):
            try:
                for args in parsed:
                    capability.permit(self._trial(run, grant, signed), name, args)
                self._grants.check_rate(grant)
            except Denied as refusal:
                refusals.append(str(refusal))
            else:
                covering.append(grant)
        if not covering:
            raise Denied("; and ".join(list(dict.fromkeys(refusals))[:3]))
        args = parsed[-1]
        if len(covering) > 1:
            covering.sort(key=lambda grant: bool(self.why_ask(run, grant, name, args, signed)))
        return covering[0], args

    def would_ask(self, run: Run, cap: str, name: str, arguments: object) -> bool:
        """Whether a call would wait for the operator. It raises what `admit` does."""
        grant, args = self.admit(run, cap, name, arguments)
        return bool(self.why_ask(run, grant, name, args)) or self.always_asks(run, grant, name)

    def why_ask(self, run: Run, grant: Grant, name: str, args: BaseModel, signed: Signal | None = None) -> str:
        """Say why this admitted call waits for the operator, whatever `approve` says. Give "" if it need not."""
        capability = self._capabilities[grant.cap]
        reasons = [capability.must_ask(self._trial(run, grant, signed), name, args)]
        if run.seen.labels.outside:
            if what := capability.plants.get(name):
                reasons.append(self._flow.why_not_plant(run, what))
            if exit := self.way_out(run, grant, name, args):
                reasons.append(self._flow.why_hold(run, exit))
        return " ".join(filter(None, reasons))

    def always_asks(self, run: Run, grant: Grant, name: str) -> bool:
        """Whether every call of this method waits, because its capability or `approve` says so."""
        capability = self._capabilities[grant.cap]
        if name in capability.never_ask:
            return False
        is_a_models = run.helper or (run.journal and run.journal.is_in_turn)
        names = {name, capability.asks_like.get(name, name) if is_a_models else name}
        return name in capability.always_ask or any(self._grants.needs_approval(grant, each) for each in names)

    def way_out(self, run: Run, grant: Grant, name: str, args: BaseModel) -> Exit | None:
        return self._capabilities[grant.cap].way_out(self._trial(run, grant, None), name, args)

    def scope_of(self, run: Run, rests_on: RestsOn, cap: str) -> Any:
        """Give what a call may use of another capability.

        Such a use passes no gate, so a grant that counts its calls or names its methods is left out.
        """
        scopes = {grant: grant.scope for grant in self._grants.live(run.holder, cap) if not grant.is_metered}
        rests_on |= scopes
        return reduce(self._capabilities[cap].join, scopes.values()) if scopes else None

    def methods(self, grant: Grant) -> dict[str, Method]:
        offered = self._capabilities[grant.cap].offers(grant.scope)
        return {name: method for name, method in offered.items() if grant.has_method(name)}

    def lacking(self, holder: str, cap: str, name: str) -> Denied:
        """Make the refusal for a method that no live grant offers."""
        fate = None if self._grants.live(holder, cap) else self._grants.fate(holder, cap)
        why = f"its grant of {cap} is {fate}" if fate else "the operator can give it with `zoo grant`"
        if not fate and cap in self._capabilities and ":" not in holder:
            why = f"the operator can give it with `zoo grant {holder} {cap}`"
        return Denied(f"{holder} holds no capability with {name[:60]!r}; {why}")

    def _trial(self, run: Run, grant: Grant, signed: Signal | None) -> Call:
        """Make the call as a capability sees it while it is only being judged."""
        return Call(run, grant.scope, signed=signed, scope_of=partial(self.scope_of, run, {}))
