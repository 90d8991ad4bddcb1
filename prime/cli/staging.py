"""Hands the operator's files to Prime, which may not be able to open them where they lie."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bridges.host.attachments import MAX_BYTES, StagedFile, check_sizes
from bridges.host.paths import Home
from zoolib.errors import UsageError


@contextmanager
def staged(home: Home, paths: Sequence[Path]) -> Iterator[list[StagedFile]]:
    """Copy files into the home's `run` folder for the length of the block. A pipe will do for a file."""
    contents = list(map(_read, paths))
    check_sizes([(path.name, len(content)) for path, content in zip(paths, contents, strict=True)])
    if not (paths and home.run.is_dir()):  # Without that folder the Zoo is down, and the call says so.
        yield []
        return
    with tempfile.TemporaryDirectory(prefix="attached-", dir=home.run) as folder:
        for number, content in enumerate(contents):
            Path(folder, str(number)).write_bytes(content)
        yield [StagedFile(name=path.name, staged=f"{Path(folder).name}/{n}") for n, path in enumerate(paths)]


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be attached: {error.strerror}") from None
