"""A backup as a git commit.

    zoo-backup.json   the format, and whose backup this is
    key.age           the mirror's key, under the operator's passphrase or recipients
    manifest.age      every item, with its mode and its pieces
    sealed/           the pieces, gzipped and encrypted; one that has not changed is not written again
    plain/            the files that the operator allows to be read

Anything else in the repository is left alone.
"""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from pydantic import BaseModel, ValidationError

from prime.backup.age import Unlock, needs_passphrase
from prime.backup.archive import LABEL
from prime.backup.git import Blobs, Repository, drop, put
from prime.backup.item import FORMAT, Damaged, Item, Tally, check_format, scratch_file
from prime.backup.mirror_key import MirrorKey
from zoolib.errors import ZooError

KEY_FILE, MANIFEST = "key.age", "manifest.age"
PIECE_BYTES = 256 << 10  # SQLite changes pages in place, so most pieces of a database stay as they were.
MAX_PLAIN_BYTES = 8 << 20
MayShow = Callable[[str, bytes], bool]


class _Entry(BaseModel):
    name: str
    mode: int
    modified_ns: int
    pieces: list[str] | None  # None for a folder.
    plain: bool = False

    def paths(self) -> list[str]:
        return [f"plain/{self.name}" if self.plain else _sealed_path(piece) for piece in self.pieces or ()]


class Tree:
    """Reads the files of one commit."""

    def __init__(self, repository: Repository, blobs: Blobs, commit: str | None) -> None:
        self.files, self._blobs = repository.files(commit), blobs

    def read(self, path: str) -> bytes:
        if path not in self.files:
            raise Damaged(f"{path} is missing")
        return self._blobs.read(self.files[path])

    def owner(self) -> object:
        """Give the id of the Zoo that wrote it, if its format is one that we know."""
        label = {}
        with suppress(ValueError, TypeError, RecursionError):
            label = dict(json.loads(self.read(LABEL))) if LABEL in self.files else {}
        check_format(label.get("format"))
        return label.get("zoo")

    def entries(self, key: MirrorKey) -> list[_Entry]:
        try:
            return [_Entry(**json.loads(line)) for line in key.open(self.read(MANIFEST)).splitlines()]
        except (ValidationError, ValueError, TypeError, RecursionError):
            raise Damaged("its manifest cannot be read") from None

    def piece(self, path: str, name: str, key: MirrorKey) -> bytes:
        data = self.read(path) if path.startswith("plain/") else key.open(self.read(path))
        if key.name_of(data) != name:
            raise Damaged(f"{path} was changed")
        return data

    def items(self, key: MirrorKey, scratch: Path) -> Iterator[Item]:
        for entry in self.entries(key):
            with scratch_file(scratch) as content:
                for path, name in zip(entry.paths(), entry.pieces or (), strict=True):
                    content.write(self.piece(path, name, key))
                size = content.tell()
                content.seek(0)
                is_folder = entry.pieces is None
                yield Item(entry.name, entry.mode & 0o777, entry.modified_ns, size, None if is_folder else content)


