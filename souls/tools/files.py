"""Reads and searches the granted folders: text by line, documents as text, and images for a model that can see."""

import base64
import binascii
import difflib
import posixpath
import re

from pydantic import Field

from bridges.declare import Arguments
from bridges.files.capability import Files
from bridges.files.scope import mode_of
from bridges.files.search import Query, holds_secrets
from bridges.files.text import UNREADABLE
from bridges.files.tree import Page, page_of
from bridges.host.sandboxes import WORK
from bridges.web.capability import Web
from souls.images import as_data_url, is_image, note_on_frames
from souls.toolbox import Toolbox, tool
from zoolib.errors import ZooError
from zoolib.folder import Missing, split
from zoolib.text import lines_of

READ_CHARS = 40_000
MAX_READ_LINES = 2000
_VERSION = re.compile(r"^(?:Read|Wrote) (.+) \(version (\w{12})\)", re.MULTILINE)


class Known(dict[str, str]):
    """The version of each file as the model last saw it. It is told in the results, and so lasts as they do."""

    @classmethod
    def of(cls, box: Toolbox) -> "Known":
        if not (known := box.state(cls)):
            results = (m["content"] for m in box.history if m.get("name") in ("read_file", "write_file", "patch"))
            known.update(pair for result in results for pair in _VERSION.findall(result))
        return known

    def note(self, path: str, version: str) -> str:
        self[path] = version
        return f"{path} (version {version})"


class _Unlisted(set[str]):
    """The folders that could not be listed. Prime would stop a run that repeated such a call."""


class _Documents(dict[str, tuple[str, str]]):
    """The latest document that was read, as its version and its text."""


def place(untrusted_path: str) -> str:
    """Give a path as the capability takes it. A model may write it as a command sees it."""
    return "/".join(split(re.sub(f"^{WORK}(/+|$)", "", untrusted_path)))


def folders_held(box: Toolbox) -> str:
    held = sorted((box.scope(Files.file_page) or box.scope(Files.file_write) or {}).items())
    return f"A path starts with one of your folders: {', '.join(f'{name} ({mode})' for name, mode in held)}."


def absent(box: Toolbox, path: str) -> Missing:
    """Make the error for a file that is not there, with the names nearest to it."""
    near, folder, unlisted = list[str](), posixpath.dirname(path), box.state(_Unlisted)
    if folder not in unlisted and mode_of(box.scope(Files.file_list) or {}, folder):
        try:
            names = map(posixpath.basename, box.use(Files.file_list, path=folder))
            near = [
                f"{folder}/{name}" for name in difflib.get_close_matches(posixpath.basename(path), names, cutoff=0.7)
            ]
        except ZooError:
            unlisted.add(folder)
    return Missing(f"{path} does not exist" + (f"; did you mean {' or '.join(near)}?" if near else ""))


def load_bytes(box: Toolbox, path: str) -> tuple[bytes, str]:
    """Give a whole file of any kind, and its version."""
    data, version = b"", ""
    while part := box.use(Files.file_bytes, path=path, offset=len(data)):
        if version not in ("", part["version"]):
            raise ZooError(f"{path} changed while it was read; try again")
        data, version = data + base64.b64decode(part["base64"]), part["version"]
        if len(data) >= part["size"]:
            return data, version
    raise absent(box, path)


class ReadFile(Arguments):
    path: str
    offset: int = Field(1, ge=0, description="First line")
    limit: int = Field(500, ge=1, description=f"Lines, up to {MAX_READ_LINES}")
    column: int = Field(1, ge=1)  # A result that ends within a line explains it.


