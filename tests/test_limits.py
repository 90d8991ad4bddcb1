"""Each figure of docs/limits.md that links to a constant is that constant's value."""

import ast
import re
from functools import cache
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
FIGURE = re.compile(r'\[([\d,]+) ?(\w*)\]\((\S+\.py) "([\w.]+)"\)')
UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "s": 1, "min": 60, "h": 3600, "days": 86400}


@cache
def constants(path):
    """Read and not imported, since some modules load Hermes. A field counts as its upper bound, else its default."""
    found = {}
    for node in ast.parse((DOCS / path).read_text()).body:
        match node:
            case ast.Assign([ast.Name(name)], value):
                found[name] = value
            case ast.Assign([ast.Tuple(names)], ast.Tuple(values)):
                found |= {name.id: value for name, value in zip(names, values, strict=True)}
            case ast.ClassDef(name):
                for field in (field for field in node.body if isinstance(field, ast.AnnAssign)):
                    bounds = (k.value for k in getattr(field.value, "keywords", ()) if k.arg in ("max_length", "le"))
                    found[f"{name}.{field.target.id}"] = next(bounds, field.value)
    return found


def test_the_page_gives_the_figures_of_the_code():
    page = (DOCS / "limits.md").read_text()
    figures = FIGURE.findall(page)
    assert len(figures) == page.count('.py "') > 0
    for number, unit, path, name in figures:
        assert int(number.replace(",", "")) * UNITS[unit] == eval(ast.unparse(constants(path)[name])), (path, name)
