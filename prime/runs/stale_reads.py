"""Keeps a turn that goes on after a cut from writing over a file that was edited during the cut."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from pathlib import PurePosixPath

from bridges.files.capability import Files
from prime.history.steps import StepOutcome
from zoolib.errors import ZooError

Read = Callable[[], Awaitable[object]]


class StaleReads:
    """The reads of files that were answered from the store, each with the means to make it again."""

    def __init__(self) -> None:
        self._reads: dict[PurePosixPath, list[tuple[Read, StepOutcome]]] = defaultdict(list)

    def note(self, method: str, untrusted_arguments: object, again: Read, outcome: StepOutcome) -> None:
        if method == Files.file_read.__name__:
            self._reads[_path(untrusted_arguments)].append((again, outcome))

    async def check(self, method: str, untrusted_arguments: object) -> None:
        """Refuse to write a file that no longer reads as it did, until the turn has read it anew."""
        path = _path(untrusted_arguments)
        if method == Files.file_write.__name__:
            for again, outcome in self._reads.get(path, ()):
                if await _result(again) != outcome.get("result"):
                    raise ZooError(f"{path} has changed since you read it, so nothing was written; read it again")
        if method in (Files.file_read.__name__, Files.file_write.__name__):
            self._reads.pop(path, None)


def _path(untrusted_arguments: object) -> PurePosixPath:
    return PurePosixPath(str(untrusted_arguments.get("path")) if isinstance(untrusted_arguments, dict) else "")


async def _result(read: Read) -> object:
    try:
        return await read()
    except ZooError:
        return None
