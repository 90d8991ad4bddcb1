"""Gives the text of a Word or PowerPoint file. Hermes' reader would put each cell of a table on a line of its own."""

import posixpath
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, fromstring
from zipfile import ZipFile

from souls.slide_lists import number_paragraphs
from souls.word_lists import Lists

_MARKS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_BESIDE_THE_BODY = ("header", "footer", "footnotes", "endnotes", "comments")


def read_word(package: ZipFile) -> str:
    lists = Lists(package)
    parts = ["\n".join(_part(package, "word/document.xml", lists)).strip()]
    for kind in _BESIDE_THE_BODY:
        names = (name for name in package.namelist() if re.fullmatch(rf"word/{kind}\d*\.xml", name))
        texts = dict.fromkeys("\n".join(_part(package, name, lists.anew())).strip() for name in names)
        parts += [f"# ── {kind.title()} ──\n{text}" for text in texts if text]
    return "\n\n".join(parts).strip() + "\n"


def read_slides(package: ZipFile) -> str:
    related, shown = _relations(package, "ppt/presentation.xml"), []
    for number, slide in enumerate(fromstring(package.read("ppt/presentation.xml")).iterfind("*/{*}sldId"), 1):
        name = related[_reference(slide)]
        shown += [f"# ── Slide {number} ──", *_part(package, name)]
        for notes in (part for part in _relations(package, name).values() if part.startswith("ppt/notesSlides/")):
            shown += ["Notes:", *_part(package, notes)]
        shown += _comments(package, name)
    return "\n".join(shown) + "\n"


def beside_the_cells(package: ZipFile) -> str:
    """Give the comments and the text boxes of a workbook's sheets, and name the hidden sheets."""
    related, shown = _relations(package, "xl/workbook.xml"), list[str]()
    for sheet in fromstring(package.read("xl/workbook.xml")).iterfind("*/{*}sheet"):
        title, name = sheet.get("name"), related.get(_reference(sheet), "")
        if sheet.get("state") in ("hidden", "veryHidden"):
            shown.append(f"[The hidden sheet {title} is left out.]")
            continue
        lines = list(_comments(package, name))
        for drawing in _parts_of(package, name, r"/drawings/drawing\d*\.xml$"):
            lines += filter(None, _part(package, drawing))
        shown += [f"# ── Beside the cells of {title} ──", *lines] if lines else []
    return "".join(f"{line}\n" for line in shown)


def _comments(package: ZipFile, part: str) -> Iterator[str]:
    """Yield the comments on a sheet or a slide. Excel repeats a thread as a plain comment, for its older versions."""
    for name in _parts_of(package, part, r"(?i)/(modern)?comment[^/]*\.xml$"):
        for comment in fromstring(package.read(name)).iter():
            if _tag(comment) in ("comment", "cm"):
                text = " ".join(f"{comment.findtext('{*}text', '')}{_words(comment)}".split())
                yield f"[Comment on {cell}: {text}]" if (cell := comment.get("ref")) else f"[Comment: {text}]"


def _parts_of(package: ZipFile, part: str, pattern: str) -> list[str]:
    targets = dict.fromkeys(_relations(package, part).values())
    return [target for target in targets if re.search(pattern, target) and target in package.namelist()]


def _part(package: ZipFile, name: str, lists: Lists | None = None) -> Iterator[str]:
    """Yield the lines of one part, with the addresses of its links, and then those of its charts and diagrams."""
    tree, related = fromstring(package.read(name)), _relations(package, name)
    for link in tree.findall(".//{*}hyperlink"):
        # Each address is shown once, or many links to a long one would fill the memory.
        if (target := related.pop(_reference(link), None)) and _words(link) != target:
            SubElement(link, "t").text = f" ({target})"
    for copy in tree.findall(".//{*}Fallback"):  # What stands before it, again.
        copy.clear()
    for paragraph in tree.findall(".//{*}p"):
        if lists and paragraph.find("{*}pPr/{*}rPr/{*}del") is None and (label := lists.label(paragraph)):
            paragraph.insert(0, number := Element("t"))
            number.text = label
    for box in tree.findall(".//{*}txBody"):
        number_paragraphs(box)
    yield from _blocks(tree)
    for target in _parts_of(package, name, r"/(charts/chart|diagrams/data)\d*\.xml$"):
        drawing = fromstring(package.read(target))
        yield from filter(None, _blocks(drawing))
        yield from map(_series, drawing.iterfind(".//{*}ser"))


def _series(series: Element) -> str:
    def points(*holders: str) -> dict[str | None, str | None]:
        found = (point for holder in holders for point in series.findall(f"{{*}}{holder}//{{*}}pt")[::-1])
        return {point.get("idx"): point.findtext("{*}v") for point in found}  # Of levels of labels, the innermost.

    labels, values = points("cat", "xVal"), reversed(points("val", "yVal").items())
    pairs = "; ".join(f"{labels.get(index, index)} = {value}" for index, value in values)
    return f"Chart series {series.findtext('{*}tx//{*}v', 'without a name')}: {pairs}"


def _reference(element: Element) -> str:
    return next((value for key, value in element.items() if key.endswith("}id")), "")


def _relations(package: ZipFile, part: str) -> dict[str, str]:
    """Give what a part refers to: the names of other parts, and URLs."""
    folder, name = posixpath.split(part)
    if (listed := f"{folder}/_rels/{name}.rels") not in package.namelist():
        return {}
    targets = {each.attrib["Id"]: each.attrib["Target"] for each in fromstring(package.read(listed))}
    return {
        id: target if ":" in target else posixpath.normpath(posixpath.join(folder, target)).lstrip("/")
        for id, target in targets.items()
    }


def _blocks(element: Element) -> Iterator[str]:
    """Yield a line for each paragraph and each row of a table. Word and PowerPoint name them alike."""
    for child in element:
        match _tag(child):
            case "p":
                yield _words(child).rstrip("\n")
            case "tr":
                yield "| " + " | ".join(_cells(child)) + " |"
            case "Fallback":  # What stands before it, again.
                pass
            case _:
                yield from _blocks(child)


def _cells(row: Element) -> Iterator[str]:
    for child in row:
        if _tag(child) != "tc":
            yield from _cells(child)
            continue
        yield " ".join(" ".join(_blocks(child)).split()).replace("|", "\\|")
        for span in child.iterfind("{*}tcPr/{*}gridSpan"):
            yield from [""] * (min(int(next(iter(span.attrib.values()))), 64) - 1)


def _words(element: Element) -> str:
    match tag := _tag(element):
        case "t":
            return element.text or ""
        case "pPr" | "Fallback" | "moveFrom":
            return ""
        case "r" if (style := element.find("{*}rPr")) is not None and (mark := _mark_of(style)):
            text = "".join(map(_words, element))
            return f"{mark}{text}{mark}" if text.strip() else text
    return _MARKS.get(tag) or "".join(map(_words, element)) + ("\n" if tag == "p" else "")


def _mark_of(style: Element) -> str:
    """Give the mark of struck or raised text, which would otherwise read as part of its neighbour."""
    has = style.attrib | {_tag(each): next(iter(each.attrib.values()), "1") for each in style}
    if {has.get("strike"), has.get("dstrike")} - {None, "0", "false", "off", "noStrike"}:
        return "~~"
    return "^" if has.get("vertAlign") == "superscript" or has.get("baseline", "0")[:1] not in "-0" else ""


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]
