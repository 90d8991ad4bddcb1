"""Writes a stranger's or a model's Markdown anew, so that it keeps its shape and can load or run nothing.

Only what a parser has recognised comes out as markup, and all else as escaped text. Nothing is passed through, so a
viewer with other rules finds no image, embed or HTML in it either.
"""

import re
from collections.abc import Iterator, Sequence

from markdown_it.token import Token

from souls.roster import markdown
from zoolib.text import plain_lines, visible
from zoolib.wiki.syntax import Document

_OPENS_A_BLOCK = re.compile(r"^(\d*)(?=[-+=]|(?<=\d)[.)])")
_PLAIN_CODE = re.compile(r"(?![\s=$])[^`<\[\]|\\]+")  # Harmless even if taken for text. Some editors run `= …`.


def readable(untrusted: str, limit: int) -> str:
    """Keep headings, lists, tables, quotes, code, emphasis and links to the web. An image becomes a link."""
    document = Document(visible(plain_lines(untrusted[:limit])), is_note=False)
    text = "\n\n".join(_blocks(document, iter(document.blocks)))
    is_cut = len(untrusted) > limit or not document.whole or len(text) > 4 * limit  # Links can share an address.
    return (text if len(text) <= 4 * limit else text[: 4 * limit].rpartition("\n")[0]) + ("\n\n…" if is_cut else "")


def as_quote(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in text.split("\n")) if text else ""


def _blocks(document: Document, tokens: Iterator[Token]) -> list[str]:
    """Write each block, up to the token that closes the one around them."""
    blocks = []
    for token in tokens:
        if token.nesting < 0:
            break
        if token.type == "inline":
            blocks.append("\n".join(map(_as_text, _inline(document.inline(token.content)).split("\n"))).strip())
        else:
            blocks.append(_block(token, _blocks(document, tokens) if token.nesting else []))
    return [block for block in blocks if block]


def _block(token: Token, parts: list[str]) -> str:
    match token.type.removesuffix("_open"):
        case "heading":  # The page has its own title.
            return "".join(f"{'#' * max(2, int(token.tag[1]))} {' '.join(part.split())}" for part in parts)
        case "fence" | "code_block":  # With no language, since viewers run or draw some.
            fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", token.content)))
            return f"{fence}\n{token.content.removesuffix(chr(10))}\n{fence}"
        case "blockquote":
            return as_quote("\n\n".join(parts))
        case "bullet_list":
            return "\n".join(_item("- ", part) for part in parts)
        case "ordered_list":
            start = min(int(token.attrs.get("start", 1)), 10**6)
            return "\n".join(_item(f"{number}. ", part) for number, part in enumerate(parts, start))
        case "th" | "td":
            return f" {' '.join(''.join(parts).split())} |"
        case "tr":
            return "|" + "".join(parts)
        case "thead":
            return "".join(f"{row}\n|" + " --- |" * row.count(" |") for row in parts)
        case "tbody" | "table":
            return "\n".join(parts)
        case "hr":
            return "***"
    return "\n\n".join(parts)


def _item(marker: str, text: str) -> str:
    return marker + re.sub(r"\n(?=.)", "\n" + " " * len(marker), text)


def _as_text(line: str) -> str:
    return _OPENS_A_BLOCK.sub(r"\1\\", line.strip())


def _inline(tokens: Sequence[Token]) -> str:
    pieces, target = list[str](), ""
    for token in tokens:
        if token.type == "link_open" and (target := _web_address(token, "href")):
            pieces.append("[")
        elif token.type == "link_close":
            pieces.append(target and f"]({target})")
            target = ""
        elif token.type == "image":
            words, source = markdown.inert(token.content) or "image", _web_address(token, "src")
            pieces.append(f"[{words}]({source})" if source and not target else words)
        elif token.type == "code_inline" and _PLAIN_CODE.fullmatch(token.content):
            pieces.append(f"`{token.content}`")
        elif token.type.endswith("break"):
            pieces.append("\n")
        elif token.tag in ("em", "strong"):
            pieces.append("*" * len(token.markup))
        else:
            pieces.append(
                markdown.escaped(re.sub(r"\s+", " ", visible(token.markup if token.tag == "s" else token.content)))
            )
    return re.sub(r"!(?=\[)|(?<=^ )[#>]", r"\\\g<0>", "".join(pieces), flags=re.MULTILINE)


def _web_address(token: Token, attribute: str) -> str:
    address = str(token.attrs[attribute])
    return markdown.address(address) if address.startswith(markdown.WEB) else ""