@tool(needs=[Files.file_page, Files.file_bytes], covers=[Files.file_read], about=folders_held)
def read_file(box: Toolbox, args: ReadFile) -> str:
    """Read a file as `NUMBER|LINE`. Also reads PDF, Office files, notebooks and images."""
    from souls.hermes.documents import is_document

    path, line, lines = place(args.path), max(args.offset, 1), min(args.limit, MAX_READ_LINES)
    if holds_secrets(path):
        raise ZooError(f"{path} may hold secrets, so it is not shown. Read .env.example, or ask the operator.")
    if is_image(path):
        return _show(box, load_bytes(box, path)[0], path)
    if is_document(path):
        page: Page | None = page_of(_document(box, path), "", line, args.column, lines, READ_CHARS)
    else:
        page = box.use(Files.file_page, path=path, line=line, column=args.column, lines=lines, chars=READ_CHARS)
    if page is None:
        raise absent(box, path)
    if line > max(page["lines"], 1):
        raise ZooError(f"{path} has only {page['lines']} lines")
    known = Known.of(box)
    is_known = page["version"] and (line == 1 or path not in known)  # A later page does not show what changed above.
    shown = lines_of(page["text"])
    last = line + len(shown) - 1
    head = f"Read {known.note(path, page['version']) if is_known else path}: "
    head += f"lines {line}-{last} of {page['lines']}" if shown else "it is empty"
    if UNREADABLE in page["text"]:
        head += f". {UNREADABLE} may stand for a byte that is no UTF-8"
    text = "".join([f"{head}\n", *(f"{number}|{each}" for number, each in enumerate(shown, line))]).removesuffix("\n")
    if not page["more"]:
        return text
    if shown[-1].endswith("\n"):
        return f"{text}\n[{page['lines'] - last} more lines; read on with offset={last + 1}]"
    return f"{text}\n[{page['lines'] - last} more lines; read on with offset={last}, column={args.column + READ_CHARS}]"


def _document(box: Toolbox, path: str) -> str:
    from souls.hermes.documents import extract

    latest = box.state(_Documents)
    now = box.use(Files.file_bytes, path=path, limit=0) if path in latest else None
    if not now or now["version"] != latest[path][0]:
        data, version = load_bytes(box, path)
        latest.clear()
        latest[path] = version, extract(data, path)
    return latest[path][1]


class Look(Arguments):
    image_url: str = Field(description="A path or a URL")
    question: str = ""


@tool(needs=[Files.file_bytes])
def vision_analyze(box: Toolbox, args: Look) -> str:
    """Look at an image."""
    if args.image_url.startswith(("http://", "https://")):
        return _show(box, base64.b64decode(box.use(Web.web_download, url=args.image_url)["base64"]), args.image_url)
    if not args.image_url.startswith("data:"):
        return _show(box, load_bytes(box, path := place(args.image_url.removeprefix("file://")))[0], path)
    try:
        return _show(box, base64.b64decode(args.image_url.partition(",")[2]), "the data: URL")
    except (binascii.Error, ValueError):
        raise ZooError("a data: URL holds base64 after its comma") from None


def _show(box: Toolbox, untrusted: bytes, name: str) -> str:
    box.show(as_data_url(untrusted, name))
    return f"The image of {name} follows.{note_on_frames(untrusted)}"


@tool(needs=[Files.file_find], covers=[Files.file_search])
def search_files(box: Toolbox, args: Query) -> str:
    """Find lines by regex, or with target=files find files by glob. Skips git-ignored files, unless path is one."""
    held = box.scope(Files.file_find) or {}
    tops = [name for name in sorted(held) if not mode_of({each: "ro" for each in held if each != name}, name)]
    results, notes, offset, more = list[str](), list[str](), args.offset, False
    for path in [place(args.path)] if place(args.path) else tops:
        room = args.limit - len(results)
        try:
            found = box.use(Files.file_find, **dict(args) | {"path": path, "offset": offset, "limit": max(room, 1)})
        except ZooError as error:
            if place(args.path) or not re.search("does not exist|is gone", str(error)):
                raise
            notes += [str(error)] if "is gone" in str(error) else []  # A grant may name what is not made yet.
            continue
        results, notes, offset = results + found["results"][:room], notes + found["notes"], offset - found["passed"]
        if more := found["more"] or len(found["results"]) > room:
            break
    if more:
        notes.append(f"there is more; search on with offset={args.offset + len(results)}")
    return "\n".join([("\n--\n" if args.context else "\n").join(results) or "No match.", *(f"[{n}]" for n in notes)])
