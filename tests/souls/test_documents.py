"""Documents as text, and images as a model gets them."""

import base64
import io
import json
from zipfile import ZipFile

import pypdf
import pytest
from PIL import Image

from souls import images
from souls.cell_formats import cell_formats, shown_number
from souls.hermes import documents
from souls.hermes.documents import extract
from tests.support.documents import RELATED, docx, image, package, paragraph, pdf, relations, xlsx
from zoolib.errors import ZooError


def locked(password):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf("Locked")))
    writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(data := io.BytesIO())
    return data.getvalue()


def test_a_pdf_is_read_by_page_whatever_its_name():
    pages = "# ── Page 1 ──\nOne\n\n# ── Page 2 ──\n(no text; perhaps a scan)\n\n"
    assert extract(pdf("One", ""), "download") == pages
    assert "Locked" in extract(locked(""), "a.PDF")


def test_a_word_table_keeps_its_columns():
    cells = f"<tc>{paragraph('a|b')}{paragraph('c')}</tc><tc><p/></tc><tc>{paragraph('d')}</tc>"
    tabbed = "<p><pPr><tabs><tab/></tabs></pPr><r><t>x</t><tab/><t>y</t></r><del><r><delText>z</delText></r></del></p>"
    assert extract(docx(f"{tabbed}<tbl><tr>{cells}</tr></tbl>"), "a.docx") == "x\ty\n| a\\|b c |  | d |\n"


def test_a_workbook_keeps_its_dates_and_all_its_rows():
    row = '<row><c r="A1" s="1"><v>45658</v></c><c r="C1"><v>45658</v></c></row>'
    assert extract(xlsx(row * 5001), "a.xlsx").split("\n")[1:-1] == ["2025-01-01\t\t45658"] * 5001


def test_a_pdf_gives_its_filled_fields_and_its_comments():
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf("Name:")))
    for note in ({"/Subtype": "/Widget", "/T": "name", "/V": "Ada"}, {"/Subtype": "/Text", "/Contents": "Sign it"}, {}):
        writer.add_annotation(0, note)
    writer.write(data := io.BytesIO())
    assert extract(data.getvalue(), "a.pdf") == "# ── Page 1 ──\nName:\n[Form field name: Ada]\n[Comment: Sign it]\n\n"


def test_a_page_of_figures_keeps_its_columns():
    cells = [
        (0, 90, "Day"),
        (70, 90, "Out"),
        (140, 90, "In"),
        (0, 70, "Mon"),
        (140, 70, "50"),
        (0, 50, "Tue"),
        (70, 50, "20"),
    ]
    drawn = "".join(f") Tj ET BT /F 12 Tf {9 + x} {y} Td ({text}" for x, y, text in cells)
    head, paid_in, paid_out = extract(pdf(drawn), "a.pdf").strip().split("\n")[-3:]
    assert abs(paid_in.index("50") - head.index("In")) < 4 and abs(paid_out.index("20") - head.index("Out")) < 4


def test_a_word_file_keeps_what_stands_beside_its_words():
    runs = "<r><rPr><strike/></rPr><t>9</t></r><r><rPr><strike val='0'/></rPr><t>10</t></r>"
    runs += (
        "<r><rPr><vertAlign val='superscript'/></rPr><t>3</t></r><hyperlink r:id='a'><r><t> terms</t></r></hyperlink>"
    )
    parts = {f"word/{name}.xml": f"<a>{paragraph(name[:4])}</a>" for name in ("header1", "header2", "comments")}
    parts["word/document.xml"] = f"<a {RELATED}><p>{runs}</p></a>"
    parts["word/_rels/document.xml.rels"] = relations(a="https://example.org/t", b="charts/chart1.xml")
    series = "<tx><v>EU</v></tx><cat><pt idx='0'><v>Q1</v></pt><pt idx='1'><v>Q2</v></pt></cat>"
    parts["word/charts/chart1.xml"] = f"<a><ser>{series}<val><pt idx='1'><v>22</v></pt></val></ser></a>"
    assert extract(package(parts | {"[Content_Types].xml": ""}), "download").split("\n\n") == [
        "~~9~~10^3^ terms (https://example.org/t)\nChart series EU: Q2 = 22",
        *("# ── Header ──\nhead", "# ── Comments ──\ncomm\n"),
    ]


