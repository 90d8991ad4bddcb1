"""Which file of a wiki a link means. It accepts what Obsidian or Foam does, and then near spellings."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from zoolib.wiki.page import Link

_FOLDER_PAGES = ("index", "readme")  # Foam opens one of these for a link to a folder.
_MOST_HASHES = 8


class Place(NamedTuple):
    path: str
    anchor: str = ""  # A heading, or `^` and a block's id.


def is_page(path: str) -> bool:
    return path.lower().endswith(".md")


def is_hidden(path: str) -> bool:
    """Whether a file is no part of the wiki, as those in `.obsidian`, `.foam`, `.trash` and `.git` are not."""
    return "/." in f"/{path}"


class Resolver:
    """Finds files by their paths from the wiki's root. A link may also begin with `root`, that folder's own name.

    `aliases` gives the other names of each page. It may have to read them all, so it is called only if a link needs it.
    """

    def __init__(
        self, paths: Iterable[str], aliases: Callable[[], Mapping[str, Iterable[str]]] = dict, root: str = ""
    ) -> None:
        self._root, self._aliases = f"{root}/", aliases
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in sorted(paths, key=lambda path: (path.count("/"), path)):
            if not is_hidden(path):
                self._by_name[_loosely(posixpath.basename(path))].append(path)

    def resolve(self, link: Link, page: str) -> Place | None:
        """Give the place that a link on `page` leads to, if its file exists."""
        if link.defined_as and (found := self.resolve(Link(link.defined_as, is_path=True), page)):
            return found
        steps = link.target.split("#", _MOST_HASHES)
        for count in range(len(steps), 0, -1):  # The longest name first, for `C# notes`.
            name = "#".join(steps[:count]).strip()
            if path := (self._find(name, page, link.is_path) if name else page):
                return Place(path, steps[-1].strip() if steps[count:] else "")
        return None

    def _find(self, name: str, page: str, is_path: bool) -> str | None:
        for wanted in (name.rstrip("/"), *(f"{name.rstrip('/')}/{inside}" for inside in _FOLDER_PAGES)):
            namesakes = self._by_name.get(_loosely(posixpath.basename(wanted)), [])
            for spelling in (_as_typed, _plainly, _loosely):
                if path := next(self._matches(wanted, page, is_path, namesakes, spelling), None):
                    return path
        return None if is_path else self._by_alias.get(_plainly(name))

    def _matches(
        self, name: str, page: str, is_path: bool, namesakes: list[str], spelling: Callable[[str], str]
    ) -> Iterator[str]:
        """Yield the files that a name may mean, the likeliest first."""
        spelled = {spelling(path): path for path in reversed(namesakes)}
        beside, from_root = posixpath.join(posixpath.dirname(page), name), name.lstrip("/")
        starts_here = is_path or name.startswith(".")
        for whole in (
            *((beside, from_root) if starts_here else (from_root, beside)),
            from_root.removeprefix(self._root),
        ):
            if path := spelled.get(spelling(posixpath.normpath(whole))):
                yield path
        tail = f"/{spelling(name)}"
        yield from (path for path in namesakes if spelling(path).endswith(tail))

    @cached_property
    def _by_alias(self) -> dict[str, str]:
        return {_plainly(name): path for path, names in sorted(self._aliases().items(), reverse=True) for name in names}


def _as_typed(name: str) -> str:
    return name[:-3] if is_page(name) else name


def _plainly(name: str) -> str:
    return unicodedata.normalize("NFC", _as_typed(name)).casefold()


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", "-", _plainly(name))
