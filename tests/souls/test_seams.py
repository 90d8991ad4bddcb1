"""Each name of Hermes that we lean on is listed in `seams.py`, and stands in Hermes as it is listed."""

import ast
import re
from functools import cache
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from prime.doctor.checks.hermes import CHECKS
from souls.hermes import seams

ROOT = Path(__file__).parents[2]
HERMES = {name for name, owners in packages_distributions().items() if "hermes-agent" in owners}
LISTED = [(module, name) for module, names in seams.SEAMS.items() for name in names]
OF_OTHERS = {"_asdict", "_exit", "_fields", "_make", "_replace"}  # The standard library's.
OF_OTHERS |= {"BASE", "DEFAULT_GATEWAY", "_mtok", "get", "get_updates", "open", "post"}  # Those of other libraries.


def is_private(name):
    return bool(re.fullmatch(r"_[A-Za-z]\w*", name))


def leaned_on(source, is_adapter=False):
    """Give the private names that a file uses and does not define.

    If it holds objects of Hermes, also give those that it spells in strings, inherits or replaces.
    """
    own, used, indirect = set(), set(), set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value=ast.Name("self"), ctx=ast.Store()):
                own.add(node.attr)
            case ast.Attribute(value=ast.Name("self" | "cls")):
                indirect.update(filter(is_private, [node.attr]))
            case ast.Attribute():
                used.add(node.attr)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
                own.add(name)
            case ast.ImportFrom(module=str(module)) if module.partition(".")[0] in HERMES:
                is_adapter = True
                used.update(each.name for each in node.names)
            case ast.Import() if any(each.name.partition(".")[0] in HERMES for each in node.names):
                is_adapter = True
            case ast.Constant(str(text)) if re.fullmatch(r"[\w.]+", text):
                indirect.update(filter(is_private, text.split(".")))
            case ast.Call(func=ast.Name("replace")) if re.search("from dataclasses import .*replace", source):
                pass
            case ast.Call(func=ast.Name("replace" | "patch") | ast.Attribute(ast.Name("patch"), "object" | "multiple")):
                indirect.update(each.value.split(".")[-1] for each in node.args[:2] if isinstance(each, ast.Constant))
                indirect.update(each.arg for each in node.keywords if each.arg not in (None, "create"))
    return {*filter(is_private, used), *(indirect if is_adapter else ())} - own - OF_OTHERS


@cache
def our_sources():
    packages = ("bridges", "bus", "identities", "prime", "souls", "zoolib")
    paths = (path for package in packages for path in (ROOT / package).rglob("*.py") if path.name != "seams.py")
    return {str(path.relative_to(ROOT)): path.read_text() for path in paths}


@cache
def changes(module):
    return list(seams.moved_in(module, seams.source_of(module)))


@pytest.mark.parametrize(("module", "name"), LISTED)
def test_a_seam_stands_as_it_is_listed(module, name):
    assert not [change for change in changes(module) if change.startswith(f"{module}.{name} ")]


def test_our_source_leans_on_no_name_that_is_not_listed():
    listed = {name.rpartition(".")[2] for _, name in LISTED}
    found = {path: leaned_on(source, path.startswith("souls/hermes/")) for path, source in our_sources().items()}
    unlisted = {path: names - listed for path, names in found.items() if names - listed}
    assert not unlisted, "list each of these in souls/hermes/seams.py, if it is a name of Hermes"


def test_no_name_is_listed_that_we_have_stopped_using():
    words = set(re.findall(r"\w+", " ".join(our_sources().values())))
    assert not [name for _, name in LISTED if name.rpartition(".")[2] not in words]


@pytest.mark.parametrize(
    "use",
    [
        "def f(agent): return agent._new",
        "from agent.skill_utils import _new",
        "import run_agent; getattr(run_agent, '_new')",
        "import run_agent; replace(run_agent, _new=1)",
        "import run_agent; patch('run_agent._new')",
        "import run_agent\nclass Ours(run_agent.AIAgent):\n  def f(self): self._new()",
    ],
)
def test_each_way_to_lean_on_a_name_is_found(use):
    assert leaned_on(use) == {"_new"}


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        (b"def _unicode_normalize(", b"def _normalize(", "_unicode_normalize is gone"),
        (b"def _unicode_normalize(", b"def _unicode_normalize(form, ", "is now (form, text), not (text)"),
        (b"def _unicode_normalize(", b"async def _unicode_normalize(", "is now async (text)"),
    ],
)
def test_the_doctor_names_a_seam_that_has_moved(monkeypatch, old, new, says):
    source = seams.source_of(module := "tools.fuzzy_match")
    monkeypatch.setattr(seams, "SEAMS", {module: seams.SEAMS[module]})
    assert [state for state, _ in CHECKS["hermes"](None, None)] == ["ok"]
    monkeypatch.setattr(seams, "source_of", lambda _: source.replace(old, new))
    [(state, text)] = CHECKS["hermes"](None, None)
    assert state == "fault" and says in text and "reinstall" in text
