"""Runs helpers. Each holds grants derived from its parent's, spends its parent's budget, and ends with its task."""

import asyncio
import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bridges.declare import Run, Share, capabilities
from bridges.grants import HELPER
from bus.signal import PRIME
from identities.errors import Busy, Denied, ZooError
from prime.attempt import Result
from prime.part import Part
from prime.parts.dispatch import helper_order
from prime.parts.fleet import Fleet
from prime.parts.models import Models
from prime.settings.sections.authority import HelperSettings
from prime.supervision.helper import Helper

if TYPE_CHECKING:
    from prime.zoo import Zoo

PERSONA = "You are a helper of {soul}, a soul of the Zoo. Do the one task that you are given, and report briefly."


class Helpers(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self._at_work: dict[str, Run] = {}  # By the name of the program that supervisord knows.
        self._numbers = itertools.count(1)
        zoo.events.changed.listen(self._stop_the_held)
        for holder in {grant.holder for grant in zoo.grants.all() if grant.holder.startswith(HELPER)}:
            zoo.grants.revoke(holder)  # Its process ended with the last Prime.

    def supplies(self) -> Mapping[str, object]:
        return {"helpers": self}

    def describe(self, status: dict[str, Any]) -> None:
        status["helpers"] = [{"name": r.holder, "soul": r.soul, "run": r.id} for r in self._at_work.values()]

    async def run(
        self,
        parent: Run,
        prompt: str,
        caps: Mapping[str, Any],
        tokens: int,
        *,
        persona: str = "",
        gifts: Mapping[str, Any] | None = None,
    ) -> str:
        """The helper's answer. Cancelling this ends the helper.

        `caps` must lie within the parent's grants, and the model is always among them. `gifts` are scopes
        that Prime adds on its own authority.
        """
        self.zoo.part(Fleet).require_free(parent.soul)
        self.zoo.part(Models).require_usable(parent.soul)
        program = self._admit(parent)
        # It shares its parent's counts and files, so the limits of one run hold for the two together.
        name = f"{HELPER}{parent.soul}/{next(self._numbers)}"
        run = replace(parent, helper=name, shares=(*parent.shares, Share(tokens)))
        try:
            self._equip(run, parent, caps, gifts or {})
            helper = Helper(self.zoo, program, run, persona or PERSONA.format(soul=parent.soul))
            self._at_work[program] = run
            parent.count("helpers")
            result = await asyncio.shield(self.zoo.tasks.create_task(self._perform(program, helper, run, prompt)))
        finally:
            if self._at_work.get(program) is run:
                run.abort("its parent's run has ended")
            self.zoo.grants.revoke(name)
        if result.error is not None:
            raise ZooError(f"the helper failed: {self.zoo.mask(result.error)}")
        return self.zoo.mask(result.reply)

    def _admit(self, parent: Run) -> str:
        """A full house refuses at once: helpers that waited for room for their own helpers would wait for ever."""
        rules = self.zoo.settings.section(HelperSettings)
        if len(parent.shares) >= rules.max_depth:
            raise Denied(f"helpers may nest {rules.max_depth} deep (helpers.max_depth); do this task yourself")
        if parent.counts.get("helpers", 0) >= rules.max_per_run:
            raise Denied(f"one run may have {rules.max_per_run} helpers (helpers.max_per_run); do this task yourself")
        if len(self._at_work) >= rules.max_at_once:
            raise Busy(f"{rules.max_at_once} helpers are at work already (helpers.max_at_once)")
        return next(name for n in itertools.count(1) if (name := f"helper.{n}") not in self._at_work)

    def _equip(self, run: Run, parent: Run, caps: Mapping[str, Any], gifts: Mapping[str, Any]) -> None:
        for cap, scope in {**caps, "model": True}.items():
            if cap not in capabilities():
                raise Denied(f"there is no {cap[:40]!r} to pass on; you hold {', '.join(self._held(parent))}")
            if scope:
                self.zoo.grants.derive(parent.holder, run.holder, cap, None if scope is True else scope)
        for cap, scope in gifts.items():
            self.zoo.grants.give(run.holder, cap, scope, giver=PRIME)

    def _held(self, run: Run) -> list[str]:
        return list(self.zoo.grants.held(run.holder))

    async def _perform(self, program: str, helper: Helper, run: Run, prompt: str) -> Result:
        try:
            return await helper.perform(helper_order(self.zoo, run, run.holder, prompt))
        finally:
            del self._at_work[program]
            await self.zoo.gate.end(run)

    def _stop_the_held(self, _: object) -> None:
        for run in self._at_work.values():
            if hold := self.zoo.part(Fleet).hold_on(run.soul):
                run.abort(f"{run.soul} is {hold}")
