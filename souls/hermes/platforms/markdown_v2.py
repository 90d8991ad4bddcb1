"""Turns Markdown into Telegram's MarkdownV2. Hermes does it by patterns, and so takes the stars out of `2 * 3 * 4`."""

import re
from functools import reduce

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.tree import SyntaxTreeNode as Node

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("reference")
_MARKS = {"strong": "*", "heading": "*", "em": "_", "s": "~"}
_INDENT = "    "
_TIMES = re.compile(r"(?<=[0-9A-Za-z)])\*{1,2}(?=[0-9A-Za-z(])")
_IN_ADDRESS = re.compile(r"(?:https?://|\b[A-Za-z]:(?=\\)|\\\\\w)[^\s)\]]*\Z")  # A URL, or a path of Windows.
_SHARE = re.compile(r"(?<!\S)\\\\(?=\w)")
_CELL_END = re.compile(r"(?<!\\)\|")

Marks = frozenset[str]  # Those that are open. Telegram nests none in itself.


def _literal(state: StateInline, silent: bool) -> bool:
    """Take as text the marks that belong to a product, as in `2*3*4`, or to an address."""
    text, at = state.src, state.pos
    if found := _TIMES.match(text, at) or _SHARE.match(text, at):
        state.pos = found.end()
    elif text[at] in "\\_~" and _IN_ADDRESS.search(text, max(0, at - 300), at + 1):
        state.pos += 1
    else:
        return False
    state.pending += "" if silent else text[at : state.pos]
    return True


_PARSER.inline.ruler.before("escape", "literal", _literal)


def markdown_v2(markdown: str) -> str:
    try:
        tokens, lines = _PARSER.parse(markdown), re.split(r"\r\n?|\n", markdown)
        for token in tokens:
            if token.type == "table_open" and token.map:
                token.meta["written"] = lines[slice(*token.map)]
        return "\n\n".join(_block(node, "") for node in Node(tokens).children)
    except RecursionError:  # The parser bounds the depth of blocks and links, but not that of emphasis.
        return _escaped(markdown)


def _block(node: Node, indent: str, *, is_nested: bool = False) -> str:
    match node.type:
        case "fence" | "code_block":
            return _pre(node.content, re.sub(r"[^\w+#-].*", "", node.info.strip()))
        case "table":
            return _pre(_table(node))
        case "hr":
            return "———"
        case "blockquote":  # A quotation holds no other, and no block of code.
            text = "\n\n".join(_block(child, indent, is_nested=True) for child in node.children)
            return text if is_nested or "```" in text else ">" + text.replace("\n", "\n>")
        case "bullet_list" | "ordered_list":
            return f"\n{indent}".join(_item(item, indent + _INDENT) for item in node.children)
    return _inline(node, frozenset()).replace("\n", f"\n{indent}")


def _item(item: Node, indent: str) -> str:
    bullet = _escaped(item.info + item.markup) if item.info else "•"
    return f"{bullet} " + f"\n{indent}".join(_block(child, indent, is_nested=True) for child in item.children)


def _inline(node: Node, marks: Marks) -> str:
    def inner(*more: str) -> str:
        return reduce(_joined, (_inline(child, marks.union(more)) for child in node.children), "")

    match node.type:
        case "text":
            return _escaped(node.content)
        case "softbreak" | "hardbreak":
            return "\n"
        case "code_inline":
            return _escaped(node.content) if "[" in marks else f"`{_escaped_code(node.content)}`"
        case "link" | "image":
            url = _url(node)
            if "[" in marks or not url.startswith(("http://", "https://")) or not node.children:
                return _escaped(_plain(node))
            return f"[{inner('[')}]({_escaped(url)})"
        case "strong" if node.markup == "__":  # Far more often `__init__` than emphasis.
            return rf"\_\_{inner()}\_\_"
    mark = _MARKS.get(node.type, "")
    return f"{mark}{inner(mark)}{mark}" if mark and mark not in marks else inner()


def _joined(text: str, more: str) -> str:
    """Join two parts. Two italics that touch become one, since their `__` would start an underline."""
    is_touching = more.startswith("_") and text.endswith("_") and (len(text) - len(text[:-1].rstrip("\\"))) % 2
    return text[:-1] + more[1:] if is_touching else text + more


def _table(table: Node) -> str:
    rows = [[_plain(cell) for cell in row.children] for part in table.children for row in part.children]
    written = table.meta["written"]
    if any(len(_CELL_END.findall(line.strip().strip("|"))) >= len(rows[0]) for line in written):
        return "\n".join(written)  # A cell holds a bar, and the parser has dropped the rest of its row.
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _plain(node: Node) -> str:
    if node.type in ("text", "code_inline"):
        return node.content
    text = "".join(map(_plain, node.children))
    if node.type in ("link", "image") and node.markup != "autolink":
        return f"{text} ({_url(node)})".lstrip()
    return f"__{text}__" if node.type == "strong" and node.markup == "__" else text


def _url(node: Node) -> str:
    return str(node.attrs["href" if node.type == "link" else "src"])


def _pre(code: str, language: str = "") -> str:
    return f"```{language}\n{_escaped_code(code.rstrip(chr(10)))}\n```"


def _escaped(text: str) -> str:
    return re.sub(r"[\\_*\[\]()~`>#+\-=|{}.!]", r"\\\g<0>", text)


def _escaped_code(code: str) -> str:
    return re.sub(r"[\\`]", r"\\\g<0>", code)
