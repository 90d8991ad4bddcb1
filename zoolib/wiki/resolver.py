"""Which file of a wiki a link means. It accepts what Obsidian or Foam does, and then near spellings."""

import itertools
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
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
        shown = sorted((path for path in paths if not is_hidden(path)), key=lambda path: (path.count("/"), path))
        self._spellings = [(spelling, _by_tail(shown, spelling)) for spelling in (_as_typed, _plainly, _loosely)]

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
            for (spelling, paths), meaning in itertools.product(self._spellings, self._meanings(wanted, page, is_path)):
                if path := paths.get(spelling(meaning)):
                    return path
        return None if is_path else self._by_alias.get(_plainly(name))

    def _meanings(self, name: str, page: str, is_path: bool) -> list[str]:
        """List the whole paths that a name may mean, the likeliest first, and then the name as the tail of a path."""
        beside, from_root = posixpath.join(posixpath.dirname(page), name).lstrip("/"), name.lstrip("/")
        wholes = [beside, from_root] if is_path or name.startswith(".") else [from_root, beside]
        return [*(f"/{posixpath.normpath(path)}" for path in (*wholes, from_root.removeprefix(self._root))), name]

    @cached_property
    def _by_alias(self) -> dict[str, str]:
        return {_plainly(name): path for path, names in sorted(self._aliases().items(), reverse=True) for name in names}


def _by_tail(paths: list[str], spelling: Callable[[str], str]) -> dict[str, str]:
    """Map `/a/b`, `a/b` and `b` to the first of the paths that they could name."""
    found: dict[str, str] = {}
    for path in paths:
        steps = spelling(f"/{path}").split("/")
        for start in range(len(steps)):
            found.setdefault("/".join(steps[start:]), path)
    return found


def _as_typed(name: str) -> str:
    return name[:-3] if is_page(name) else name


def _plainly(name: str) -> str:
    return unicodedata.normalize("NFC", _as_typed(name)).casefold()


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", "-", _plainly(name))
