"""Turns the operator's corrections into lessons, and keeps the bank's pages for people up to date."""

import asyncio
import os
import secrets
import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import partial
from typing import cast

from bridges.host.alerts import Alerts
from bridges.host.api import Config, Dispatching, Roster
from bridges.host.events import Events
from bridges.host.messages import Correction, Lesson
from bridges.host.paths import Home, Roots
from bridges.host.result import Closing
from bridges.host.sandboxes import Sandboxes
from bridges.host.service import Service
from bridges.host.workers import keep_running
from bridges.learning.api import LessonApi, ListedLesson
from bridges.learning.bank import Bank
from bridges.learning.banks import Banks
from bridges.learning.erasing import Erased
from bridges.learning.instructions import instruction_in
from bridges.learning.journals import rotate
from bridges.learning.ledger import STRICT
from bridges.learning.meaning import Meaning
from bridges.learning.own_files import file_correction
from bridges.learning.reports import daily_report, render_patterns
from bridges.learning.settings import Learning
from bridges.run import Run
from bus.labels import outside
from bus.signal import OPERATOR, Signal
from identities.secrets import Mask
from zoolib.aio import Bell, first
from zoolib.clock import Clock
from zoolib.errors import UsageError, ZooError
from zoolib.text import counted, one_line

ANNOUNCEMENT = (
    "[Kept as lesson {id}, for {soul} alone. `zoo lessons share {id}` teaches the fleet, "
    "and `zoo lessons forget {id}` erases it.]"
)
LOOK_SECONDS = 60  # For what other fleets have added. A turn always looks for itself.


