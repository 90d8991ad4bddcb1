"""Shapes Playwright's tree of a page for a model. No I/O."""

import re
from collections.abc import Iterator

SNAPSHOT_CHARS = 15_000
_ROLES = "button checkbox combobox link menuitem option radio searchbox slider spinbutton switch tab textbox".split()
_CONTROL = re.compile(rf"\s*- '?(?:{'|'.join(_ROLES)})\b|.*\[cursor=pointer\]")
_HEADING = re.compile(r"\s*- '?heading\b")
_REF, _BOX = re.compile(r" \[ref=(\w+)\]"), re.compile(r"\[box=(-?\d{1,9}),(-?\d{1,9}),")
_TEXT_ONLY = re.compile(r"\s*- '?(?:paragraph|list|listitem|table|rowgroup|row|columnheader|rowheader|heading)\b")


def shaped(tree: str, full: bool, offset: int) -> str:
    """Give a part of the tree. One that is too long is cut down to its headings and controls, unless `full`."""
    lines = [
        _REF.sub("", line) if _TEXT_ONLY.match(line) and not _CONTROL.match(line) else line for line in tree.split("\n")
    ]
    text, note = "\n".join(lines), ""
    if len(text) > SNAPSHOT_CHARS and not full:
        text = "\n".join(line.strip() for line in lines if _CONTROL.match(line) or _HEADING.match(line))
        note = "[the page is long, so these are its headings and controls; browser_snapshot with full=true has all]\n"
    end = offset + SNAPSHOT_CHARS
    how = f"browser_snapshot with {'full=true and ' if full else ''}offset={end}"
    more = f"\n[{len(text) - end} more characters; read on by {how}]" if len(text) > end else ""
    return f"{note}{text[offset:end]}{more}" or "[nothing]"


def labels(tree_with_boxes: str) -> Iterator[tuple[str, int, int]]:
    """Yield the ref and the upper left corner of each control of the page itself."""
    for line in filter(_CONTROL.match, tree_with_boxes.split("\n")):
        if (ref := _REF.search(line)) and (box := _BOX.search(line)):
            yield ref[1], int(box[1]), int(box[2])