def test_a_word_list_keeps_its_numbers():
    def item(id, depth=0):
        return f"<p><pPr><numPr><ilvl val='{depth}'/><numId val='{id}'/></numPr></pPr><r><t>x</t></r></p>"

    levels = "".join(
        f"<lvl ilvl='{depth}'><start val='{start}'/><numFmt val='{form}'/><lvlText val='{text}'/></lvl>"
        for depth, (start, form, text) in enumerate(
            [(3, "upperRoman", "%1."), (1, "lowerLetter", "%1.%2)"), (1, "bullet", "o")]
        )
    )
    again = "<lvlOverride ilvl='0'><startOverride val='1'/></lvlOverride>"
    lists = f"<num numId='1'><abstractNumId val='7'/></num><num numId='2'><abstractNumId val='7'/>{again}</num>"
    styled = "<p><pPr><pStyle val='Clause'/></pPr><r><t>x</t></r></p>"
    body = [item(1), item(1, 1), item(1, 2), item(1, 1), styled, item(1, 1), item(0), item(2), item(2)]
    parts = {
        "word/document.xml": f"<a>{''.join(body)}</a>",
        "word/numbering.xml": f"<a><abstractNum abstractNumId='7'>{levels}</abstractNum>{lists}</a>",
        "word/styles.xml": "<a><style styleId='Clause'><pPr><numPr><numId val='1'/></numPr></pPr></style></a>",
    }
    shown = "III. x|  III.a) x|    - x|  III.b) x|IV. x|  IV.a) x|x|I. x|II. x|"
    assert extract(package(parts), "a.docx") == shown.replace("|", "\n")


def test_a_workbook_gives_its_comments_and_says_what_is_left_out():
    plain = ZipFile(io.BytesIO(xlsx("<row><c><v>1</v></c></row>")))
    parts = {name: plain.read(name).decode() for name in plain.namelist()} | {"xl/media/image1.png": ""}
    parts["xl/workbook.xml"] = parts["xl/workbook.xml"].replace(
        "</sheets", '<sheet name="Old" state="hidden"/></sheets'
    )
    parts["xl/worksheets/_rels/sheet1.xml.rels"] = relations(a="../comments1.xml", b="../drawings/drawing1.xml")
    parts["xl/comments1.xml"] = "<a><comment ref='A1'><text><r><t>Unpaid</t></r></text></comment></a>"
    parts["xl/drawings/drawing1.xml"] = f"<a>{paragraph('In euros')}</a>"
    assert extract(package(parts), "a.xlsx").split("\n")[2:-1] == [
        *("# ── Beside the cells of Bills ──", "[Comment on A1: Unpaid]", "In euros"),
        *("[The hidden sheet Old is left out.]", "[Left out: 1 picture or other embedded content.]"),
    ]


def test_a_notebook_says_that_its_outputs_are_left_out():
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": "x", "outputs": [{"text": "1"}]}]})
    assert extract(notebook.encode(), "a.ipynb").endswith("are left out.]\n")


@pytest.mark.parametrize("kind", ["TIFF", "GIF"])
def test_an_image_says_that_its_later_pages_are_left_out(kind):
    several = image(kind=kind, save_all=True, append_images=[Image.new("RGB", (8, 4))])
    assert "left out" in images.note_on_frames(several) and not images.note_on_frames(image(kind=kind))


def test_an_address_that_many_links_share_is_shown_once():
    links = "<hyperlink r:id='a'><r><t>here</t></r></hyperlink>" * 3
    parts = {"word/document.xml": f"<a {RELATED}><p>{links}</p></a>", "[Content_Types].xml": ""}
    parts["word/_rels/document.xml.rels"] = relations(a="https://example.org/t")
    assert extract(package(parts), "a.docx").count("example.org") == 1


@pytest.mark.parametrize(
    ("code", "stored", "shown"),
    [
        ("hh:mm", "6.25E-2", "01:30:00"),
        ("h:mm", "1.5", "36:00:00"),
        ("mm:ss.000", "9.65925925925926E-4", "00:01:23.456"),
        ("[h]:mm", "1.5625", "37:30:00"),
        ("0.0%", "0.155", "15.5%"),
        ("00000", "1234", "01234"),
        ("General", "1.1000000000000001", "1.1"),
        ("[Red]0 &quot;days&quot;", "3", "3"),
        ("yyyy", "1e99", "1e99"),
    ],
)
def test_a_number_means_what_its_cell_shows(code, stored, shown):
    styles = (
        f'<a><numFmts><numFmt numFmtId="164" formatCode="{code}"/></numFmts><cellXfs><xf numFmtId="164"/></cellXfs></a>'
    )
    assert (
        shown_number(stored, cell_formats(ZipFile(io.BytesIO(package({"xl/styles.xml": styles}))))["0"], False) == shown
    )


def test_a_formula_with_no_result_is_no_empty_cell():
    row = '<row><c><f>SUM(B2:B4)</f><v/></c><c t="str"><f>""</f><v/></c><c><f>1+2</f><v>3</v></c></row>'
    assert extract(xlsx(row), "a.xlsx").split("\n")[1] == "=SUM(B2:B4) (not calculated)\t\t3"


