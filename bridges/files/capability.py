"""The `files` capability checks each path against the grant, and then reads or writes it."""

import asyncio
import hashlib
import itertools
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, ClassVar, TypedDict

from pydantic import Field

from bridges.declare import Arguments, Call, Capability, Method, remote, tool
from bridges.files.scope import Scope, mode_of
from bridges.files.tree import MAX_FILE_BYTES, Skipped, Tree, named
from zoolib.errors import Denied, ZooError
from zoolib.folder import Entry, Folder, Missing, split
from zoolib.text import one_line, visible

PAGE_CHARS = 20_000
MAX_RUN_KIB = 64 << 10
MAX_LISTED = 200
MAX_FOUND = 50
_READ_ON = re.compile(r"\[\d+ more characters; read on with offset=\d+\]\s*\Z")
_WRITERS = ("file_write", "file_append", "file_move", "file_remove")


class Place(Arguments):
    path: str = Field(max_length=1024, description="Starts with a granted folder, such as wiki/log.md")


class Read(Place):
    offset: int = Field(0, ge=0, description="The character to start at")
    limit: int = Field(PAGE_CHARS, ge=1, description="The most characters")


class Write(Place):
    text: str = Field(max_length=MAX_FILE_BYTES, repr=False)


class Search(Place):
    query: str = Field(min_length=1, max_length=200, description="Plain text, in any letter case")


class Move(Place):
    to: str = Field(max_length=1024)


class Batch(Arguments):
    paths: list[Annotated[str, Field(max_length=1024)]] = Field(max_length=MAX_LISTED)


class Walk(Place):
    skip: int = Field(0, ge=0, le=10**9)
    limit: int = Field(5000, ge=1, le=5000)
    skipped: bool = Field(False, description="Also list what cannot be opened, as `path` and `skipped`, the reason")


class FileInfo(TypedDict):
    path: str
    size: int
    modified_ns: int


class SkippedInfo(TypedDict):
    path: str
    skipped: str  # Why it cannot be opened.


