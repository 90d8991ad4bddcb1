"""The `files` capability checks each path against the grant, and then reads or writes it."""

import asyncio
import base64
import hashlib
import itertools
import re
import threading
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, Literal, Protocol, TypeVar

from bridges.declare import Call, Capability, Method, remote, tool
from bridges.files import search
from bridges.files.messages import (
    MAX_LISTED,
    PAGE_CHARS,
    Append,
    Batch,
    Bytes,
    FileInfo,
    Lines,
    Listing,
    Move,
    Part,
    Place,
    Read,
    Search,
    SkippedInfo,
    Walk,
    Write,
)
from bridges.files.scope import ROOTS, Scope, mode_of
from bridges.files.text import Splice
from bridges.files.tree import ANY, MAX_EDITED_BYTES, MAX_FILE_BYTES, NEW, Page, Skipped, Tree, named
from bridges.run import Seen
from zoolib.errors import Denied, ZooError
from zoolib.folder import TEMPORARY_PREFIX, Entry, Folder, Missing, split
from zoolib.text import one_line, visible

MAX_RUN_KIB = 64 << 10
MAX_FOUND = 50
_READ_ON = re.compile(r"\[\d+ more (characters|lines); read on with offset=\d+(, column=\d+)?\]\s*\Z")
WRITERS = ("file_write", "file_append", "file_move", "file_remove")

R = TypeVar("R")
Reach = Literal["itself", "entries", "all"]  # How much of a folder a call tells of.


class Record(Protocol):
    async def __call__(self, call: Call, paths: Sequence[str], act: Callable[[], R], keeps: bool) -> R:
        """Run `act` in a thread, and record what it does to these paths. With `keeps`, the first's text stays."""


class Labeller(Protocol):
    async def read(self, seen: Seen, paths: Sequence[str], act: Callable[[], R], reach: Reach = "itself") -> R:
        """Run `act` in a thread. Whatever comes of it, the run first gets the labels of these paths."""


