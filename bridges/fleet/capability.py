"""Facts about the fleet and its host. Read-only: no soul can change a schedule, budget, grant or pause."""

from typing import Protocol

from pydantic import Field

from bridges.declare import Arguments, Call, Capability, remote, tool
from bridges.fleet.api import (
    Activity,
    DirectoryEntry,
    FleetStatus,
    Holder,
    HostFacts,
    Mail,
    Routine,
    Security,
    ThreadSignal,
    Traffic,
)
from bridges.run import Run
from bus.labels import Labels, joined


class Facts(Protocol):
    def fleet_status(self) -> FleetStatus: ...

    def directory(self) -> list[DirectoryEntry]: ...

    async def roll_call(self, caller: str) -> dict[str, str]: ...

    async def host_facts(self) -> HostFacts: ...

    async def activity(self, days: float, until: float | None) -> Activity: ...

    async def day_by_day(self, days: int) -> list[Activity]: ...

    async def routines(self, days: int) -> list[Routine]: ...

    async def traffic(self, days: float, until: float | None) -> list[Traffic]: ...

    async def mail(self, after_letter: int) -> Mail: ...

    def thread_of(self, run: Run) -> list[ThreadSignal]:
        """List the signals that the run may see, and give it their labels."""

    async def authority(self) -> list[Holder]: ...

    async def security(self) -> Security: ...


class Quotes(Protocol):
    """Gives the labels of what a report quotes: errors, alerts and the like. Figures bear none."""

    def in_status(self, status: FleetStatus) -> Labels: ...

    def in_activity(self, activity: Activity) -> Labels: ...

    def in_mail(self, reader: str, mail: Mail) -> Labels: ...

    def in_security(self, reader: str, security: Security) -> Labels: ...


class Span(Arguments):
    days: float = Field(1, gt=0, le=400)
    until: float | None = Field(None, ge=0, description="Unix time; now if left out")


class Days(Arguments):
    days: int = Field(ge=1, le=31)


class Cursor(Arguments):
    after: int = Field(0, ge=0, description="The last dead letter that you have seen")


class FleetFacts(Capability):
    key = "fleet"

    def __init__(self, facts: Facts, quotes: Quotes) -> None:
        self._facts, self._quotes = facts, quotes

    @tool
    async def fleet_directory(self, call: Call, args: Arguments) -> list[DirectoryEntry]:
        """Each soul's name, role and state."""
        return self._facts.directory()

    @tool
    async def fleet_status(self, call: Call, args: Arguments) -> FleetStatus:
        """Each soul's role, state, queue and spending, and the open alerts."""
        call.run.seen.add(self._quotes.in_status(status := self._facts.fleet_status()))
        return status

    @remote
    async def fleet_roll_call(self, call: Call, args: Arguments) -> dict[str, str]:
        """Ping every soul, waking each sleeper briefly. Gives `present`, `silent`, or why it was not asked."""
        return await self._facts.roll_call(call.run.soul)

    @remote
    async def fleet_host(self, call: Call, args: Arguments) -> HostFacts:
        """Memory, load, and the state and free space of each of the Zoo's folders."""
        return await self._facts.host_facts()

    @tool
    async def fleet_activity(self, call: Call, args: Span) -> Activity:
        """Each soul's runs, failures, tokens and denials over some days, and the alerts."""
        activity = await self._facts.activity(args.days, args.until)
        call.run.seen.add(self._quotes.in_activity(activity))
        return activity

    @tool
    async def fleet_grants(self, call: Call, args: Arguments) -> list[Holder]:
        """What each soul holds, which calls wait for approval, and whose authority it can borrow."""
        return await self._facts.authority()

    @remote
    async def fleet_days(self, call: Call, args: Days) -> list[Activity]:
        """What `fleet_activity` gives, for each of the last days, the latest first."""
        days = await self._facts.day_by_day(args.days)
        call.run.seen.add(joined(map(self._quotes.in_activity, days)))
        return days

    @remote
    async def fleet_routines(self, call: Call, args: Days) -> list[Routine]:
        """The runs, failures and cost of each schedule over the last days. Never what a job says."""
        return await self._facts.routines(args.days)

    @remote
    async def fleet_traffic(self, call: Call, args: Span) -> list[Traffic]:
        """How many signals of each type went `from` whom `to` whom. Never what they said."""
        return await self._facts.traffic(args.days, args.until)

    @remote
    async def fleet_mail(self, call: Call, args: Cursor) -> Mail:
        """The envelopes of `unanswered` requests and of `dead` letters."""
        mail = await self._facts.mail(args.after)
        call.run.seen.add(self._quotes.in_mail(call.run.soul, mail))
        return mail

    @remote
    async def fleet_thread(self, call: Call, args: Arguments) -> list[ThreadSignal]:
        """The latest signals from or to you in this run's thread, oldest first, less those for other requests."""
        return self._facts.thread_of(call.run)

    @remote
    async def fleet_security(self, call: Call, args: Arguments) -> Security:
        """Key modes, the shared files that hold a secret, use of grants, the audit chain and the sandbox."""
        security = await self._facts.security()
        call.run.seen.add(self._quotes.in_security(call.run.soul, security))
        return security
