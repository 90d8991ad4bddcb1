"""What a Markdown page says of itself: its title, its other names and its links."""

import itertools
import re
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import unquote

from markdown_it.token import Token

from zoolib.errors import ZooError
from zoolib.front_matter import FRONT_MATTER
from zoolib.text import plain_lines
from zoolib.wiki.syntax import WIKI_LINK, Document, words_of
from zoolib.yaml_text import parse_yaml

MAX_FRONT_MATTER_CHARS = 64 << 10
MAX_PATH_CHARS = 4096  # No file has a longer one.
OUTWARD = re.compile(r"[a-z][a-z0-9+.-]*:|//", re.IGNORECASE)


class Link(NamedTuple):
    """A link to a file of the same wiki."""

    target: str  # With its `#heading` or `#^block`, since only the resolver can tell those from a name like `C#`.
    is_path: bool = False  # It is `[a](path)`, which starts at its page, and not `[[name]]`.
    defined_as: str = ""  # The path that Foam's `[name]: path` gives it.


def link_of(token: Token) -> Link | None:
    """Give the link that an inline token makes, unless it makes none or leads out of the wiki."""
    address = address_of(token)[:MAX_PATH_CHARS]
    if OUTWARD.match(address):
        return None
    if token.type == "wiki_link":
        return Link(token.meta["target"], defined_as=unquote(address))
    return Link(unquote(address), is_path=True) if address else None


def address_of(token: Token) -> str:
    """Give the address of a link or image, or that which a `[[link]]` is defined as."""
    found = token.attrs.get("href") or token.attrs.get("src") or (token.meta.get("definition") or {}).get("href")
    return str(found or "")


class Page:
    """A page's text, read only as far as it is asked about."""

    def __init__(self, text: str) -> None:
        text = plain_lines(text)
        found = FRONT_MATTER.match(text[:MAX_FRONT_MATTER_CHARS])
        self.front_matter, self.body = (found[1], text[found.end() :]) if found else ("", text)

    @cached_property
    def document(self) -> Document:
        return Document(self.body)

    @cached_property
    def properties(self) -> dict[Any, Any]:
        """The front matter's values. There are none if it is no YAML table, as in a template with `{{date}}`."""
        try:
            found = parse_yaml(self.front_matter) if self.front_matter else {}
        except ZooError:
            return {}
        return found if isinstance(found, dict) else {}

    @property
    def title(self) -> str:
        """The `title` property, or else the first `# Heading` outside a quote or list. It may be empty."""
        if titles := _texts(self.properties.get("title")):
            return titles[0]
        for opening, content in itertools.pairwise(self.document.blocks):
            if (opening.type, opening.tag, opening.level) == ("heading_open", "h1", 0):
                return words_of(self.document.inline(content.content))
        return ""

    @property
    def aliases(self) -> list[str]:
        """Its other names: Obsidian's list `aliases`, or Foam's `alias: one, two`."""
        if "alias" not in self.front_matter:
            return []
        given = self.properties.get("aliases") or self.properties.get("alias")
        return _texts(given.split(",") if isinstance(given, str) else given)

    @property
    def links(self) -> list[Link]:
        """Its links and embeds, each once, with those that are a property's value. Code and comments hold none."""
        values = self.properties.values() if "[[" in self.front_matter else ()
        sources = [text for value in values for text in _texts(value) if WIKI_LINK.fullmatch(text)]
        sources += [block.content for block in self.document.blocks if block.type == "inline" and "[" in block.content]
        links = (link_of(token) for source in sources for token in self.document.inline(source))
        return list(dict.fromkeys(filter(None, links)))


def _texts(value: object) -> list[str]:
    """Give a property's value, or each item of its list, as text."""
    items = value if isinstance(value, list) else [value]
    texts = (str(item).strip() for item in items if item is not None and not isinstance(item, list | dict))
    return list(filter(None, texts))