def test_slides_come_in_the_order_of_the_show_with_their_notes():
    parts = {
        "ppt/presentation.xml": f'<a {RELATED}><sldIdLst><sldId id="9" r:id="b"/><sldId r:id="a"/></sldIdLst></a>',
        "ppt/_rels/presentation.xml.rels": relations(a="slides/1.xml", b="/ppt/slides/2.xml"),
        "ppt/slides/_rels/1.xml.rels": relations(n="../notesSlides/1.xml", c="../comments/comment1.xml"),
    }
    texts = {"slides/1": "Last", "slides/2": "First", "notesSlides/1": "Bow"}
    parts |= {f"ppt/{name}.xml": f"<sld>{paragraph(text)}</sld>" for name, text in texts.items()}
    parts["ppt/comments/comment1.xml"] = "<a><cm><text>Cut it</text></cm></a>"
    shown = "# ── Slide 1 ──\nFirst\n# ── Slide 2 ──\nLast\nNotes:\nBow\n[Comment: Cut it]\n"
    assert extract(package(parts), "a.pptx") == shown


def test_a_slides_list_keeps_its_numbers():
    def item(text, kind="", level=0, start=1):
        number = f'<buAutoNum type="{kind}" startAt="{start}"/>' if kind else ""
        return f'<p><pPr lvl="{level}">{number}</pPr><r><t>{text}</t></r></p>'

    top, inner = "arabicPeriod", "alphaLcParenR"
    first = [item("A", top), item("B", inner, 1), item("C", inner, 1), item("", top), item("D", top)]
    first += [item("E", inner, 1), item("F"), item("G", top)]
    boxes = "".join(f"<txBody>{box}</txBody>" for box in ("".join(first), item("H", "romanUcParenBoth", start=4)))
    parts = {
        "ppt/presentation.xml": f'<a {RELATED}><sldIdLst><sldId r:id="a"/></sldIdLst></a>',
        "ppt/_rels/presentation.xml.rels": relations(a="slides/1.xml"),
        "ppt/slides/1.xml": f"<sld>{boxes}</sld>",
    }
    shown = extract(package(parts), "a.pptx").splitlines()[1:]
    assert shown == ["1. A", "  a) B", "  b) C", "", "2. D", "  a) E", "F", "1. G", "(IV) H"]


def test_a_part_that_many_slides_name_cannot_fill_the_memory(monkeypatch):
    monkeypatch.setattr(documents, "MAX_XML_BYTES", 50_000)
    slides = '<sldId r:id="a"/>' * 100
    parts = {
        "ppt/presentation.xml": f"<a {RELATED}><sldIdLst>{slides}</sldIdLst></a>",
        "ppt/_rels/presentation.xml.rels": relations(a="slides/1.xml"),
        "ppt/slides/1.xml": f"<sld>{paragraph('x' * 1000)}</sld>",
    }
    with pytest.raises(ZooError, match="its parts repeat"):
        extract(package(parts), "a.pptx")


def test_a_notebook_is_read_by_cell():
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": ["x = 1\n", "x"]}]})
    assert extract(notebook.encode("utf-8-sig"), "a.ipynb") == "# ── Code cell 1 ──\nx = 1\nx\n"


@pytest.mark.parametrize(
    ("data", "name", "why"),
    [
        (pdf(""), "a.pdf", "may be a scan"),
        (pdf("One")[:99], "a.pdf", "is damaged"),
        (locked("word"), "a.pdf", "a.pdf: it is locked"),
        (b"text", "a.docx", "is damaged"),
        (docx("<p/>"), "a.docx", "holds no text"),
        (xlsx("<row>"), "a.xlsx", "sheets is damaged"),
        (b"[]", "a.ipynb", "is damaged"),
        (b"", "a.doc", "save it as .docx"),
        (docx("<p/>" * 999), "a.docx", "unpacked it has more"),
    ],
    ids=range(9),
)
def test_a_document_that_cannot_be_read_says_why(data, name, why, monkeypatch):
    monkeypatch.setattr(documents, "MAX_XML_BYTES", 2000)
    with pytest.raises(ZooError, match=why):
        extract(data, name)


def shown(data):
    return Image.open(io.BytesIO(base64.b64decode(images.as_data_url(data, "a").partition(",")[2])))


def test_an_image_is_upright_small_and_on_white():
    (exif := Image.Exif())[0x0112] = 6
    photo = shown(image((4000, 2000), "JPEG", exif=exif))
    assert photo.size == (784, 1568) and not photo.getexif()
    assert shown(image(mode="RGBA", colour=(0, 0, 0, 0))).getpixel((0, 0)) == (255, 255, 255)
    assert shown(image(mode="I;16", colour=0x8000)).getpixel((0, 0)) == (128, 128, 128)
    assert shown(image(kind="BMP")).format == "PNG"


def test_an_image_is_known_by_its_name_or_its_start():
    assert images.is_image("IMG_1.HEIC") and images.is_image("63", image()) and not images.is_image("63", b"Words")


def test_an_image_that_cannot_be_shown_says_why(monkeypatch):
    for data in (b"<svg/>", image()[:45], image(kind="PPM")):
        with pytest.raises(ZooError, match="is damaged, or no image"):
            shown(data)
    monkeypatch.setattr(images, "MAX_PIXELS", 31)
    with pytest.raises(ZooError, match="more than 31 pixels"):
        shown(image())
