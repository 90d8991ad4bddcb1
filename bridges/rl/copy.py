"""Makes the throwaway copy of a soul's folders, with a gate that leads to them and to the model alone."""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from bridges.authority.gate import Gate
from bridges.files.capability import Files
from bridges.files.scope import ROOTS
from bridges.files.tree import MAX_FILE_BYTES
from identities.secrets import Mask
from zoolib.errors import ZooError
from zoolib.folder import Folder, Missing


class Workspace:
    """The folders and the gate of one episode at a time."""

    def __init__(self, program: str, root: Path, gate: Gate, mask: Mask) -> None:
        self.program, self._folder = program, Folder(root)
        self.gate = gate.offering(
            Files({name: Folder(root / name) for name in ROOTS}, mask), gate.capabilities["model"]
        )

    def fill(self, real: Mapping[str, Folder], scope: Mapping[str, str], own: Mapping[str, str], most_mb: int) -> None:
        """Copy what lies within `scope`, and lay the case's `own` files over it."""
        self.clear()
        for name in ROOTS:
            (self._folder.root / name).mkdir(0o700, parents=True)
        copy_granted(real, scope, self._folder, most_mb)
        for path, text in own.items():
            self._folder.write(path, text.encode(), sync=False)

    def read(self, path: str) -> str | None:
        try:
            return self._folder.read_text(path, MAX_FILE_BYTES)
        except ZooError:
            return None

    def clear(self) -> None:
        shutil.rmtree(self._folder.root, ignore_errors=True)


def copy_granted(real: Mapping[str, Folder], scope: Iterable[str], target: Folder, most_mb: int) -> None:
    """Copy the granted files. Their folders may lie inside one another, and the real soul may change them meanwhile."""
    places = [granted.partition("/") for granted in scope]
    sizes = {(top, path): size for top, _, beneath in places for path, size in _files(real[top], beneath)}
    if sum(max(size, 4096) for size in sizes.values()) > most_mb << 20:
        raise ZooError(f"the soul's folders hold more than {most_mb} MB; raise rl.max_copy_mb")
    for top, path in sizes:
        with suppress(Missing):
            target.write(f"{top}/{path}", real[top].read(path, MAX_FILE_BYTES), sync=False)


def _files(folder: Folder, path: str) -> list[tuple[str, int]]:
    """List the readable files at or beneath `path` with their sizes. A grant may name what does not exist yet."""
    if path and not folder.exists(path):
        return []
    if path and not (folder.root / path).is_dir():
        found = [(path, folder.stat(path).st_size)]
    else:
        found = [(entry.path, entry.size) for entry in folder.walk(path)]
    return [(path, size) for path, size in found if size <= MAX_FILE_BYTES]
