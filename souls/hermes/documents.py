"""Turns a PDF, an Office file or a notebook into text. It runs in a soul, since a stranger may have made the file."""

import io
import logging
import posixpath
import re
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import PurePosixPath
from unittest.mock import patch
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

from tools import read_extract

from souls.time_limit import time_limit
from zoolib.errors import ZooError
from zoolib.text import cut, one_line, plain_lines, to_text

MAX_SECONDS = 60
MAX_XML_BYTES = 48 << 20  # Of an Office file, unpacked.
MAX_TEXT_CHARS = 8 << 20
MAX_WORKBOOK_CHARS = 24 << 20  # A small file can swell, by cells far to the right or by one text in many cells.
_OLD_FORMATS = {".doc": ".docx", ".xls": ".xlsx", ".ppt": ".pptx", ".odt": ".docx", ".ods": ".xlsx", ".odp": ".pptx"}
_ROWS, _COLUMNS = 1 << 20, 1 << 14  # All that a sheet can have.
_DATE_FORMATS = {*range(14, 23), 45, 47}  # Of those that Excel has built in.
_MARKS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


def is_document(name: str) -> bool:
    return _suffix(name) in _READERS or _suffix(name) in _OLD_FORMATS


def extract(untrusted: bytes, name: str) -> str:
    """Give a document's text, or raise `ZooError`. Its kind is that of its name, unless it starts like a PDF."""
    suffix = ".pdf" if untrusted.startswith(b"%PDF-") else _suffix(name)
    if suffix not in _READERS:
        raise ZooError(f"{name} is of a kind that cannot be read; save it as {_OLD_FORMATS.get(suffix, 'text')} or PDF")
    try:
        with time_limit(MAX_SECONDS, f"reading it took more than {MAX_SECONDS} s; split it"):
            text = _READERS[suffix](untrusted)
    except ZooError as error:
        raise ZooError(f"{name}: {error}") from None
    except Exception as error:  # noqa: BLE001 - A damaged file can make a parser raise anything.
        why = one_line(str(error) or type(error).__name__)
        raise ZooError(f"{name} is damaged, locked by a password, or no {suffix} file ({why})") from None
    return cut(plain_lines(text), MAX_TEXT_CHARS).replace("\0", "").encode(errors="replace").decode()


