"""Works out the numbers of a Word file's lists and headings, which the file does not store."""

import re
from collections import defaultdict
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

_LEVELS = 9
_MOST_SPELLED = 4000  # A larger number is shown in digits, or it could fill the memory.
_MAX_LABEL_CHARS = 100
_NUMERALS = "m cm d cd c xc l xl x ix v iv i".split()
_WORTHS = 1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1


class Lists:
    """Counts the paragraphs that it is given, so give them in their order."""

    def __init__(self, package: ZipFile) -> None:
        numbering, styles = (_loaded(package, f"word/{name}.xml") for name in ("numbering", "styles"))
        self._kinds = _by(numbering, "abstractNum", "abstractNumId")
        self._lists, self._styles = _by(numbering, "num", "numId"), _by(styles, "style", "styleId")
        self._counts = defaultdict[str, dict[int, int]](dict)  # By level. The lists of one kind count on together.
        self._begun: set[tuple[str, int]] = set()

    def anew(self) -> "Lists":
        """Count from the start, for another part of the file."""
        self._counts.clear()
        self._begun.clear()
        return self

    def label(self, paragraph: Element) -> str:
        """Give what Word shows before a paragraph, such as "2.b) ", or "" if it is in no list."""
        id, depth = self._place_of(paragraph)
        if (listed := self._lists.get(id)) is None:
            return ""
        kind, changes = self._kind_of(listed), _by(listed, "lvlOverride", "ilvl")
        levels = _by(self._kinds.get(kind, Element("")), "lvl", "ilvl")
        levels |= {key: level for key, change in changes.items() if (level := change.find("{*}lvl")) is not None}
        counts, level = self._counts[kind], levels.get(str(depth))
        restart = "" if (id, depth) in self._begun else _value(changes.get(str(depth)), "startOverride")
        self._begun.add((id, depth))

        def start(of: int) -> int:
            return whole(_value(levels.get(str(of)), "start"))

        def number(mark: re.Match[str]) -> str:
            of, is_legal = int(mark[1]) - 1, level is not None and level.find("{*}isLgl") is not None
            form = "decimal" if is_legal else _value(levels.get(str(of)), "numFmt")
            return spelled(counts.setdefault(of, start(of)), form)

        counts[depth] = whole(restart) if restart else counts[depth] + 1 if depth in counts else start(depth)
        for deeper in range(depth + 1, _LEVELS):
            if _value(levels.get(str(deeper)), "lvlRestart") != "0":
                counts.pop(deeper, None)
        pattern = "-" if _value(level, "numFmt") == "bullet" else _value(level, "lvlText")[:_MAX_LABEL_CHARS]
        text = re.sub("%([1-9])", number, pattern)[:_MAX_LABEL_CHARS]
        return text and f"{'  ' * depth}{text} "

    def _place_of(self, paragraph: Element) -> tuple[str, int]:
        """Give a paragraph's list and level, which it may have from its style."""
        holders, style = [paragraph], _value(paragraph, "pPr", "pStyle")
        while style in self._styles and len(holders) < 20:
            holders.append(self._styles[style])
            style = _value(holders[-1], "basedOn")
        id, depth = (
            next(filter(None, (_value(holder, "pPr", "numPr", name) for holder in holders)), "")
            for name in ("numId", "ilvl")
        )
        return id, min(whole(depth), _LEVELS - 1)

    def _kind_of(self, listed: Element) -> str:
        """Give the definition of a list's levels. One may only point to a style, whose list has them."""
        kind = _value(listed, "abstractNumId")
        style = self._styles.get(_value(self._kinds.get(kind), "numStyleLink"))
        return _value(self._lists.get(_value(style, "pPr", "numPr", "numId")), "abstractNumId") or kind


def spelled(number: int, form: str) -> str:
    if form == "none":
        return ""
    if not (0 < number < _MOST_SPELLED and form.endswith(("Letter", "Roman"))):
        return f"{number:02}" if form == "decimalZero" else str(number)
    text = ""
    if form.endswith("Letter"):  # After z comes aa, and then bb.
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    else:
        for numeral, worth in zip(_NUMERALS, _WORTHS, strict=True):
            times, number = divmod(number, worth)
            text += numeral * times
    return text.upper() if form.startswith("upper") else text


def _loaded(package: ZipFile, name: str) -> Element:
    return fromstring(package.read(name)) if name in package.namelist() else Element("")


def _by(parent: Element, tag: str, key: str) -> dict[str, Element]:
    return {_attribute(child, key): child for child in parent.iterfind(f"{{*}}{tag}")}


def _value(element: Element | None, *path: str) -> str:
    found = None if element is None else element.find("/".join(f"{{*}}{tag}" for tag in path))
    return "" if found is None else _attribute(found, "val")


def _attribute(element: Element, name: str) -> str:
    return next((value for key, value in element.items() if key.rpartition("}")[2] == name), "")


def whole(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 10 else 0
