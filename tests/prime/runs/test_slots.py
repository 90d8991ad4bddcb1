"""No slot runs twice or is lost when the time zone, a disk or the code changes."""

import asyncio
import shutil
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from prime.home import installed
from prime.home.setup import initialise
from prime.runs.scheduler import Scheduler
from prime.settings.load import load
from tests.prime.health.test_disks import attach, detach
from tests.support.wired import service, wired
from tests.support.zoo import until
from zoolib.clock import Clock

MIDNIGHT = datetime(2027, 1, 11, tzinfo=UTC).timestamp()
QUIET = {f"souls.{name}.enabled": False for name in ("sentry", "scribe", "courier")}


class SetClock(Clock):
    hours = 0.0

    def now(self):
        return MIDNIGHT + self.hours * 3600


@pytest.mark.parametrize(
    ("schedule", "zone", "changed_at", "expected"),
    [
        ("daily 08:00", "America/New_York", 9, [8, 37]),
        ("daily 08:00", "America/New_York", 20, [8, 37]),
        ("daily 08:00", "America/New_York", 7, [13, 37]),
        ("daily 08:00", "Asia/Tokyo", 9, [8, 23]),
        ("weekly mon 08:00", "America/New_York", 9, [8]),
        ("0 */12 * * *", "America/New_York", 13, [12, 17, 29]),
    ],
)
def test_a_new_time_zone_neither_repeats_nor_skips_a_day(new_zoo, schedule, zone, changed_at, expected):
    """Prime starts anew every hour, so what it knows of the old zone comes from the database."""
    initialise(new_zoo.configure({"timezone": "UTC", "souls.sage.schedule": schedule}).home, print)
    clock, settings = SetClock(), load(new_zoo.home)
    moved = load(new_zoo.configure({"timezone": zone}).home)

    async def live():
        zoo = wired(new_zoo.home, settings, clock)
        with closing(zoo.db):
            for clock.hours in range(6, 40):
                zoo.reloader.settings.current = moved if clock.hours >= changed_at else settings
                (scheduler := service(zoo, Scheduler)).commit()
                scheduler.tick()
                zoo.db.run("UPDATE jobs SET signal = NULL")  # No soul runs here to take it from the queue.
            return zoo.db.rows("SELECT slot FROM slots WHERE soul = 'sage' ORDER BY slot")

    assert [(row["slot"] - MIDNIGHT) / 3600 for row in asyncio.run(live())] == expected


def make_due(zoo, soul):
    """Starts the Zoo with one slot of a daily duty due."""
    zoo.up().down()
    with closing(sqlite3.connect(zoo.roots.database)) as db, db:
        db.execute("UPDATE jobs SET last = last - 86400 WHERE soul = ?", [soul])
    zoo.up()


def outcomes(zoo, soul):
    return sorted(run["outcome"] for run in zoo.runs(soul) if run["outcome"] in ("ok", "failed"))


WAITS_THEN_WRITES = """
    import os, time

    def run(work):
        while not os.path.exists("go"):
            time.sleep(0.02)
        work.call("file_write", path="wiki/daily.md", text="Done.")
"""


def test_a_slot_whose_disk_goes_in_mid_run_runs_when_it_is_back(new_zoo, tmp_path):
    zoo = new_zoo.configure(QUIET | {"paths.shared_rw": str(shared := tmp_path / "disk")})
    make_due(zoo.add_soul("clerk", WAITS_THEN_WRITES, 'schedule = "every 1d"\ncaps.files = {wiki = "rw"}'), "clerk")
    until(lambda: zoo.soul("clerk")["state"] == "busy")
    detach(shared)
    (zoo.home.run / "sockets/clerk/go").touch()
    until(lambda: outcomes(zoo, "clerk") == ["failed"] and not zoo.rows("SELECT 1 FROM slots WHERE soul = 'clerk'"))
    attach(shared)
    until(lambda: outcomes(zoo, "clerk") == ["failed", "ok"])
    assert (shared / "wiki/daily.md").read_text() == "Done."
    until(lambda: not [cause for cause in zoo.alerts() if "clerk" in cause])


@pytest.mark.slow
def test_an_upgrade_under_the_zoo_is_a_fault_and_its_slot_runs_after_the_restart(new_zoo, tmp_path):
    code = tmp_path / "code"
    for name in installed.PACKAGES:
        shutil.copytree(Path(installed.__file__).parents[2] / name, code / name)
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH={code} exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    main = f"import sys; sys.executable = {str(python)!r}; from prime.cli.main import main; main()"
    zoo = new_zoo.configure(QUIET | {"souls.warden.schedule": "every 1d"})
    zoo.command = [str(python), "-P", "-c", main]
    zoo.up().call("stop", soul="warden")
    zoo.down()
    make_due(zoo, "warden")
    assert "ok      code" in zoo.cli("doctor", status=None).stdout

    with (code / "souls/work.py").open("a") as source:
        print("NEW = 1", file=source)
    duty = "from souls.work import NEW\ndef run(work): return 'Done.'"  # Unlike a built-in one, it is read afresh.
    (zoo.roots.hermes_home("warden") / "duty.py").write_text(duty)
    assert "fault   code" in zoo.cli("doctor", status=1).stdout
    zoo.call("start", soul="warden")
    until(lambda: outcomes(zoo, "warden") and not zoo.rows("SELECT 1 FROM slots WHERE soul = 'warden'"))
    assert "zoo down" in zoo.alerts()["upgraded"] and not zoo.status()["healthy"]

    zoo.down()
    zoo.up()
    until(lambda: outcomes(zoo, "warden") == ["failed", "ok"] and "upgraded" not in zoo.alerts())