class Files(Capability):
    key = "files"
    scope = Scope
    default: ClassVar[Any] = {}
    example = """'{wiki = "ro", "wiki/notes" = "rw"}'"""
    asks_like = {
        **dict.fromkeys(("file_append", "file_move", "file_remove"), "file_write"),
        **dict.fromkeys(("file_page", "file_bytes"), "file_read"),
        "file_find": "file_search",
    }

    def __init__(
        self,
        folders: Mapping[str, Folder],
        mask: Callable[[str], str] = str,
        record: Record | None = None,
        marks: Labeller | None = None,
    ) -> None:
        """A throwaway copy of the folders has no `record` to undo changes by, and no `marks`."""
        self._tree, self._mask, self._record, self._marks = Tree(folders, mask), mask, record, marks
        self._changing = threading.Lock()

    @classmethod
    def narrows(cls, scope: dict[str, str], within: dict[str, str]) -> bool:
        return all(mode_of(within, folder) in (mode, "rw") for folder, mode in scope.items())

    @classmethod
    def join(cls, scope: dict[str, str], other: dict[str, str]) -> dict[str, str]:
        return scope | {folder: max(mode, scope.get(folder, mode)) for folder, mode in other.items()}

    def offers(self, scope: dict[str, str]) -> dict[str, Method]:
        writes = "rw" in scope.values()
        return {name: method for name, method in self.methods().items() if writes or name not in WRITERS}

    def permit(self, call: Call, method: str, args: Place | Batch | search.Query) -> None:
        if isinstance(args, Batch):
            for path in args.paths:
                self.permit(call, method, Place(path=path))
            return
        if method == "file_list" and not split(args.path):
            return
        paths = [args.path, args.to] if isinstance(args, Move) else [args.path]
        for path in paths:
            mode = mode_of(call.scope, path)
            if mode is None or (method in WRITERS and mode != "rw"):
                held = ", ".join(f"{name} ({mode})" for name, mode in call.scope.items())
                verb = "write" if method in WRITERS else "read"
                raise Denied(f"{call.run.holder} may not {verb} {path!r}; it holds {held}")
            if method in WRITERS:
                _require_writable(path)

    @tool
    async def file_read(self, call: Call, args: Read) -> str:
        """Read a text file."""
        folder, path = self._tree.locate(args.path)
        text = await self._read(call, [args.path], partial(self._tree.text, folder, path))
        end = args.offset + min(args.limit, PAGE_CHARS)
        more = f"\n[{len(text) - end} more characters; read on with offset={end}]" if len(text) > end else ""
        return text[args.offset : end] + more

    @tool
    async def file_write(self, call: Call, args: Write) -> str:
        """Create or replace a text file."""
        if _READ_ON.search((args.text or "")[-100:]):
            raise ZooError("this text is only a part of a file, so the rest would be lost; read on to its end first")
        splices = [Splice(edit.line - 1, edit.line - 1 + edit.drop, edit.text) for edit in args.edits or ()]
        _charge(call, args.text or "".join(splice.text for splice in splices))
        write = partial(self._tree.write, args.path, splices if args.text is None else args.text, args.version or ANY)
        if args.text is None or args.version not in (None, ANY, NEW):  # Whether it succeeds tells of the old text.
            await self._read(call, [args.path], tuple)
        version = await self._change(call, [args.path], write, keeps=args.text is None)
        return _wrote(call, args.path) + (f"\nversion {version}" if args.version else "")

    @tool
    async def file_list(self, call: Call, args: Listing) -> list[str]:
        """List a folder. With no path, list the folders that you hold."""
        if not split(args.path):
            return [f"{name}/ ({mode})" for name, mode in (call.holdings(self.key) or call.scope).items()]
        folder, path = self._tree.locate(args.path)
        entries = await self._read(call, [args.path], partial(folder.entries, path), "entries")
        names = [visible(named(args.path, entry)) + ("/" if entry.is_dir else "") for entry in entries[:MAX_LISTED]]
        if len(entries) > MAX_LISTED:
            names.append(f"… and {len(entries) - MAX_LISTED} more")
        return names

    @tool
    async def file_search(self, call: Call, args: Search) -> list[str]:
        """Find the lines that hold some text, in a file or beneath a folder."""
        found = self._tree.matches(args.path, args.query)
        lines = await self._read(call, [args.path], lambda: list(itertools.islice(found, MAX_FOUND + 1)), "all")
        if len(lines) > MAX_FOUND:
            lines[MAX_FOUND] = "… and more; name a smaller folder, or a longer text"
        return lines

    @remote
    async def file_page(self, call: Call, args: Lines) -> Page | None:
        """Some `text` of a file by line, with its `lines` in all and its `version`. Null if there is no such file."""
        return await self._if_there(call, args.path, self._tree.page, args.line, args.column, args.lines, args.chars)

    @remote
    async def file_bytes(self, call: Call, args: Part) -> Bytes | None:
        """A part of a file of any kind, as `base64`, with the whole `size`. Null if there is no such file."""
        if (found := await self._if_there(call, args.path, self._tree.masked_bytes)) is None:
            return None
        part = base64.b64encode(found[0][args.offset : args.offset + args.limit]).decode()
        return Bytes(base64=part, size=len(found[0]), version=found[1])

    @remote
    async def file_find(self, call: Call, args: search.Query) -> search.Found:
        """The lines that match a regular expression, or the files whose names match a glob."""
        folder, _ = self._tree.locate(args.path)
        found = await asyncio.to_thread(search.Search, folder, args, self._mask, partial(mode_of, call.scope))
        try:
            return await self._read(call, [args.path], found.run, "all")
        finally:
            found.stop()  # If the call was revoked.

    @remote
    async def file_load(self, call: Call, args: Place) -> str | None:
        """A whole text file, or null if there is none."""
        folder, path = self._tree.locate(args.path)
        return await self._if_there(call, args.path, lambda _: folder.read_text(path, MAX_FILE_BYTES))

    @tool
    async def file_append(self, call: Call, args: Append) -> str:
        """Add text to the end of a file."""
        folder, path = self._tree.locate(args.path)
        _charge(call, args.text)
        most = MAX_FILE_BYTES if split(args.path)[0] in ROOTS else MAX_EDITED_BYTES  # Duties load the Zoo's own whole.
        await self._change(call, [args.path], partial(folder.append_text, path, args.text, most), keeps=True)
        return _wrote(call, args.path)

    @tool
    async def file_move(self, call: Call, args: Move) -> str:
        """Rename a file within one top folder."""
        move = partial(self._tree.move, args.path, args.to, args.replace)
        await self._change(call, [args.path, args.to], move, keeps=True)
        _forget(call, args.path)
        return _wrote(call, args.to)

    @tool
    async def file_remove(self, call: Call, args: Place) -> str:
        """Delete a file."""
        folder, path = self._tree.locate(args.path)
        await self._change(call, [args.path], partial(folder.remove, path))
        _forget(call, args.path)
        return f"removed {'/'.join(split(args.path))}"

    @remote
    async def file_walk(self, call: Call, args: Walk) -> list[FileInfo | SkippedInfo]:
        """A page of the files beneath a folder, each with `path`, `size` and `modified_ns`."""
        files = self._tree.files(args.path, args.ignore)
        found = (entry for entry in files if args.skipped or not isinstance(entry, Skipped))
        page = itertools.islice(found, args.skip, args.skip + args.limit)
        entries = await self._read(call, [args.path], lambda: list(page), "all")
        return [_info(named(args.path, entry), entry) for entry in entries]

    @remote
    async def file_hash(self, call: Call, args: Place) -> str:
        """The SHA-256 of a file of any size."""
        folder, path = self._tree.locate(args.path)
        digest, is_over = hashlib.sha256(), threading.Event()

        def read() -> None:
            with folder.open(path) as file:
                while not is_over.is_set() and (block := file.read(1 << 20)):
                    digest.update(block)

        try:
            await self._read(call, [args.path], read)
        finally:
            is_over.set()  # If the call was revoked.
        return digest.hexdigest()

    @remote
    async def file_load_each(self, call: Call, args: Batch) -> list[str | None]:
        """The first files, as many as fit in one answer. Null for one that cannot be read as text."""
        return await self._read(call, args.paths, lambda: list(self._tree.texts(args.paths)))

    @remote
    async def file_hash_each(self, call: Call, args: Batch) -> list[str | None]:
        """The SHA-256 of each file. Null for one that cannot be read."""
        digests: list[str | None] = [None] * len(args.paths)
        for index, path in enumerate(args.paths):
            with suppress(ZooError):
                digests[index] = await self.file_hash(call, Place(path=path))
        return digests

    async def save(self, call: Call, path: str, blocks: AsyncIterator[bytes]) -> str:
        """Write a download, once all of it has come. The caller has passed the gate as `file_write` of this path."""
        data, charged = bytearray(), 0
        try:
            async for block in blocks:
                data += block
                step, charged = 4 + len(data) // 1024 - charged, 4 + len(data) // 1024
                if call.run.count("KiB written", step) > MAX_RUN_KIB:  # As it comes, since that bounds memory too.
                    raise Denied(f"one run may write {MAX_RUN_KIB // 1024} MiB; fetch a larger file with a command")
            await self._change(call, [path], partial(self._tree.put, path, data))
        except BaseException:
            call.run.count("KiB written", -charged)
            raise
        return f"{_wrote(call, path)}, {len(data):,} bytes"

    async def _read(self, call: Call, paths: list[str], act: Callable[[], R], reach: Reach = "itself") -> R:
        """Read at these paths. All that tells of a file passes here, so that the run gets its labels."""
        return await (self._marks.read(call.run.seen, paths, act, reach) if self._marks else asyncio.to_thread(act))

    async def _change(self, call: Call, paths: list[str], act: Callable[[], R], *, keeps: bool = False) -> R:
        """Change the files at these paths. Each write, append, move and delete passes here, one at a time."""

        def alone() -> R:
            with self._changing:
                return act()

        return await (self._record(call, paths, alone, keeps) if self._record else asyncio.to_thread(alone))

    async def _if_there(self, call: Call, place: str, read: Callable[..., R], *more: object) -> R | None:
        """Read a file, or give None if there is none. A top folder that is away is an error."""
        try:
            return await self._read(call, [place], partial(read, place, *more))
        except Missing:
            if not self._tree.locate(place)[0].root.is_dir():
                raise
            return None


def _require_writable(path: str) -> None:
    """Refuse a name that hides what it is, and git's own files, which hold code that the operator runs."""
    root, *steps = split(path)
    if one_line(path, 1024) != path or (root in ROOTS and any(step.startswith(".") for step in steps)):
        raise Denied("a written path may have no control characters, and no step that starts with a dot")
    if any(step.lower().rstrip(". ") == ".git" or step.startswith(TEMPORARY_PREFIX) for step in steps):
        raise Denied(f"{path!r} is git's own, or the Zoo's, and no file tool writes there")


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
