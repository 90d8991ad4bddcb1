"""Markdown as a tree of a few known tags. No HTML is made, so none that a soul wrote can become markup."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from markdown_it.token import Token

from zoolib.text import MAX_DEPTH, plain_lines
from zoolib.wiki.page import Link, address_of, link_of
from zoolib.wiki.syntax import Document

Node = str | list[Any]  # Text, or `[tag, attributes, *children]`. `static/prose.js` draws it.
Element = list[Any]

MOST_ADDRESS_CHARS = 1 << 20  # A reference repeats its whole address at each use. Later links are text.
PLAIN_TAGS = frozenset("p h1 h2 h3 h4 h5 h6 ul ol li blockquote em strong s table thead tbody tr th td".split())
_WEB = re.compile(r"https?://", re.IGNORECASE)
_CHECKBOX = re.compile(r"\[([ xX])\] ")
_CALLOUT = re.compile(r"\[!([\w-]{1,40})\][+-]?")


def to_tree(markdown: str) -> list[Node]:
    """Turn any Markdown, such as a reply, into nodes. Only web addresses become links, and no image is loaded."""
    document = Document(plain_lines(markdown), is_note=False)
    return TreeMaker(document).tree(document.blocks) if document.whole else [["pre", {}, document.text]]


class TreeMaker:
    """Makes the nodes of a document's blocks. `inward` gives the element for a link into the wiki."""

    def __init__(self, document: Document, inward: Callable[[Link], Element] = lambda link: ["span", {}]) -> None:
        self._document, self._inward = document, inward
        self._address_chars = 0

    def tree(self, tokens: Iterable[Token]) -> list[Node]:
        root: list[Node] = []
        open_elements = [root]
        for token in tokens:
            parent = open_elements[-1]
            if token.nesting < 0:
                open_elements.pop()
            elif token.nesting == 0:
                leaves = self._leaves(token)
                parent += [["span", {"class": "target"}, *leaves]] if token.meta.get("is_target") else leaves
            elif len(open_elements) < MAX_DEPTH and (element := self._element(token)):
                parent.append(element)
                open_elements.append(element)
            else:
                open_elements.append(parent)
        return root

    def _element(self, token: Token) -> Element | None:
        if token.type == "link_open":
            return self._link(token)
        if token.hidden or token.tag not in PLAIN_TAGS:
            return None
        attributes = {"start": token.attrs.get("start"), "class": str(token.attrs.get("style", "")).partition(":")[2]}
        return [token.tag, {name: value for name, value in attributes.items() if value not in (None, "")}]

    def _leaves(self, token: Token) -> list[Node]:
        match token.type:
            case "inline":
                return self._inline(token.content)
            case "text" | "text_special":
                return [token.content] if token.content else []
            case "softbreak" | "hardbreak" | "hr":
                return [[token.tag, {}]]
            case "code_inline":
                return [["code", {}, token.content]]
            case "fence" | "code_block":
                return [["pre", {"class": "mermaid"} if token.info.strip().lower() == "mermaid" else {}, token.content]]
            case "wiki_link":
                return [[*self._link(token), token.content]]
            case "image":  # Never loaded: its address could carry what a soul knows to a stranger.
                return [[*self._link(token), f"[image: {token.content}]" if token.content else "[image]"]]
        return []

    def _inline(self, source: str) -> list[Node]:
        """Make a block's content, which may begin as a task or a callout does."""
        start: list[Node] = []
        if found := _CHECKBOX.match(source):
            start = ["☐ " if found[1] == " " else "☑ "]
        elif found := _CALLOUT.match(source):
            start = [["strong", {"class": "callout"}, found[1].capitalize()]]
        return start + self.tree(self._document.inline(source[found.end() if found else 0 :]))

    def _link(self, token: Token) -> Element:
        address = address_of(token)
        self._address_chars += len(address)
        if self._address_chars > MOST_ADDRESS_CHARS:
            return ["span", {}]
        if _WEB.match(address):
            return [
                "a",
                {"href": address, "title": address, "class": "outward", "target": "_blank", "rel": "noreferrer"},
            ]
        return self._inward(link) if (link := link_of(token)) else ["span", {"title": address}]
