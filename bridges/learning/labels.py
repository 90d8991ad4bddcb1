"""Labels lessons: a soul's own are `private`, another fleet's `outside`, and a proposed one as its conversation was."""

import secrets
from collections.abc import Collection, Iterable

from bridges.flow.service import Flow
from bridges.host.messages import Lesson
from bus.labels import NONE, Labels, joined, outside, private
from zoolib.database import Database, Schema

OTHER_FLEETS = "lessons"  # As `trusted` names them.

SCHEMA = Schema("lesson_labels", ["CREATE TABLE lesson_labels (id TEXT PRIMARY KEY, labels TEXT NOT NULL)"])


class LessonLabels:
    def __init__(self, db: Database, flow: Flow) -> None:
        self._db, self._flow = db, flow
        db.migrate(SCHEMA)

    async def reserve(self, labels: Labels) -> str:
        """Give an id for a new lesson, once these labels are on the disk for it. The bank's files cannot hold them."""
        id = f"p-{secrets.token_hex(5)}"
        if labels:
            self._db.insert("lesson_labels", id=id, labels=labels.dump())
            await self._db.synced()
        return id

    def of(self, reader: str, lessons: Iterable[Lesson], unshared: Collection[str]) -> Labels:
        """Give the labels that a soul gets from reading lessons. `unshared` are the ids of those in its own bank."""
        return joined(self._of_one(reader, lesson, unshared) for lesson in lessons)

    def _of_one(self, reader: str, lesson: Lesson, unshared: Collection[str]) -> Labels:
        labels = Labels.load(self._db.value("SELECT labels FROM lesson_labels WHERE id = ?", lesson["id"]))
        is_strangers = not (lesson["own"] or self._flow.trusts(reader, OTHER_FLEETS))
        labels |= outside(f"a lesson from {lesson['source']}") if is_strangers else NONE
        return labels | (private(f"its lesson {lesson['id']}") if lesson["id"] in unshared else NONE)
