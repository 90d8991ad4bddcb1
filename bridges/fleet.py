"""Facts about the fleet and its host. Read-only: no soul can change a schedule, budget, grant or pause."""

from typing import Any, Protocol

from bridges.declare import Arguments, Call, Capability, remote, tool


class Facts(Protocol):
    def fleet_status(self) -> dict[str, Any]: ...

    async def roll_call(self, caller: str) -> dict[str, str]: ...

    async def host_facts(self) -> dict[str, Any]: ...


class FleetFacts(Capability):
    key = "fleet"

    def __init__(self, facts: Facts) -> None:
        self._facts = facts

    @tool
    async def fleet_status(self, call: Call, args: Arguments) -> dict[str, Any]:
        """Each soul's role, state, queue and spending, and the open alerts."""
        return self._facts.fleet_status()

    @remote
    async def fleet_roll_call(self, call: Call, args: Arguments) -> dict[str, str]:
        """Ping every soul, waking each sleeper briefly. Gives `present`, `silent`, or why it was not asked."""
        return await self._facts.roll_call(call.run.soul)

    @remote
    async def fleet_host(self, call: Call, args: Arguments) -> dict[str, Any]:
        """Memory, load, and the state and free space of each of the Zoo's folders."""
        return await self._facts.host_facts()
