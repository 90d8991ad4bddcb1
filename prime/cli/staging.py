"""Hands the operator's files to Prime, which may not be able to open them where they lie."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from bridges.host.attachments import MAX_BYTES, StagedFile, check_sizes
from bridges.host.delivery import Attachment
from bridges.host.paths import Home
from zoolib.errors import UsageError, in_words


def staged(home: Home, paths: Sequence[Path]) -> AbstractContextManager[list[StagedFile]]:
    """Stage the files at some paths. A pipe will do for a file."""
    return stage(home, [Attachment(path.name, _read(path)) for path in paths])


@contextmanager
def stage(home: Home, files: Sequence[Attachment]) -> Iterator[list[StagedFile]]:
    """Copy files into the home's `run` folder for the length of the block."""
    check_sizes([(file.name, len(file.content)) for file in files])
    if not (files and home.run.is_dir()):  # Without that folder the Zoo is down, and the call says so.
        yield []
        return
    with tempfile.TemporaryDirectory(prefix="attached-", dir=home.run) as folder:
        for number, file in enumerate(files):
            Path(folder, str(number)).write_bytes(file.content)
        yield [StagedFile(name=file.name, staged=f"{Path(folder).name}/{n}") for n, file in enumerate(files)]


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(in_words(error, f"{path} cannot be attached")) from None
