"""Gives the text of a PDF, with what was typed into its forms and noted on its pages."""

import io
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from zoolib.errors import ZooError

if TYPE_CHECKING:
    from pypdf import PageObject

MAX_LAID_OUT_CHARS = 20_000  # Of a page.
_ENDS_IN_FIGURE = re.compile(r"\d\W{0,3}$")


def read_pdf(data: bytes) -> str:
    import pypdf  # Here, since few runs need it.

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    reader = pypdf.PdfReader(io.BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise ZooError("it is locked by a password; save a copy with none")
    pages = [(_printed(page), dict.fromkeys(_annotations(page))) for page in reader.pages]
    if not any(text or notes for text, notes in pages):
        raise ZooError("it holds no text, so it may be a scan; save its pages as images, or run it through OCR")
    return "".join(
        "\n".join([f"# ── Page {number} ──", text or "(no text; perhaps a scan)", *notes, "\n"])
        for number, (text, notes) in enumerate(pages, 1)
    )


def _printed(page: "PageObject") -> str:
    """Give a page's text. A page of figures keeps its columns, since only they tell a debit from a credit."""
    text = page.extract_text().strip()
    lines = text.splitlines()
    if sum(bool(_ENDS_IN_FIGURE.search(line.rstrip())) for line in lines) < max(2, len(lines) / 4):
        return text
    with suppress(Exception):  # The text that is at hand will do.
        laid_out = page.extract_text(extraction_mode="layout", layout_mode_space_vertically=False)
        if len(laid_out) <= MAX_LAID_OUT_CHARS and _letters(laid_out) == _letters(text):  # It drops turned text.
            return laid_out.rstrip()
    return text


def _letters(text: str) -> list[str]:
    return sorted("".join(text.split()))


def _annotations(page: "PageObject") -> Iterator[str]:
    for reference in page.annotations if isinstance(page.annotations, list) else ():
        with suppress(Exception):  # One that is broken spoils no page.
            note = reference.get_object()
            if note["/Subtype"] == "/Widget" and (value := _of_field(note, "/V")):
                shown = value.removeprefix("/") if isinstance(value, str) else value
                yield f"[Form field {_of_field(note, '/TU') or _of_field(note, '/T')}: {shown}]"
            elif note["/Subtype"] not in ("/Widget", "/Link", "/Popup") and note["/Contents"]:
                yield f"[Comment: {note['/Contents']}]"


def _of_field(widget: Any, key: str) -> object:
    """Give an entry of a form's field, unless it is a signature's or a stream's record."""
    holder = widget["/Parent"] if key not in widget and "/Parent" in widget else widget
    return holder[key] if key in holder and not isinstance(holder[key], dict) else None
