"""Wiki pages as a tree of a few known tags. No HTML is made, so none that a soul wrote can become markup."""

import itertools
import posixpath
import re
from collections.abc import Iterable
from functools import cached_property
from urllib.parse import quote, unquote

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

from bridges.host.paths import Roots
from prime.dashboard.views import Node, WikiPage
from zoolib.folder import Folder, Missing
from zoolib.front_matter import FRONT_MATTER
from zoolib.text import decode, to_text

MOST_PAGES = 10_000
MAX_PAGE_BYTES = 16 << 20
SHOWN_BYTES = 128 << 10  # Of a longer page, the end is shown: the long ones are logs.
MOST_BLOCKS = 50_000  # Starts, contents and ends of paragraphs, items and cells. Past it a page is plain text.
_PLAIN_TAGS = frozenset("p h1 h2 h3 h4 h5 h6 ul ol li blockquote em strong s hr br table thead tbody tr th td".split())
_PAGE = re.compile("[^\ud800-\udfff]+\\.md", re.IGNORECASE)  # A name that is not text fits in no address.
_WIKI_LINK = re.compile(r"\[\[([^\[\]|\n]{1,300})(?:\|([^\[\]\n]{1,300}))?\]\]")


def _read_wiki_link(state: StateInline, silent: bool) -> bool:
    found = _WIKI_LINK.match(state.src, state.pos, state.posMax)
    if found is None:
        return False
    if not silent:
        token = state.push("wiki_link", "a", 0)
        token.attrs, token.content = {"href": found[1].strip()}, (found[2] or found[1]).strip()
    state.pos = found.end()
    return True


_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_MARKDOWN.inline.ruler.before("link", "wiki_link", _read_wiki_link)


class _Tokens(list[Token]):
    """A list of at most `MOST_BLOCKS` tokens.

    A table's short rows are filled up, so a few bytes can make thousands of cells.
    """

    def append(self, token: Token) -> None:
        if len(self) >= MOST_BLOCKS:
            raise OverflowError
        super().append(token)


def _parse(text: str) -> SyntaxTreeNode:
    state = StateCore(text, _MARKDOWN, {})
    state.tokens = _Tokens()
    _MARKDOWN.core.process(state)
    root = SyntaxTreeNode(state.tokens)
    if _weight(root) > 8 * SHOWN_BYTES:
        raise OverflowError
    return root


def _weight(node: SyntaxTreeNode) -> int:
    """Add up the length of the addresses beneath it. A reference repeats its whole address at each use."""
    return sum(_weight(child) + sum(len(str(value)) for value in child.attrs.values()) for child in node.children)


class Wiki:
    def __init__(self, roots: Roots) -> None:
        self._shared = Folder(roots.shared_rw)

    @cached_property
    def pages(self) -> list[str]:
        try:
            paths = (entry.path.removeprefix("wiki/") for entry in self._shared.walk("wiki"))
            found = (path for path in paths if _PAGE.fullmatch(path) and "/." not in f"/{path}")
            return list(itertools.islice(found, MOST_PAGES))
        except Missing:
            return []

    def page(self, path: str, seen: float | None = None) -> WikiPage:
        """Parse a page into its tree. The answer is empty if the page was last changed at `seen`."""
        info = self._shared.stat(f"wiki/{path}")
        if info.st_mtime == seen:
            return {}
        whole = to_text(self._shared.read(f"wiki/{path}", MAX_PAGE_BYTES), "replace").replace("\0", "\ufffd").encode()
        is_cut = len(whole) > SHOWN_BYTES
        text = decode(whole[-SHOWN_BYTES:].decode(errors="ignore").encode()).split("\n", int(is_cut))[-1]
        text = FRONT_MATTER.sub(lambda found: f"````\n{found[1]}````\n", text)
        try:
            tree = self._nodes(_parse(text).children, path)
        except (RecursionError, OverflowError):
            tree = [["pre", {}, text]]
        return {"path": path, "modified": info.st_mtime, "cut": is_cut, "tree": tree}

    def _nodes(self, nodes: Iterable[SyntaxTreeNode], page: str) -> list[Node]:
        return [made for node in nodes for made in self._node(node, page)]

    def _node(self, node: SyntaxTreeNode, page: str) -> list[Node]:
        children = self._nodes(node.children, page)
        match node.type:
            case "text":
                return [node.content]
            case "softbreak":
                return ["\n"]
            case "code_inline":
                return [["code", {}, node.content]]
            case "fence" | "code_block":
                return [["pre", {}, node.content]]
            case "wiki_link":
                return [self._page_link(str(node.attrs["href"]), [node.content], page)]
            case "link":
                return [self._link(str(node.attrs["href"]), children, page)]
            case "image":  # Never loaded: its address could carry what a soul knows to a stranger.
                return [self._link(str(node.attrs["src"]), ["[image: ", *children, "]"], page)]
        if node.tag in _PLAIN_TAGS and not node.hidden:
            return [[node.tag, {"start": node.attrs["start"]} if "start" in node.attrs else {}, *children]]
        return children

    def _link(self, address: str, children: list[Node], page: str) -> Node:
        if re.match(r"https?://", address, re.IGNORECASE):
            outward = {"href": address, "title": address, "class": "outward", "target": "_blank", "rel": "noreferrer"}
            return ["a", outward, *children]
        return self._page_link(unquote(address), children, page)

    def _page_link(self, target: str, children: list[Node], page: str) -> Node:
        name = target.partition("#")[0] or page
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(page), name))
        for candidate in (beside, name.removeprefix("wiki/")):
            if found := self._by_name.get(_loosely(candidate)):
                return ["a", {"href": f"#/wiki/{quote(found)}"}, *children]
        return ["span", {"class": "missing", "title": "There is no such page yet"}, *children]

    @cached_property
    def _by_name(self) -> dict[str, str]:
        """Map each way to name a page in a link, its path or just its name, to its path."""
        names = {_loosely(posixpath.basename(path)): path for path in reversed(self.pages)}
        return names | {_loosely(path): path for path in self.pages}


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", "-", name.casefold().strip("/ ").removesuffix(".md"))
