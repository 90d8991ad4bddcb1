"""Keeps each conversation's labels, and decides which of its calls must wait for the operator."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from weakref import WeakValueDictionary

from bridges.declare import Exit
from bridges.flow.capability import is_trusted
from bridges.flow.links import links_in, links_meant_by, spelling, strings_in
from bridges.flow.store import FlowStore
from bridges.run import Run, Seen
from bus.labels import NONE, Labels, outside
from zoolib.clock import Clock


@dataclass(eq=False)
class Flow:
    store: FlowStore
    clock: Clock
    trusted_by: Callable[[str], Iterable[str] | None]  # A soul's `trusted`.
    options_of: Callable[[str], object]  # What the settings say to a soul.

    def __post_init__(self) -> None:
        self._live: WeakValueDictionary[tuple[str, str], Seen] = WeakValueDictionary()

    def seen_by(self, soul: str, thread: str) -> Seen:
        """Give what a conversation has read. Its runs, helpers and approved calls all share this one record."""
        if (seen := self._live.get((soul, thread))) is None:

            def keep(labels: Labels) -> None:
                self.store.keep(soul, thread, labels, self.clock.now())

            seen = self._live[soul, thread] = Seen(self.store.labels(soul, thread), keep)
        return seen

    def trusts(self, soul: str, party: str) -> bool:
        return is_trusted(self.trusted_by(soul) or (), party)

    def words_of(self, soul: str, party: str) -> Labels:
        """Give the labels that a soul gets from reading what this party has written."""
        return NONE if self.trusts(soul, party) else outside(party)

    def note_operators_words(self, thread: str, text: str) -> None:
        if links := links_meant_by(text):
            self.store.add_links(thread, links, self.clock.now())

    def note_links(self, run: Run, links: set[str]) -> None:
        """Remember URLs that hold nothing private, so that the task may fetch them unasked."""
        if links:
            self.store.add_links(run.thread, links, self.clock.now())

    def allow(self, thread: str, party: str) -> None:
        """Let a task send to a party unasked, as the operator has said it may."""
        self.store.allow(thread, party, self.clock.now())

    def could_leak(self, run: Run, exit: Exit) -> bool:
        """Whether a stranger could have had this run put private data into a call, whoever receives it."""
        labels = run.seen.labels | exit.holds
        return bool(labels.outside and labels.private) and not (exit.url and self._is_known(run, exit.url))

    def why_hold(self, run: Run, exit: Exit) -> str:
        """Say why this run may not send to a party unasked, or give "" if it may."""
        if exit.takes_anything or not self.could_leak(run, exit) or self.trusts(run.soul, exit.party):
            return ""
        if self.store.is_allowed(run.thread, exit.party):
            return ""
        labels = run.seen.labels | exit.holds
        return (
            f"{run.soul} has read private data ({labels.private}) and a stranger's words ({labels.outside}), "
            f"and this could carry the data to {exit.party}."
        )

    def why_hold_reply(self, soul: str, thread: str, asker: str) -> str:
        """Say why the words of a conversation may not go to an outside asker unread, or give "" if they may."""
        return self.why_hold(Run(0, soul, thread, seen=self.seen_by(soul, thread)), Exit(asker))

    def why_not_plant(self, run: Run, what: str) -> str:
        """Say why this run may not leave something that later conversations will obey, or give "" if it may."""
        source = run.seen.labels.outside
        return (
            source and f"{run.soul} has read a stranger's words ({source}), and later conversations will obey {what}."
        )

    def note_exit(self, run: Run, exit: Exit) -> None:
        """Label a run that is about to hear from a party. That is before the call, since even an error is its words."""
        if exit.answers:
            run.seen.add(self.words_of(run.soul, exit.party))

    async def note_answer(self, run: Run, exit: Exit, asked: object, answer: object) -> None:
        """Remember the links that a stranger has sent. A trusted party's could hold private data, and do not count."""

        def find() -> set[str]:
            return links_in("\n".join(strings_in(answer)), unless_in="\n".join(strings_in(asked)))

        if exit.answers and not self.trusts(run.soul, exit.party) and (links := await asyncio.to_thread(find)):
            self.store.add_links(run.thread, links, self.clock.now())

    def _is_known(self, run: Run, url: str) -> bool:
        link = spelling(url)
        return self.store.has_link(run.thread, link) or any(
            link in links_meant_by(text) for text in strings_in(self.options_of(run.soul))
        )
