"""Keeps the calls that are in flight, and stops each when its run ends or its grant no longer covers it."""

import asyncio
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, cast

from bridges.authority.grant import Grant
from bridges.declare import Capability
from bridges.run import Run
from zoolib.aio import Bell
from zoolib.errors import Busy, Denied, ZooError

MAX_IN_FLIGHT = 64  # For each holder.
RestsOn = dict[Grant, Any]  # Each grant that a call uses, with the scope that it had then.


@dataclass(frozen=True)
class _Flight:
    run: Run
    rests_on: RestsOn
    stop: asyncio.Future[ZooError]
    is_relayed: bool  # Whoever relays calls bounds their number.

    def halt(self, why: ZooError) -> None:
        if not self.stop.done():
            self.stop.set_result(why)


class Flights:
    def __init__(self, capabilities: Mapping[str, Capability]) -> None:
        self._capabilities = capabilities
        self._flights: dict[asyncio.Task[object], _Flight] = {}

    def require_room(self, holder: str) -> None:
        if sum(f.run.holder == holder and not f.is_relayed for f in self._flights.values()) >= MAX_IN_FLIGHT:
            raise Busy(f"{holder} has {MAX_IN_FLIGHT} calls in flight")

    async def fly(self, run: Run, rests_on: RestsOn, work: Coroutine[Any, Any, object], *, is_relayed: bool) -> object:
        """Carry out a call, unless its grant or its run ends first."""
        effect = asyncio.create_task(work)
        flight = self._track(effect, run, rests_on, is_relayed=is_relayed)
        either = Bell()
        effect.add_done_callback(either.ring)
        flight.stop.add_done_callback(either.ring)
        try:
            await either.wait()
            if not effect.done():
                raise flight.stop.result()
            return effect.result()
        finally:
            effect.cancel()

    def linger(self, run: Run, rests_on: RestsOn, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start work that goes on after the current call, and is stopped for all that would stop the call."""
        caller = self._flights[cast(asyncio.Task[object], asyncio.current_task())]
        task = asyncio.create_task(work)
        flight = self._track(task, run, rests_on, is_relayed=False)
        flight.stop.add_done_callback(lambda _: task.cancel())
        if caller.stop.done():
            flight.halt(caller.stop.result())
        return task

    def recheck(self) -> None:
        """Stop the calls whose grant has ended, or no longer covers all that it did."""
        for flight in self._flights.values():
            for grant, scope in flight.rests_on.items():
                if grant.ended or not self._capabilities[grant.cap].narrows(scope, grant.scope):
                    flight.halt(Denied(f"the grant of {grant.cap} was {grant.ended or 'narrowed'} in mid-call"))

    async def end(self, run: Run) -> None:
        """Stop the run's calls, and wait until they have cleaned up."""
        effects = [effect for effect, flight in self._flights.items() if flight.run is run]
        for effect in effects:
            self._flights[effect].halt(ZooError("the run has ended"))
        if effects:
            await asyncio.wait(effects, timeout=5)

    def _track(self, task: asyncio.Task[object], run: Run, rests_on: RestsOn, *, is_relayed: bool) -> _Flight:
        flight = self._flights[task] = _Flight(run, rests_on, asyncio.get_running_loop().create_future(), is_relayed)
        task.add_done_callback(self._flights.pop)
        return flight
