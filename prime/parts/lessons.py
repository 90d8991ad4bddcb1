"""The bank in Prime's hands: it hears the operator's corrections, and keeps the files for people up to date."""

import asyncio
import os
import secrets
from contextlib import suppress
from datetime import date, timedelta
from typing import TYPE_CHECKING

from bridges.learning.records import Json
from bus.signal import OPERATOR, Signal
from identities.errors import UsageError, ZooError
from prime.learning.bank import Bank
from prime.learning.cues import is_correction
from prime.learning.journals import rotate
from prime.learning.ledger import STRICT
from prime.learning.meaning import Meaning
from prime.learning.own_files import file_correction
from prime.learning.reports import daily_report, render_patterns
from prime.part import Part, control
from prime.settings.sections.learning import Learning
from prime.tasks import Bell

if TYPE_CHECKING:
    from prime.zoo import Zoo

LOOK_SECONDS = 60  # For what other fleets have added. A turn always looks for itself.


class Lessons(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self.bank = Bank(zoo.roots.learnings, strict=os.environ.get(STRICT) == "1")
        self.meaning: Meaning | None = None
        self._bell = Bell()
        self._rendered = -1
        self._rendering = asyncio.Lock()

    def reload(self) -> None:
        rules = self.zoo.settings.section(Learning)
        self.bank.clan = rules.clan
        if rules.embeddings != (self.meaning.name if self.meaning else ""):
            self.meaning = Meaning(rules.embeddings, self.zoo.home.root / "cache/models") if rules.embeddings else None
            self.bank.index.meaning = self.meaning
            self.zoo.alerts.clear("embeddings")
        self._bell.ring()

    @control
    async def correct(self, soul: str, text: str) -> Json:
        lesson = await self._learn(self.zoo.settings.soul_named(soul), text, secrets.token_hex(16), "")
        await self._render()
        return lesson or {}

    @control
    async def lessons(self, query: str = "", limit: int = 500) -> list[Json]:
        return await asyncio.to_thread(self.bank.lessons, query, limit)

    @control
    async def retract_lesson(self, id: str) -> Json:
        lesson = await asyncio.to_thread(self.bank.retract, id, self.zoo.clock.now())
        await self._render()
        return lesson

    async def adopt(self, soul: str, text: str) -> Json:
        lesson = await asyncio.to_thread(self.bank.adopt, soul, text, self.zoo.clock.now())
        await self._render()
        return lesson

    async def hear(self, soul: str, cause: Signal, *, follows_reply: bool) -> Json | None:
        """Learn from a request, if Prime itself had it from the operator and it is a correction."""
        if cause.principal != OPERATOR or not is_correction(cause.text, follows_reply=follows_reply):
            return None
        with suppress(UsageError):
            return await self._learn(soul, cause.text, cause.id, cause.thread)
        return None

    async def serve(self) -> None:
        while True:
            await self._load_meaning()
            try:
                if self.bank.folder.exists("patterns.jsonl"):
                    while await asyncio.to_thread(self.bank.index.fresh, self.bank.index.embed_some):
                        await asyncio.sleep(0.01)  # Lets a turn have the index.
                    await self._render()
            except ZooError as error:
                self.complain(error)
            await self._bell.wait(LOOK_SECONDS)

    async def prune(self, before: float) -> None:
        """No lesson is ever dropped. This hourly call is also the time to bring the reports up to date."""
        today = self.zoo.local_time().date()
        with suppress(ZooError):
            for day in (today - timedelta(1), today):
                await asyncio.to_thread(self._report, day)
            await asyncio.to_thread(rotate, self.bank, before)

    def complain(self, error: ZooError) -> None:
        self.zoo.alerts.hold("bank", f"The bank of lessons is out of order: {error}", seconds=2 * LOOK_SECONDS)

    async def _learn(self, soul: str, text: str, id: str, thread: str) -> Json | None:
        zoo, text = self.zoo, self.zoo.mask(text)
        lesson = await asyncio.to_thread(self.bank.correct, soul, text, zoo.clock.now(), id=id, session=thread)
        if lesson is None:
            return None
        try:
            await asyncio.to_thread(file_correction, zoo.roots.hermes_home(soul), lesson, text, id, zoo.local_time())
        except ZooError as error:
            self.unfiled(soul, str(error))
        self._bell.ring()
        return lesson | {"heard": id}

    def unfiled(self, soul: str, why: str) -> None:
        text = f"A correction is in the bank, but not in self-improving/corrections.md of {soul}: {why}."
        self.zoo.alerts.hold(f"unfiled:{soul}", text, soul=soul, seconds=86400)

    async def _render(self) -> None:
        """A failure here must not look like one of the correction, or the operator would strike again."""
        async with self._rendering:
            try:
                await asyncio.to_thread(self._write_for_people)
            except ZooError as error:
                self.complain(error)
            fault = self.bank.strict and self.bank.index.fault
            text = f"A record was refused, because {STRICT} is set: {fault}. See `zoo lessons check`."
            self.zoo.alerts.replace("spec:", {"bank": text} if fault else {})

    def _write_for_people(self) -> None:
        if self._rendered != (changes := self.bank.index.fresh(lambda: self.bank.index.changes)):
            render_patterns(self.bank)
            self._report(self.zoo.local_time().date())
            self._rendered = changes

    def _report(self, day: date) -> None:
        if any(self.bank.folder.exists(ledger.path) for ledger in self.bank.ledgers.values()):
            text = daily_report(self.bank, day, self.zoo.settings.zone)
            self.bank.folder.write(f"reports/{day}.md", text.encode(), sync=False)

    async def _load_meaning(self) -> None:
        if self.meaning and not self.meaning.is_ready:
            try:
                await asyncio.to_thread(self.meaning.load)
                self.zoo.alerts.clear("embeddings")
            except ZooError as error:
                self.zoo.alerts.hold("embeddings", f"Search goes by words alone: {error} (learning.embeddings).")