@dataclass(eq=False)
class Lessons(Service, LessonApi):
    settings: Config[Learning]
    roster: Config[Roster]
    home: Home
    roots: Roots
    clock: Clock
    local_time: Callable[[], datetime]
    tasks: asyncio.TaskGroup
    events: Events
    alerts: Alerts
    mask: Mask
    dispatcher: Dispatching
    erase_traces: Callable[[Erased], Awaitable[None]]  # From the record of runs.
    sandboxes: Sandboxes

    def __post_init__(self) -> None:
        self.banks = Banks(self.roots, strict=os.environ.get(STRICT) == "1")
        self.bank = self.banks.fleet
        self.meaning: Meaning | None = None
        self._bell, self._model_changed = Bell(), Bell()
        self._rendered = -1
        self._rendering = asyncio.Lock()
        self._upgrading, self._is_upgraded = asyncio.Lock(), False
        self._announcements: dict[int, tuple[str, str]] = {}  # By run: the lesson's id, and what its reply must say.
        self.events.run_closed.listen(self._announce_otherwise)

    def configure(self) -> None:
        settings = self.settings()
        self.bank.clan = settings.clan
        if settings.embeddings != (self.meaning.name if self.meaning else ""):
            cache = self.home.cache / "models"
            self.meaning = Meaning(settings.embeddings, cache, self.sandboxes) if settings.embeddings else None
            self.bank.index.meaning = self.meaning
            self.alerts.clear("embeddings")
            self._model_changed.ring()
        self._bell.ring()

    async def correct(self, soul: str, text: str) -> Correction:
        await self.upgrade()
        lesson = await self._learn(self.bank, self.roster().soul_named(soul), text, secrets.token_hex(16), "")
        await self._render()
        return lesson

    async def lessons(self, query: str = "", limit: int = 500) -> list[ListedLesson]:
        await self.upgrade()
        return await asyncio.to_thread(self.banks.lessons, query, limit)

    async def retract_lesson(self, id: str) -> Lesson:
        lesson = await asyncio.to_thread(self.banks.retract, id, self.clock.now())
        await self._render()
        return lesson

    async def share_lesson(self, id: str) -> Lesson:
        lesson = await asyncio.to_thread(self.banks.share, id, self.clock.now())
        await self._render()
        return lesson

    async def forget_lesson(self, id: str) -> list[str]:
        """Erase the lesson in a shielded task, so that an operator who hangs up does not leave it half erased."""
        return await asyncio.shield(self._forget(id))

    async def upgrade(self) -> None:
        """Take back, once in each start, what an earlier version spotted and gave to the fleet."""
        async with self._upgrading:
            if self._is_upgraded:
                return
            try:
                moved = await asyncio.to_thread(self.banks.take_back_spotted, self.clock.now())
            except ZooError as error:
                self.complain(error)
                return
            if moved:
                text = (
                    f"{counted(moved, 'lesson')} from your conversations left the fleet's bank. Each now stays with "
                    "the soul that heard it. See `zoo lessons list`, and share or forget them."
                )
                self.alerts.hold("lessons-moved", text, seconds=7 * 86400)
            self._is_upgraded = True

    async def adopt(self, soul: str, text: str, id: str) -> Lesson:
        lesson = await asyncio.to_thread(self.bank.adopt, soul, text, self.clock.now(), id)
        await self._render()
        return lesson

    async def hear(self, run: Run, cause: Signal, *, follows_reply: bool) -> Correction | None:
        """Keep a general instruction in a request for this soul alone, if Prime itself had it from the operator."""
        await self.upgrade()
        text = instruction_in(cause.text, follows_reply=follows_reply) if cause.principal == OPERATOR else None
        if text is None:
            return None
        try:
            bank = await asyncio.to_thread(self.banks.of, run.soul)
            lesson = await self._learn(bank, run.soul, text, cause.id, cause.thread)
        except UsageError:
            return None
        announcement = ANNOUNCEMENT.format(id=lesson["id"], soul=run.soul)
        self._announcements[run.id] = lesson["id"], announcement
        return {**lesson, "announcement": announcement}

    async def serve(self) -> None:
        await first(self._keep_up(), self._run_models())

    async def _keep_up(self) -> None:
        while True:
            try:
                await self.upgrade()
                if self.bank.folder.exists("patterns.jsonl"):
                    while await asyncio.to_thread(self.bank.index.fresh, self.bank.index.embed_some):
                        await asyncio.sleep(0.01)  # Lets a turn have the index.
                    await self._render()
            except ZooError as error:
                self.complain(error)
            await self._bell.wait(LOOK_SECONDS)

    async def prune(self, before: float) -> None:
        """Update the daily reports, and rotate the journals. No lesson is ever dropped."""
        today = self.local_time().date()
        with suppress(ZooError):
            for day in (today - timedelta(1), today):
                await asyncio.to_thread(self._report, day)
            await asyncio.to_thread(rotate, self.bank, before)

    def complain(self, error: ZooError) -> None:
        """Raise an alert that the bank cannot be read or written."""
        self.alerts.hold("bank", f"The bank of lessons is out of order: {error}", seconds=2 * LOOK_SECONDS)

    async def _forget(self, id: str) -> list[str]:
        async with self._rendering:
            erased = await asyncio.to_thread(self.banks.forget, id, self.clock.now())
        if running := self._running():
            self.tasks.create_task(self._erase_after(running, erased))
        await self.erase_traces(erased)
        return sorted(erased.ids)

    async def _erase_after(self, runs: set[int], erased: Erased) -> None:
        """Erase the traces again once these runs have ended. Each may have been briefed with the lesson."""
        await self.events.until(lambda: runs.isdisjoint(self._running()))
        try:
            await self.erase_traces(erased)
        except (ZooError, sqlite3.Error) as error:
            self.complain(ZooError(f"a forgotten lesson is still in the record of a run: {error}"))

    def _running(self) -> set[int]:
        return {run.id for run in self.dispatcher.running().values()}

    def _announce_otherwise(self, closing: Closing) -> None:
        """Raise an alert for a lesson that no reply announced, as when its run failed."""
        id, announcement = self._announcements.pop(closing.run.id, ("", ""))
        if id and announcement not in (closing.result.reply or ""):
            self.alerts.hold(f"lesson:{id}", announcement.strip("[]"), soul=closing.run.soul, seconds=86400)

    async def _learn(self, bank: Bank, soul: str, text: str, id: str, thread: str) -> Correction:
        text = self.mask(text)
        is_repeat = await asyncio.to_thread(bank.index.fresh, lambda: bank.index.has_heard(id))
        lesson = await asyncio.to_thread(bank.correct, soul, text, self.clock.now(), id=id, session=thread)
        correction = cast(Correction, {**lesson, "heard": id})
        if is_repeat:
            return correction
        try:
            await asyncio.to_thread(file_correction, self.roots.hermes_home(soul), lesson, text, id, self.local_time())
        except ZooError as error:
            self.unfiled(soul, str(error))
        self._bell.ring()
        return correction

    def unfiled(self, soul: str, why: str) -> None:
        """Raise an alert that a correction is missing from the soul's own record of them."""
        text = f"A correction is in the bank, but not in self-improving/corrections.md of {soul}: {why}."
        self.alerts.hold(f"unfiled:{soul}", text, soul=soul, seconds=86400)

    async def _render(self) -> None:
        """Update the pages for people.

        A failure only raises an alert: if the correction seemed to fail, the operator would repeat it, and add a
        strike.
        """
        async with self._rendering:
            try:
                await asyncio.to_thread(self._write_for_people)
            except ZooError as error:
                self.complain(error)
            fault = self.bank.strict and self.bank.index.fault
            if fault:  # It may quote another fleet's record.
                text = f"A record was refused, because {STRICT} is set: {fault}. See `zoo lessons check`."
                self.alerts.hold("spec:bank", text, labels=outside("the bank of lessons"))
            else:
                self.alerts.clear("spec:bank")

    def _write_for_people(self) -> None:
        if self._rendered != (changes := self.bank.index.fresh(lambda: self.bank.index.changes)):
            render_patterns(self.bank)
            self._report(self.local_time().date())
            self._rendered = changes

    def _report(self, day: date) -> None:
        if any(self.bank.folder.exists(ledger.path) for ledger in self.bank.ledgers.values()):
            text = daily_report(self.bank, day, self.roster().zone)
            self.bank.folder.write(f"reports/{day}.md", text.encode(), sync=False)

    async def _run_models(self) -> None:
        """Keep the embedding model of the settings running, if they name one."""
        while True:
            await self._model_changed.wait(0)
            if self.meaning:
                run = partial(self.meaning.run, self._on_model_ready)
                await first(keep_running(run, self._on_model_down, self.clock), self._model_changed.wait())
            else:
                await self._model_changed.wait()

    def _on_model_ready(self) -> None:
        self.alerts.clear("embeddings")
        self._bell.ring()

    def _on_model_down(self, why: str) -> None:
        self.alerts.hold("embeddings", f"Search goes by words alone: {one_line(why, 500)} (learning.embeddings).")
