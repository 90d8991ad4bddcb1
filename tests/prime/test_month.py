"""Thirty days of the whole fleet: real supervisord and souls, under a Prime whose wall clock the test sets."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from prime.broker.router import Router
from prime.main import assemble
from prime.oversight.service import Upkeep
from prime.runs.scheduler import Scheduler
from prime.settings.load import load
from tests.support.wired import service
from zoolib.clock import Clock

ZONE = ZoneInfo("Europe/Berlin")
START = datetime(2027, 3, 10, 11, 20, tzinfo=ZONE)  # The clocks go forward on the 28th.
HOUR, DAY = 3600, 86400
END = START.timestamp() + 30 * DAY
SUSPEND_DAY, STEP_BACK_DAY, RESTART_DAY = 5, 20, 15
SUSPEND_DAYS = 4


class SetClock(Clock):
    wall = START.timestamp()

    def now(self):
        return self.wall


class Month:
    def __init__(self, home):
        self.home, self.clock = home, SetClock()
        self.fired, self.runs, self.sizes, self.alerts = [], [], {}, []

    @asynccontextmanager
    async def prime(self):
        self.zoo = assemble(self.home, self.clock)
        self.zoo.events.signal.listen(lambda signal: "slot" in signal.data and self.fired.append(signal))
        self.zoo.events.run_ended.listen(self.runs.append)
        self.zoo.events.alert.listen(self.alerts.append)
        serving = asyncio.create_task(self.zoo.serve())
        await asyncio.sleep(0)
        try:
            yield
        finally:
            serving.cancel()
            with suppress(asyncio.CancelledError):
                await serving
            self.zoo.db.close()

    async def go_to(self, moment):
        self.clock.wall = moment
        service(self.zoo, Scheduler).tick()
        assert await self.zoo.events.until(lambda: not service(self.zoo, Router).waiting, 60)

    async def live(self, day):
        """Visit every slot up to the end of this day."""
        end = START.timestamp() + (day + 1) * DAY
        while (upcoming := min(entry.next for entry in service(self.zoo, Scheduler).entries if entry.next)) <= end:
            await self.go_to(max(upcoming, self.clock.wall))
        await service(self.zoo, Upkeep).prune_all()
        self.sizes[day] = self.zoo.db.value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")

    async def pass_by(self):
        for days in (range(RESTART_DAY), range(RESTART_DAY, 30)):
            async with self.prime():
                for day in days:
                    if day == SUSPEND_DAY:
                        await self.go_to(self.clock.wall + SUSPEND_DAYS * DAY)
                    if day == STEP_BACK_DAY:
                        await self.go_to(self.clock.wall - 7 * HOUR)
                    await self.live(day)


def expected_slots(schedule):
    """Counted without the product's schedule code."""
    kind, *rest = schedule.split()
    if kind == "every":
        return 30 * 24 // int(rest[0].removesuffix("h"))
    hour, minute = map(int, rest[-1].split(":"))
    moments = [START.replace(hour=hour, minute=minute) + timedelta(days=n) for n in range(32)]
    return sum(
        START.timestamp() < m.timestamp() <= END and (kind == "daily" or f"{m:%a}".lower() == rest[0]) for m in moments
    )


@pytest.mark.slow
def test_thirty_days_with_a_suspend_a_restart_and_clock_changes(new_zoo):
    changes = {"timezone": ZONE.key, "oversight.keep_days": 2, "souls.querant.schedule": "daily 02:30"}
    zoo = new_zoo.configure(changes | {"souls.courier.schedule": "every 6h"}).up("--all")
    assert "stopped" in zoo.supervisorctl("stop", "prime")
    for file in (*zoo.roots.private.glob("zoo.db*"), *zoo.roots.private.glob("audit.*")):  # They know the real date.
        file.unlink()

    month = Month(zoo.home)
    asyncio.run(month.pass_by())

    schedules = {name: soul.schedule for name, soul in load(new_zoo.home).fleet.items() if soul.schedule != "never"}
    accounted = Counter()
    for signal in month.fired:
        accounted[signal.to] += 1 + signal.data["missed"]
    assert accounted == {name: expected_slots(schedule) for name, schedule in schedules.items()}
    assert len({(signal.to, signal.data["slot"]) for signal in month.fired}) == len(month.fired)
    runs_of = Counter(run["signal"] for run in month.runs)
    assert {runs_of[signal.id] for signal in month.fired} == {1}
    assert [(run["soul"], run["error"]) for run in month.runs if run["outcome"] != "ok"] == []
    catch_ups = {run["soul"]: run["missed"] for run in month.runs if run["missed"]}
    assert catch_ups["sage"] == SUSPEND_DAYS * 12 - 1
    assert sum(bool(run["missed"]) for run in month.runs) == len(catch_ups)
    assert [alert for alert in month.alerts if not alert["cause"].startswith("duty:")] == []

    assert month.sizes[29] <= 1.25 * month.sizes[14]
    files = [path.stat().st_size for path in zoo.shared.rglob("*") if path.is_file()]
    assert sum(files) < 8 << 20
