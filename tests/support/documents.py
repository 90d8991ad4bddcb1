"""Builds small documents and images, after their formats' specifications."""

import io
import zipfile

from PIL import Image

OFFICE = "http://schemas.openxmlformats.org"
RELATED = f'xmlns:r="{OFFICE}/officeDocument/2006/relationships"'


def pdf(*pages):
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    objects.append("<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>")
    for n, text in enumerate(pages):
        fonts, stream = "/Resources<</Font<</F 3 0 R>>>>", f"BT /F 12 Tf 9 99 Td ({text}) Tj ET"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]{fonts}/Contents {5 + 2 * n} 0 R>>")
        objects.append(f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream")
    body, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, text in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{text}\nendobj\n"
    size = len(objects) + 1
    return (
        f"{body}xref\n0 {size}\n{table}trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n".encode()
    )


def package(parts):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return data.getvalue()


def relations(**targets):
    each = "".join(f'<Relationship Id="{id}" Target="{target}"/>' for id, target in targets.items())
    return f'<Relationships xmlns="{OFFICE}/package/2006/relationships">{each}</Relationships>'


def paragraph(text):
    return f"<p><r><t>{text}</t></r></p>"


def docx(body):
    text = f'<document xmlns="{OFFICE}/wordprocessingml/2006/main"><body>{body}</body></document>'
    return package({"word/document.xml": text})


def xlsx(rows):
    """Style 1 is a date."""
    main = f'xmlns="{OFFICE}/spreadsheetml/2006/main"'
    return package(
        {
            "xl/workbook.xml": f'<workbook {main} {RELATED}><sheets><sheet name="Bills" r:id="a"/></sheets></workbook>',
            "xl/_rels/workbook.xml.rels": relations(a="worksheets/sheet1.xml"),
            "xl/styles.xml": f'<styleSheet {main}><cellXfs><xf/><xf numFmtId="14"/></cellXfs></styleSheet>',
            "xl/worksheets/sheet1.xml": f"<worksheet {main}><sheetData>{rows}</sheetData></worksheet>",
        }
    )


def image(size=(8, 4), kind="PNG", mode="RGB", colour="red", **saving):
    Image.new(mode, size, colour).save(data := io.BytesIO(), kind, **saving)
    return data.getvalue()