class _Draft:
    """The changes that turn the last commit into the next."""

    def __init__(self, last: Tree, key: MirrorKey, may_show: MayShow, changes: IO[bytes]) -> None:
        self._last, self._key, self._may_show, self._changes = last, key, may_show, changes
        self._entries: list[_Entry] = []
        self._paths: set[str] = set()

    def add(self, item: Item) -> None:
        entry = _Entry(name=item.name, mode=item.mode, modified_ns=item.modified_ns, pieces=None)
        self._entries.append(entry)
        if item.content is None:
            return
        if item.size <= MAX_PLAIN_BYTES and self._may_show(item.name, whole := item.content.read()):
            entry.plain, entry.pieces = True, [self._piece(whole, f"plain/{item.name}")]
            return
        item.content.seek(0)
        entry.pieces = []
        while data := item.content.read(PIECE_BYTES):
            entry.pieces.append(self._piece(data))

    def finish(self, zoo_id: str) -> bool:
        """Write the manifest and the label, and say whether anything has changed."""
        if not self._changes.tell() and self._is_as_last():
            return False
        folders = {str(folder) for path in self._paths for folder in Path(path).parents}
        for path in self._last.files.keys() - self._paths - folders:  # A file may have become a folder.
            if path.startswith(("plain/", "sealed/")):
                self._changes.write(drop(path))
        manifest = "\n".join(json.dumps(entry.model_dump()) for entry in self._entries)
        self._changes.write(put(MANIFEST, self._key.seal(manifest.encode())))
        self._changes.write(put("sealed/.gitattributes", b"* binary\n"))  # Keeps the pieces out of diffs.
        self._changes.write(put(KEY_FILE, self._key.key_file))
        self._changes.write(put(LABEL, json.dumps({"format": FORMAT, "zoo": zoo_id}).encode() + b"\n"))
        return True

    def _piece(self, data: bytes, plain_path: str | None = None) -> str:
        name = self._key.name_of(data)
        path = plain_path or _sealed_path(name)
        if path not in self._paths and not self._is_stored(path, name):
            self._changes.write(put(path, data if plain_path else self._key.seal(data)))
        self._paths.add(path)
        return name

    def _is_stored(self, path: str, name: str) -> bool:
        """Whether the last commit has this piece unharmed. One that was harmed in the repository is written anew."""
        with suppress(Damaged):
            self._last.piece(path, name, self._key)
            return True
        return False

    def _is_as_last(self) -> bool:
        def timeless(entries: list[_Entry]) -> list[object]:
            return [entry.model_dump(exclude={"modified_ns"}) for entry in entries]

        with suppress(Damaged):
            same_key = self._last.read(KEY_FILE) == self._key.key_file
            return same_key and timeless(self._last.entries(self._key)) == timeless(self._entries)
        return False


def write(
    items: Iterable[Item],
    repository: Repository,
    key: MirrorKey,
    may_show: MayShow,
    zoo_id: str,
    now: float,
    scratch: Path,
    *,
    may_relock: bool,
) -> tuple[Tally, bool]:
    """Commit, read back, and only then push. Also returns whether there was anything to commit.

    The home keeps only its latest key, which may be another mirror's. Without `may_relock` it replaces no other key.
    """
    tally = Tally()
    repository.fetch()
    with repository.reading() as blobs, TemporaryFile(dir=scratch) as changes:
        last = Tree(repository, blobs, repository.head)
        _check_owner(last, zoo_id)
        if not may_relock and KEY_FILE in last.files and last.read(KEY_FILE) != key.key_file:
            raise ZooError(
                "this repository's lock is not the one that was given last; give --recipient or --passphrase-stdin"
            )
        draft = _Draft(last, key, may_show, changes)
        for item in tally.over(items):
            draft.add(item)
        if not draft.finish(zoo_id):
            return tally, False
        commit = repository.commit(f"Back up {tally.files} files", now, changes)
        tally.verify(Tree(repository, blobs, commit).items(key, scratch))
    repository.push(commit)
    return tally, True


def read(remote: str, commit: str | None, unlock: Unlock, scratch: Path) -> Iterator[Item]:
    repository = Repository(scratch / "clone.git", remote)
    repository.fetch(shallow=commit is None)
    with repository.reading() as blobs:
        tree = Tree(repository, blobs, repository.commit_named(commit) if commit else repository.head)
        tree.owner()
        key_file = tree.read(KEY_FILE)
        yield from tree.items(MirrorKey.unlock(key_file, unlock(needs_passphrase(io.BytesIO(key_file)))), scratch)


def _check_owner(last: Tree, zoo_id: str) -> None:
    if LABEL in last.files and last.owner() != zoo_id:
        raise ZooError("the repository holds the backup of another Zoo; restore from it, or use another repository")
    if LABEL not in last.files and any(p.split("/")[0] in ("plain", "sealed", KEY_FILE, MANIFEST) for p in last.files):
        raise ZooError("the repository has files where the backup would go; use an empty repository")


def _sealed_path(piece: str) -> str:
    return f"sealed/{piece[:2]}/{piece[2:]}.age"
