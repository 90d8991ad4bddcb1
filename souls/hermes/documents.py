"""Turns a PDF, an Office file or a notebook into text. It runs in a soul, since a stranger may have made the file."""

import io
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from unittest.mock import patch
from xml.etree.ElementTree import Element, ParseError, fromstring
from zipfile import ZipFile, ZipInfo

from tools import read_extract

from souls.cell_formats import cell_formats, shown_number
from souls.office_text import beside_the_cells, read_slides, read_word
from souls.pdf_text import read_pdf
from souls.time_limit import time_limit
from zoolib.document_kinds import sniffed_suffix
from zoolib.errors import ZooError
from zoolib.text import counted, cut, one_line, plain_lines, to_text

MAX_SECONDS = 60
MAX_XML_BYTES = 48 << 20  # Of an Office file, unpacked.
MAX_TEXT_CHARS = 8 << 20
MAX_WORKBOOK_CHARS = 24 << 20  # A small file can swell, by cells far to the right or by one text in many cells.
_OLD_FORMATS = {".doc": ".docx", ".xls": ".xlsx", ".ppt": ".pptx", ".odt": ".docx", ".ods": ".xlsx", ".odp": ".pptx"}
_ROWS, _COLUMNS = 1 << 20, 1 << 14  # All that a sheet can have.


def is_document(name: str) -> bool:
    return _suffix(name) in _READERS or _suffix(name) in _OLD_FORMATS


def extract(untrusted: bytes, name: str) -> str:
    """Give a document's text, or raise `ZooError`. Its content tells its kind, or else its name."""
    suffix = sniffed_suffix(untrusted) or _suffix(name)
    suffix = _suffix(name) if _READERS.get(_suffix(name)) is _READERS.get(suffix) else suffix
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


def _notebook(data: bytes) -> str:
    file = io.StringIO(text := to_text(data, "replace"))
    note = "[The outputs of its cells are left out.]\n" if re.search(r'"outputs"\s*:\s*\[\s*\{', text) else ""
    with patch.object(read_extract, "open", lambda *_, **__: file, create=True):  # Hermes takes only a path.
        return str(read_extract.extract_document_text("a.ipynb")) + note


def _office(data: bytes) -> str:
    """Read an Office file by what it holds, since a download may have no name."""
    package = _package(data)
    if "xl/workbook.xml" in package.namelist():
        return _workbook(data, package) + beside_the_cells(package) + _pictures_in(package)
    text = read_slides(package) if "ppt/presentation.xml" in package.namelist() else read_word(package)
    if not text.strip():
        raise ZooError("it holds no text; if it shows pictures, save them as images")
    return text + _pictures_in(package)


def _pictures_in(package: ZipFile) -> str:
    count = sum(bool(re.fullmatch(r"\w+/(media|embeddings)/[^/]+", name)) for name in package.namelist())
    return f"[Left out: {counted(count, 'picture')} or other embedded content.]\n" if count else ""


def _workbook(data: bytes, package: ZipFile) -> str:
    """Read a workbook by Hermes, which alone would drop rows after 5,000 and damaged sheets, and know no formats."""
    stock, stock_rows = read_extract._cell_value, read_extract._sheet_rows
    formats, room = cell_formats(package), MAX_WORKBOOK_CHARS
    is_1904 = bool(re.search(rb'date1904="(1|true)"', package.read("xl/workbook.xml")))

    def spend(chars: int) -> None:
        nonlocal room
        if (room := room - chars) < 0:
            raise ZooError(f"with its empty cells it has more than {MAX_WORKBOOK_CHARS:,} characters; split it")

    def rows(sheet: bytes, *more: object) -> object:
        try:
            for row in fromstring(sheet).iterfind(".//{*}row"):
                spend(min(_COLUMNS, max(read_extract._col_index(each.get("r", "")) for each in row.iter())))
        except ParseError:
            raise ZooError("one of its sheets is damaged; save it again") from None
        return stock_rows(sheet, *more)

    def value(cell: Element, *more: object) -> str:
        text, kind = stock(cell, *more), cell.get("t", "n")
        if not text and kind == "n" and (formula := cell.find("{*}f")) is not None:  # As a script saves it.
            text = f"={formula.text or ''} (not calculated)"
        elif text and kind == "n":
            text = shown_number(text, formats.get(cell.get("s", "0"), ""), is_1904)
        spend(len(text := re.sub(r"(?:[\t\r\n]|_x000D_)+", " ", text)))
        return text

    with patch.multiple(
        read_extract, _sheet_rows=rows, _cell_value=value, _MAX_XLSX_ROWS_PER_SHEET=_ROWS, _MAX_XLSX_COLS=_COLUMNS
    ):
        return str(read_extract._extract_xlsx(io.BytesIO(data)))


class _Package(ZipFile):
    """Bounds what is read again, since many slides or sheets can name one large part."""

    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data))
        self._seen, self._repeated = set[str | ZipInfo](), 0

    def read(self, name: str | ZipInfo, pwd: bytes | None = None) -> bytes:
        content = super().read(name, pwd)
        self._repeated += len(content) if name in self._seen else 0
        self._seen.add(name)
        if self._repeated > MAX_XML_BYTES:
            raise ZooError(f"its parts repeat more than {MAX_XML_BYTES >> 20} MiB of text; split it")
        return content


def _package(data: bytes) -> ZipFile:
    package = _Package(data)
    packed = (each for each in package.infolist() if each.file_size > 2 * each.compress_size)  # Pictures hardly pack.
    if sum(each.file_size for each in packed) > MAX_XML_BYTES:
        raise ZooError(f"unpacked it has more than {MAX_XML_BYTES >> 20} MiB of text; split it")
    return package


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


_READERS: dict[str, Callable[[bytes], str]] = {
    ".pdf": read_pdf,
    ".ipynb": _notebook,
    **dict.fromkeys((".docx", ".docm", ".dotx", ".xlsx", ".xlsm", ".xltx", ".pptx", ".pptm", ".ppsx"), _office),
}
