"""Keeps the labels of the skills that souls have written for themselves."""

from collections.abc import Callable, Collection

from bus.labels import Labels, joined, private
from zoolib.database import Database, Schema

SCHEMA = Schema(
    "written_skills",
    ["CREATE TABLE private_skills (soul TEXT NOT NULL, name TEXT NOT NULL, PRIMARY KEY (soul, name)) WITHOUT ROWID"],
)


class WrittenSkills:
    """A skill is `private` if a conversation that wrote in it was. None is `outside`: the operator read each change."""

    def __init__(self, db: Database, own_names: Callable[[str], Collection[str]]) -> None:
        self._db, self._own_names = db, own_names
        self.on_raise: Callable[[str, Labels], None] = lambda soul, labels: None  # For a run that is at work.
        db.migrate(SCHEMA)

    def labels(self, soul: str) -> Labels:
        """Give the labels of all of a soul's own skills. Its prompts list them, and its commands can read them."""
        names = [name for (name,) in self._db.run("SELECT name FROM private_skills WHERE soul = ?", soul)]
        present = self._own_names(soul) if names else ()
        return joined(_of_skill(name) for name in names if name in present)

    async def note(self, soul: str, name: str, writers: Labels) -> None:
        """Label a skill that is about to change, and return once that is on the disk."""
        if name not in self._own_names(soul):  # An earlier skill of this name is gone.
            self._db.run("DELETE FROM private_skills WHERE soul = ? AND name = ?", soul, name)
        if writers.private:
            self._db.run("REPLACE INTO private_skills VALUES (?, ?)", soul, name)
            await self._db.synced()

    def changed(self, soul: str) -> None:
        """Pass the labels on to the run that the soul is on. Call this before the event loop goes on."""
        if labels := self.labels(soul):
            self.on_raise(soul, labels)


def _of_skill(name: str) -> Labels:
    return private(f"its skill {name}")
