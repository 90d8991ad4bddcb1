"""Runs helpers. Each holds grants derived from its parent's, spends its parent's budget, and ends with its task."""

import asyncio
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace

from bridges.authority.gate import Gate
from bridges.authority.grants import HELPER, Grants
from bridges.declare import capabilities
from bridges.delegate.capability import Spawner
from bridges.delegate.process import HelperProcess, NewHelper
from bridges.delegate.settings import HelperSettings
from bridges.host.api import Config, Souls
from bridges.host.events import Events
from bridges.host.result import Result
from bridges.host.service import Service
from bridges.host.status import Report
from bridges.model.service import Models
from bridges.run import Run, Share
from bus.signal import PRIME
from identities.secrets import Mask
from zoolib.errors import Busy, Denied, ZooError

PERSONA = "You are a helper of {soul}, a soul of the Zoo. Do the one task that you are given, and report briefly."


@dataclass(eq=False)
class Helpers(Service, Spawner):
    settings: Config[HelperSettings]
    tasks: asyncio.TaskGroup
    events: Events
    mask: Mask
    grants: Grants
    gate: Gate
    souls: Souls
    models: Models
    new_helper: NewHelper

    def __post_init__(self) -> None:
        self._running: dict[str, Run] = {}  # By the name of the program that supervisord knows.
        self._numbers = itertools.count(1)
        self.events.changed.listen(self._abort_if_held)
        for holder in {grant.holder for grant in self.grants.all() if grant.holder.startswith(HELPER)}:
            self.grants.revoke(holder)  # Its process ended with the last Prime.

    def report(self) -> Report:
        return {"helpers": [{"name": r.holder, "soul": r.soul, "run": r.id} for r in self._running.values()]}

    async def run(
        self,
        parent: Run,
        prompt: str,
        caps: Mapping[str, object],
        tokens: int,
        *,
        persona: str = "",
        gifts: Mapping[str, object] | None = None,
    ) -> str:
        """Run a helper, and return its answer. Cancelling this ends the helper.

        `caps` must lie within the parent's grants, and the model is always among them. `gifts` are scopes
        that Prime adds on its own authority.
        """
        self.souls.require_free(parent.soul)
        self.models.require_usable(parent.soul)
        if parent.before_model:  # The helper works in its parent's slot, and its time starts once there is one.
            await parent.before_model()
        program = self._admit(parent)
        # It shares its parent's counts and files, so the limits of one run hold for the two together.
        name = f"{HELPER}{parent.soul}/{next(self._numbers)}"
        run = replace(parent, helper=name, shares=(*parent.shares, Share(tokens)), journal=None, lacks=None)
        try:
            self._grant(run, parent, caps, gifts or {})
            helper = self.new_helper(program, run, persona or PERSONA.format(soul=parent.soul), [], self.gate)
            self._running[program] = run
            parent.count("helpers")
            result = await asyncio.shield(self.tasks.create_task(self._perform(program, helper, run, prompt)))
        finally:
            if self._running.get(program) is run:
                run.abort("its parent's run has ended")
            self.grants.revoke(name)
        parent.lacks = run.lacks
        if result.error is not None:
            raise ZooError(f"the helper failed: {self.mask(result.error)}")
        return self.mask(result.reply)

    def _admit(self, parent: Run) -> str:
        """Check the limits on helpers, and return a free program name.

        It refuses at once when all are busy: helpers that waited for room for their own helpers would wait for ever.
        """
        settings = self.settings()
        if len(parent.shares) >= settings.max_depth:
            raise Denied(f"helpers may nest {settings.max_depth} deep (helpers.max_depth); do this task yourself")
        if parent.counts.get("helpers", 0) >= settings.max_per_run:
            raise Denied(
                f"one run may have {settings.max_per_run} helpers (helpers.max_per_run); do this task yourself"
            )
        if len(self._running) >= settings.max_at_once:
            raise Busy(f"{settings.max_at_once} helpers are at work already (helpers.max_at_once)")
        return next(name for n in itertools.count(1) if (name := f"helper.{n}") not in self._running)

    def _grant(self, run: Run, parent: Run, caps: Mapping[str, object], gifts: Mapping[str, object]) -> None:
        for cap, scope in {**caps, "model": True}.items():
            if cap not in capabilities():
                raise Denied(f"there is no {cap[:40]!r} to pass on; you hold {', '.join(self._held(parent))}")
            if scope:
                self.grants.derive(parent.holder, run.holder, cap, None if scope is True else scope)
            if scope is True:  # All of it includes what is on loan.
                self._pass_on_the_rest(parent, run, cap)
        for cap, scope in gifts.items():
            self.grants.give(run.holder, cap, scope, giver=PRIME)

    def _pass_on_the_rest(self, parent: Run, run: Run, cap: str) -> None:
        for grant in self.grants.live(parent.holder, cap):
            given = self.grants.live(run.holder, cap)
            if not (grant.preapproved or any(capabilities()[cap].narrows(grant.scope, g.scope) for g in given)):
                self.grants.derive(parent.holder, run.holder, cap, grant.scope)

    def _held(self, run: Run) -> list[str]:
        return list(self.grants.held(run.holder))

    async def _perform(self, program: str, helper: HelperProcess, run: Run, prompt: str) -> Result:
        try:
            return await helper.perform(run.holder, prompt)
        finally:
            del self._running[program]
            await self.gate.end(run)

    def _abort_if_held(self, _: object) -> None:
        """Abort the helpers of each soul that has been paused or stopped."""
        for run in self._running.values():
            if hold := self.souls.hold_on(run.soul):
                run.abort(f"{run.soul} is {hold}")
