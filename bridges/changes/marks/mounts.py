"""Follows the labels of files through a program that has part of a grantable folder mounted, as an MCP server may."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass

from bridges.changes.marks.service import Marks
from bridges.changes.marks.survey import Place
from bridges.changes.marks.writer import Writer
from bridges.files.guard import real
from bridges.run import Seen
from bus.labels import Labels


@dataclass(eq=False)
class MountedMarks:
    marks: Marks

    @asynccontextmanager
    async def reading(self, seen: Seen, paths: Sequence[str]) -> AsyncIterator[None]:
        places = list(self._places(paths))
        with self.marks.following({place.key for place in places}, seen.add):
            seen.add(await self.marks.labels_beneath(places, seen.labels))
            yield

    def writing(self, labels: Labels, paths: Sequence[str], until: asyncio.Future[str]) -> None:
        if keys := {place.key for place in self._places(paths)}:
            stack = ExitStack()
            writer = stack.enter_context(self.marks.opened(Writer(keys, labels)))

            def end(_: object) -> None:
                writer.is_cut = True  # No ledger has seen its changes, so they must be looked for.
                stack.close()

            until.add_done_callback(end)

    def _places(self, paths: Sequence[str]) -> Iterator[Place]:
        for path in map(real, paths):
            for name, folder in self.marks.folders.added.items():
                if path.is_relative_to(root := real(folder)):
                    yield self.marks.place(name).at("/".join(path.relative_to(root).parts))
                elif root.is_relative_to(path):
                    yield self.marks.place(name)