class Files(Capability):
    key = "files"
    scope = Scope
    default: ClassVar[Any] = {}
    example = """'{wiki = "ro", "wiki/notes" = "rw"}'"""

    def __init__(self, folders: Mapping[str, Folder], mask: Callable[[str], str] = str) -> None:
        self._tree = Tree(folders, mask)

    @classmethod
    def narrows(cls, scope: dict[str, str], within: dict[str, str]) -> bool:
        return all(mode_of(within, folder) in (mode, "rw") for folder, mode in scope.items())

    @classmethod
    def join(cls, scope: dict[str, str], other: dict[str, str]) -> dict[str, str]:
        return scope | {folder: max(mode, scope.get(folder, mode)) for folder, mode in other.items()}

    def offers(self, scope: dict[str, str]) -> dict[str, Method]:
        writes = "rw" in scope.values()
        return {name: method for name, method in self.methods().items() if writes or name not in _WRITERS}

    def permit(self, call: Call, method: str, args: Place | Batch) -> None:
        if isinstance(args, Batch):
            for path in args.paths:
                self.permit(call, method, Place(path=path))
            return
        if method == "file_list" and not split(args.path):
            return
        paths = [args.path, args.to] if isinstance(args, Move) else [args.path]
        for path in paths:
            mode = mode_of(call.scope, path)
            if mode is None or (method in _WRITERS and mode != "rw"):
                held = ", ".join(f"{name} ({mode})" for name, mode in call.scope.items())
                verb = "write" if method in _WRITERS else "read"
                raise Denied(f"{call.run.holder} may not {verb} {path!r}; it holds {held}")
            if method in _WRITERS and (one_line(path, 1024) != path or "/." in f"/{'/'.join(split(path))}"):
                raise Denied("a written path may have no control characters, and no step that starts with a dot")

    @tool
    async def file_read(self, call: Call, args: Read) -> str:
        """Read a text file."""
        folder, path = self._tree.locate(args.path)
        text = await asyncio.to_thread(self._tree.text, folder, path)
        end = args.offset + min(args.limit, PAGE_CHARS)
        more = f"\n[{len(text) - end} more characters; read on with offset={end}]" if len(text) > end else ""
        return text[args.offset : end] + more

    @tool
    async def file_write(self, call: Call, args: Write) -> str:
        """Create or replace a text file."""
        folder, path = self._tree.locate(args.path)
        if _READ_ON.search(args.text[-100:]):
            raise ZooError("this text is only a part of a file, so the rest would be lost; read on to its end first")
        _charge(call, args.text)
        await asyncio.to_thread(self._tree.write, folder, path, args.text)
        return _wrote(call, args.path)

    @tool
    async def file_list(self, call: Call, args: Place) -> list[str]:
        """List a folder. The empty path lists the folders that you hold."""
        if not split(args.path):
            return [f"{name}/ ({mode})" for name, mode in (call.holdings(self.key) or call.scope).items()]
        folder, path = self._tree.locate(args.path)
        entries = await asyncio.to_thread(folder.entries, path)
        names = [visible(named(args.path, entry)) + ("/" if entry.is_dir else "") for entry in entries[:MAX_LISTED]]
        if len(entries) > MAX_LISTED:
            names.append(f"… and {len(entries) - MAX_LISTED} more")
        return names

    @tool
    async def file_search(self, call: Call, args: Search) -> list[str]:
        """Find the lines that hold some text, in a file or beneath a folder."""
        found = self._tree.matches(args.path, args.query)
        lines = await asyncio.to_thread(lambda: list(itertools.islice(found, MAX_FOUND + 1)))
        if len(lines) > MAX_FOUND:
            lines[MAX_FOUND] = "… and more; name a smaller folder, or a longer text"
        return lines

    @remote
    async def file_load(self, call: Call, args: Place) -> str | None:
        """A whole text file, or null if there is none."""
        folder, path = self._tree.locate(args.path)
        try:
            return await asyncio.to_thread(folder.read_text, path, MAX_FILE_BYTES)
        except Missing:
            if not folder.root.is_dir():
                raise
            return None

    @remote
    async def file_append(self, call: Call, args: Write) -> str:
        """Add text to the end of a file."""
        folder, path = self._tree.locate(args.path)
        _charge(call, args.text)
        await asyncio.to_thread(folder.append_text, path, args.text, MAX_FILE_BYTES)
        return _wrote(call, args.path)

    @remote
    async def file_move(self, call: Call, args: Move) -> str:
        """Rename a file within one top folder."""
        (folder, path), (other, to) = self._tree.locate(args.path), self._tree.locate(args.to)
        if folder != other:
            raise ZooError("a file moves only within its top folder")
        await asyncio.to_thread(folder.move, path, to)
        _forget(call, args.path)
        return _wrote(call, args.to)

    @remote
    async def file_remove(self, call: Call, args: Place) -> None:
        """Delete a file."""
        folder, path = self._tree.locate(args.path)
        await asyncio.to_thread(folder.remove, path)
        _forget(call, args.path)

    @remote
    async def file_walk(self, call: Call, args: Walk) -> list[FileInfo | SkippedInfo]:
        """A page of the files beneath a folder, each with `path`, `size` and `modified_ns`."""
        found = (entry for entry in self._tree.files(args.path) if args.skipped or not isinstance(entry, Skipped))
        entries = await asyncio.to_thread(list, itertools.islice(found, args.skip, args.skip + args.limit))
        return [_info(named(args.path, entry), entry) for entry in entries]

    @remote
    async def file_hash(self, call: Call, args: Place) -> str:
        """The SHA-256 of a file of any size."""
        folder, path = self._tree.locate(args.path)
        digest = hashlib.sha256()
        with folder.open(path) as file:
            while block := await asyncio.to_thread(file.read, 1 << 20):
                await asyncio.to_thread(digest.update, block)
        return digest.hexdigest()

    @remote
    async def file_load_each(self, call: Call, args: Batch) -> list[str | None]:
        """The first files, as many as fit in one answer. Null for one that cannot be read as text."""
        return await asyncio.to_thread(lambda: list(self._tree.texts(args.paths)))

    @remote
    async def file_hash_each(self, call: Call, args: Batch) -> list[str | None]:
        """The SHA-256 of each file. Null for one that cannot be read."""
        digests: list[str | None] = [None] * len(args.paths)
        for index, path in enumerate(args.paths):
            with suppress(ZooError):
                digests[index] = await self.file_hash(call, Place(path=path))
        return digests


def _info(path: str, entry: Entry | Skipped) -> FileInfo | SkippedInfo:
    if isinstance(entry, Skipped):
        return {"path": path, "skipped": entry.why}
    return {"path": path, "size": entry.size, "modified_ns": entry.modified_ns}


def _charge(call: Call, text: str) -> None:
    data = text.encode()
    if len(data) > MAX_FILE_BYTES:
        raise ZooError(f"a file may have {MAX_FILE_BYTES:,} bytes")
    if call.run.count("KiB written", 4 + len(data) // 1024) > MAX_RUN_KIB:
        raise Denied(f"one run may write {MAX_RUN_KIB // 1024} MiB")


def _forget(call: Call, path: str) -> None:
    with suppress(ValueError):
        call.run.files.remove("/".join(split(path)))


def _wrote(call: Call, path: str) -> str:
    call.run.wrote(name := "/".join(split(path)))
    return f"wrote {name}"
