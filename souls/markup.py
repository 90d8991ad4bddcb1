"""Turns HTML into Markdown. It never runs in Prime, since a stranger may have written the HTML."""

import re
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import urljoin

from zoolib.errors import ZooError
from zoolib.text import one_line, visible

EXCERPT_CHARS = 100_000
EXCERPT_DEPTH = 64
MAX_LEADS = 10
_MUTE_IMAGE = re.compile(r"!\[\]\([^()\s]{0,2000}\)")
_INLINE_DATA = re.compile(r";base64,[\w+/=]{256,}")
# The landmarks that surround a page's content, as ARIA has them. An aside or a footer within the content is part of it.
_MENUS = (
    '(//*[self::nav or self::aside or self::footer or @role="navigation" or @role="contentinfo" '
    'or @role="complementary"])[position() <= 100]'
)
_STAYS = (
    "self::html or self::head or self::body or ancestor::template or ancestor::noscript"
    ' or descendant-or-self::*[self::main or self::h1 or @role="main"]'  # One that was never closed swallows these.
    ' or not(self::nav or @role="navigation") and ('
    'ancestor::*[self::main or self::article or self::section or @role="main" or self::blockquote or self::figure'
    " or self::li or self::td or self::details]"
    " or self::aside and preceding-sibling::*[1][self::p or self::pre])"  # A note among paragraphs.
)
_MAY_HAVE_MENUS = re.compile(r"<(nav|aside|footer)\b|\brole=", re.IGNORECASE)
_MAY_LEAD_ON = re.compile(r"http-equiv|<frame\b", re.IGNORECASE)
_REFRESH = re.compile(r"""[\d.\s]*[;,]\s*(?:url\s*=\s*)?['"]?(.*)""", re.IGNORECASE)
_TOO_DEEP = "\n\n[parts of this page are nested too deeply, and may be missing]"


class Converted(NamedTuple):
    title: str
    text: str


def to_markdown(untrusted: str, url: str = "", depth: int | None = None) -> Converted:
    """Give a page's title and text, with its tables, its images' text, and its links made absolute by `url`."""
    result = _convert(_with_plain_tables(untrusted), base_url=url or None, sup_symbol="^", max_depth=depth)
    text = _MUTE_IMAGE.sub("", result.content or "").strip()
    if any("depth limit" in warning.message for warning in result.warnings):
        text += _TOO_DEEP
    title = re.search(r"<title\b[^<>]{0,200}>([^<]{0,2000})", re.split("<svg", untrusted, maxsplit=1)[0], re.IGNORECASE)
    return Converted(one_line(to_plain(title[1])) if title else "", visible(text))


def split_menus(untrusted: str) -> tuple[str, str]:
    """Split a page's HTML into its content, and the menus, side bars and footer around that."""
    if not _MAY_HAVE_MENUS.search(untrusted) or (tree := _parsed(untrusted)) is None:
        return untrusted, ""
    menus = []
    for element in tree.xpath(_MENUS):
        if tree in element.iterancestors() and not element.xpath(_STAYS):
            menus.append(_spelled(element))
            element.clear(keep_tail=True)
            element.tag = "div"
    base = map(_spelled, tree.xpath("(//base[@href])[1]"))  # The menus' links start from it too.
    return (_spelled(tree), "".join(f"<div>{each}</div>" for each in (*base, *menus))) if menus else (untrusted, "")


def leads_of(untrusted: str, url: str) -> list[str]:
    """Say where a browser would get the content of a page that forwards to another, or is made of frames."""
    if not _MAY_LEAD_ON.search(untrusted) or (tree := _parsed(untrusted)) is None:
        return []
    refreshes = (
        meta.get("content", "") for meta in tree.iter("meta") if meta.get("http-equiv", "").lower() == "refresh"
    )
    targets = [("forwards to", found[1].rstrip("'\" ")) for found in map(_REFRESH.match, refreshes) if found]
    targets += [("has a frame with", source) for source in tree.xpath("//frame/@src")]
    leads, base = [], tree.xpath("string(//base/@href)")
    for how, target in targets[:MAX_LEADS]:
        with suppress(ValueError):
            if (whole := urljoin(urljoin(url, base), target.strip())) != url and whole.startswith("http"):
                leads.append(f"[This page {how} <{one_line(whole, 2000).replace(' ', '%20')}>; read that.]")
    return leads


def to_excerpt(untrusted: str, url: str) -> str:
    """Give the start of some HTML as Markdown. A soul uses this, since a whole page can exhaust its memory."""
    return to_markdown(_start_of(untrusted), url, EXCERPT_DEPTH).text


def to_plain(untrusted: str) -> str:
    """Give the words of some HTML, with no marks, as for a title."""
    return visible((_convert(_start_of(untrusted), output_format="plain").content or "").strip())


def _start_of(untrusted: str) -> str:
    return _INLINE_DATA.sub(",", untrusted)[:EXCERPT_CHARS]


def _convert(untrusted: str, **options: Any) -> Any:
    import html_to_markdown as library  # Here, since few runs need it.

    chosen = library.ConversionOptions(
        compact_tables=True,
        extract_metadata=False,
        strip_tags=["b", "strong", "i", "em"],
        inline_data_media="alt_text_only",
        hidden_content="reachable",  # Such as what a tab holds.
        preprocessing=library.PreprocessingOptions(enabled=False),  # It drops forms, and some pages are one form.
        **options,
    )
    try:
        return library.convert(untrusted.replace("\0", ""), chosen)
    except Exception as error:  # noqa: BLE001 - The library has no one class for its errors.
        raise ZooError(f"its HTML cannot be read: {one_line(str(error))}") from None


def _with_plain_tables(untrusted: str) -> str:
    """Dissolve the tables that only lay a page out, and give each other one a head.

    The library would flatten a table inside another, and turn some that have no head into lists. Both lose the columns.
    """
    if "<table" not in untrusted.lower() or (tree := _parsed(untrusted)) is None:
        return untrusted
    for table in list(tree.iter("table")):
        rows = table.xpath("./tr | ./*[not(self::table)]/tr")
        if any(row.find("th") is not None for row in rows):
            continue
        cells = [row.findall("td") for row in rows]
        if len(rows) > 1 and max(map(len, cells)) > 1 and table.find(".//table") is None:
            for cell in next(filter(None, cells)):
                cell.tag = "th"
            continue
        for part in (table, *table.xpath("./thead | ./tbody | ./tfoot"), *rows, *chain(*cells)):
            part.tag = "div"
    return _spelled(tree)


def _parsed(untrusted: str) -> Any:
    """Give the tree of some HTML, or None if it would lack a part."""
    from lxml import etree

    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True)
    tree = etree.fromstring(untrusted.encode(errors="replace"), parser)
    if tree is None or parser.error_log.filter_from_fatals():
        return None
    tree.extend(list(tree.itersiblings()))  # A browser also shows what follows `</html>`.
    return tree


def _spelled(tree: Any) -> str:
    from lxml import etree

    return str(etree.tostring(tree, method="html", encoding="unicode", with_tail=False))
