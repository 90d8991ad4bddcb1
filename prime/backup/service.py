"""Takes the configured backups when they are due, each in a process of its own."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass

from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bridges.host.paths import Home
from bridges.host.schedule import Schedule
from bridges.host.service import Service
from bridges.host.status import Report
from identities.secrets import Mask
from prime.backup import report
from prime.backup.contents import BULK
from prime.backup.report import Kind
from prime.control.api import BackupApi
from prime.settings.schema import Settings
from prime.supervision.fleet import Fleet
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.text import one_line

LOOK_SECONDS = 60  # The wall clock can jump.
RETRY_SECONDS = 900
TIMEOUT_SECONDS = 3 * 3600


@dataclass(eq=False)
class ScheduledBackups(Service, BackupApi):
    settings: Config[Settings]
    home: Home
    clock: Clock
    alerts: Alerts
    mask: Mask
    fleet: Fleet

    def __post_init__(self) -> None:
        self._bell = Bell()
        self._retry_at: dict[Kind, float] = {}
        self._scheduled: set[Kind] = set()

    def configure(self) -> None:
        for given_up in self._scheduled - self._schedules().keys():
            report.alert(self.alerts, given_up, None)
        for key in BULK:
            if getattr(self.settings().backup, key) != "auto":
                self.alerts.clear(report.LEFT_OUT_ALERT + key)
        self._scheduled = set(self._schedules())
        self._retry_at.clear()
        self._bell.ring()

    async def serve(self) -> None:
        while True:
            waits = []
            for kind, schedule in self._schedules().items():
                if self._seconds_until(kind, schedule) <= 0 and not self.fleet.paused:
                    await self._take(kind)
                wait = self._seconds_until(kind, schedule)
                waits.append(min(wait if wait > 0 else 1, LOOK_SECONDS))
            await self._bell.wait(min(waits, default=None))

    def report(self) -> Report:
        last = {kind: report.last_success(self.home, kind) for kind in self._schedules()}
        return {"backups": {kind: int(moment) if moment else None for kind, moment in last.items()}}

    async def backup_ended(self, kind: Kind, error: str | None, warnings: dict[str, str] | None = None) -> None:
        report.alert(self.alerts, kind, error and self.mask(error), self.mask.within(warnings))

    def _schedules(self) -> dict[Kind, str]:
        rules = self.settings().backup
        both: dict[Kind, str] = {"file": rules.folder and rules.schedule, "git": rules.git and rules.git_schedule}
        return {kind: schedule for kind, schedule in both.items() if schedule}

    def _seconds_until(self, kind: Kind, written: str) -> float:
        """Give the seconds until a backup is due.

        A first backup is due at once, as is one that was missed or whose last lies in the future.
        """
        now, last = self.clock.now(), report.last_success(self.home, kind) or 0
        due = Schedule.parse(written).next_after(last if last <= now else 0, self.settings().zone)
        retry = self._retry_at.get(kind, 0) - self.clock.steady()
        return LOOK_SECONDS if due is None else max(due - now, retry)

    async def _take(self, kind: Kind) -> None:
        before = report.last_success(self.home, kind)
        self._retry_at[kind] = self.clock.steady() + RETRY_SECONDS  # First, so that a reload meanwhile undoes it.
        complaint = await self._run(kind)
        if report.last_success(self.home, kind) == before:
            await self.backup_ended(kind, complaint or f"{self.home.cache} cannot be written")
        else:
            self._retry_at.pop(kind, None)

    async def _run(self, kind: Kind) -> str:
        """Run `zoo backup` in a process of its own. Give the last line of a failure, or nothing."""
        command = [sys.executable, "-P", "-m", "prime.cli.main", "--home", str(self.home.root), "backup"]
        process = await asyncio.create_subprocess_exec(
            *command,
            f"--scheduled={kind}",
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,  # With no terminal, git and ssh fail where they would ask.
        )
        try:
            _, said = await asyncio.wait_for(process.communicate(), TIMEOUT_SECONDS)
        except TimeoutError:
            return f"it took over {TIMEOUT_SECONDS // 3600} hours"
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
        lines = said.decode(errors="replace").splitlines() or [f"it ended with status {process.returncode}"]
        return one_line(lines[-1].removeprefix("zoo: "), 400) if process.returncode else ""