def _pdf(data: bytes) -> str:
    import pypdf  # Here, since few runs need it.

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    reader = pypdf.PdfReader(io.BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise ZooError("it is locked by a password; save a copy with none")
    pages = [page.extract_text().strip() for page in reader.pages]
    if not any(pages):
        raise ZooError("it holds no text, so it may be a scan; save its pages as images, or run it through OCR")
    return "".join(f"# ── Page {n} ──\n{text or '(no text; perhaps a scan)'}\n\n" for n, text in enumerate(pages, 1))


def _notebook(data: bytes) -> str:
    file = io.StringIO(to_text(data, "replace"))
    with patch.object(read_extract, "open", lambda *_, **__: file, create=True):  # Hermes takes only a path.
        return str(read_extract.extract_document_text("a.ipynb"))


def _workbook(data: bytes) -> str:
    """Read a workbook by Hermes, which alone would drop all rows after 5,000, and show a date as a number."""
    package, stock, stock_rows = _package(data), read_extract._cell_value, read_extract._sheet_rows
    dates, room = _date_styles(package), MAX_WORKBOOK_CHARS
    is_1904 = re.search(rb'date1904="(1|true)"', package.read("xl/workbook.xml"))
    epoch = datetime.fromisoformat("1904-01-01" if is_1904 else "1899-12-30")

    def spend(chars: int) -> None:
        nonlocal room
        if (room := room - chars) < 0:
            raise ZooError(f"with its empty cells it has more than {MAX_WORKBOOK_CHARS:,} characters; split it")

    def rows(sheet: bytes, *more: object) -> object:
        for row in fromstring(sheet).iterfind(".//{*}row"):
            spend(min(_COLUMNS, max(read_extract._col_index(each.get("r", "")) for each in row.iter())))
        return stock_rows(sheet, *more)

    def value(cell: Element, *more: object) -> str:
        spend(len(text := re.sub(r"[\t\r\n]+", " ", stock(cell, *more))))
        if cell.get("s") not in dates or cell.get("t", "n") != "n" or not re.fullmatch(r"\d{1,6}(\.\d+)?", text):
            return text
        when = str(epoch + timedelta(seconds=round(float(text) * 86400)))
        return when[11:] if float(text) < 1 else when.removesuffix(" 00:00:00")

    with patch.multiple(
        read_extract, _sheet_rows=rows, _cell_value=value, _MAX_XLSX_ROWS_PER_SHEET=_ROWS, _MAX_XLSX_COLS=_COLUMNS
    ):
        return str(read_extract._extract_xlsx(io.BytesIO(data)))


def _date_styles(package: ZipFile) -> set[str]:
    if "xl/styles.xml" not in package.namelist():
        return set()
    styles, formats = fromstring(package.read("xl/styles.xml")), set(map(str, _DATE_FORMATS))
    for own in styles.iterfind("{*}numFmts/{*}numFmt"):
        if re.search("[dy]", re.sub(r'"[^"]*"|\[[^\[\]]*\]|\\.', "", own.get("formatCode", "")[:300]), re.IGNORECASE):
            formats.add(own.get("numFmtId", ""))
    return {str(n) for n, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")) if style.get("numFmtId") in formats}


def _word(data: bytes) -> str:
    """Read a Word file. Hermes' reader would put each cell of a table on a line of its own."""
    package = _package(data)
    notes = [name for name in ("word/footnotes.xml", "word/endnotes.xml") if name in package.namelist()]
    parts = (_blocks(fromstring(package.read(name))) for name in ("word/document.xml", *notes))
    return "\n\n".join("\n".join(lines).strip() for lines in parts).strip() + "\n"


def _slides(data: bytes) -> str:
    package, shown = _package(data), []
    related = _relations(package, "ppt/presentation.xml")
    for number, slide in enumerate(fromstring(package.read("ppt/presentation.xml")).iterfind("*/{*}sldId"), 1):
        name = related[next(value for key, value in slide.items() if key.endswith("}id"))]
        shown += [f"# ── Slide {number} ──", *_blocks(fromstring(package.read(name)))]
        for notes in (part for part in _relations(package, name).values() if "notesSlides/" in part):
            shown += ["Notes:", *_blocks(fromstring(package.read(notes)))]
    return "\n".join(shown) + "\n"


def _relations(package: ZipFile, part: str) -> dict[str, str]:
    folder, name = posixpath.split(part)
    if (listed := f"{folder}/_rels/{name}.rels") not in package.namelist():
        return {}
    targets = {each.attrib["Id"]: each.attrib["Target"] for each in fromstring(package.read(listed))}
    return {id: posixpath.normpath(posixpath.join(folder, target)).lstrip("/") for id, target in targets.items()}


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
    return _MARKS.get(tag) or "".join(map(_words, element)) + ("\n" if tag == "p" else "")


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _package(data: bytes) -> ZipFile:
    package = ZipFile(io.BytesIO(data))
    packed = (each for each in package.infolist() if each.file_size > 2 * each.compress_size)  # Pictures hardly pack.
    if sum(each.file_size for each in packed) > MAX_XML_BYTES:
        raise ZooError(f"unpacked it has more than {MAX_XML_BYTES >> 20} MiB of text; split it")
    return package


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


_READERS: dict[str, Callable[[bytes], str]] = {
    ".pdf": _pdf,
    ".ipynb": _notebook,
    ".docx": _word,
    ".xlsx": _workbook,
    ".xlsm": _workbook,
    ".pptx": _slides,
}
