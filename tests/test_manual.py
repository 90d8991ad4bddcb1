"""The manual names only what exists: pages, headings, files, commands, options and settings."""

import re
import shlex
import tomllib
from pathlib import Path
from typing import get_args, get_origin

import click
import pytest
from pydantic import BaseModel

from bridges.host.paths import Home
from prime.cli.main import zoo
from prime.settings.load import load
from prime.settings.schema import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SHIPPED = ("prime", "souls", "bridges", "bus", "identities", "zoolib", "deploy", "examples", "schemas")
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return [text for marked, text in FENCE.findall(page.read_text()) if marked == language]


def prose(page):
    return FENCE.sub("", page.read_text())


def spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@each_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https:)([^)\s]+)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_pages_that_the_source_names_exist():
    files = [file for top in SHIPPED for file in (ROOT / top).rglob("*") if file.is_file() and file.suffix != ".pyc"]
    named = {
        name.decode() for file in files for name in re.findall(rb"\bdocs/[\w-]+\.md(?:#[\w-]+)?", file.read_bytes())
    }
    assert named and [name for name in named if not leads_somewhere(PAGES[0], name)] == []


@each_page
def test_source_files_exist(page):
    paths = [span for span in spans(page) if re.fullmatch(rf"({'|'.join(SHIPPED)}|tests|\.ci)/[a-z_./-]*", span)]
    assert [path for path in paths if not (ROOT / path).exists() and path != "souls/_shared/"] == []


def unknown_words(line):
    """The subcommands and options of a `zoo` command line that do not exist."""
    command, context = zoo, click.Context(zoo, resilient_parsing=True)
    words = iter(shlex.split(line, comments=True))
    for word in words:
        if word in ("--", "|", "&&", "<", ">", "COMMAND"):
            return
        if word == "--home":
            next(words)
        elif re.fullmatch(r"--?[a-z][a-z-]*", word):
            if word not in {name for parameter in command.get_params(context) for name in parameter.opts}:
                yield word
        elif isinstance(command, click.Group) and (command := command.get_command(context, word)) is None:
            yield word
            return


def command_lines(page):
    lines = [line for text in blocks(page, "sh") for line in text.splitlines()] + spans(page)
    return [
        rest
        for line in lines
        for rest in re.findall(r"(?:^|[$&|{] +|\./run |/bin/|sudo )zoo (?=((?:'[^']*'|[^;)'])*))", line)
    ]


@each_page
def test_commands_and_options_exist(page):
    assert {line: wrong for line in command_lines(page) if (wrong := list(unknown_words(line)))} == {}


def test_a_wrong_command_or_option_is_found():
    assert [list(unknown_words(line)) for line in ("keys lst", "up --al", "up --all")] == [["lst"], ["--al"], []]


def test_every_command_is_listed():
    assert set(zoo.list_commands(click.Context(zoo))) - set(spans(ROOT / "docs/commands.md")) == set()


def table_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(table_in, get_args(annotation))), None)


def has_entries(field):
    return get_origin(field.annotation) is dict


def is_setting(table, steps):
    """A step that names no field may name an entry, such as a soul or a peer, of a table that has entries."""
    if not steps:
        return True
    if (field := table.model_fields.get(steps[0])) is None:
        return table.model_config.get("extra") == "allow"
    inner = table_in(field.annotation)
    return inner is None or is_setting(inner, steps[1 + has_entries(field) :])


@each_page
def test_settings_exist(page):
    keys = [span.strip("[]") for span in spans(page)]
    keys += [words[2] for words in map(str.split, command_lines(page)) if words[0] == "config" and len(words) > 2]
    dotted = [key.split(".") for key in keys if re.fullmatch(r"\w+(\.\w+)+", key) and not key.endswith(".md")]
    dotted = [steps for steps in dotted if steps[0] in Settings.model_fields and steps[:2] != ["souls", "roster"]]
    assert [".".join(steps) for steps in dotted if not is_setting(Settings, steps)] == []


@each_page
def test_examples_of_settings_load(page, tmp_path):
    for text in blocks(page, "toml"):
        if "[[cases]]" not in text:
            load(Home.at(tmp_path), text)


def tables_of(table, written):
    """Each table that is written, with its class."""
    yield table, written
    for name, value in written.items():
        field = table.model_fields.get(name)
        if inner := table_in(field.annotation if field else table.__annotations__["__pydantic_extra__"]):
            entries = value if type(value) is list else value.values() if field and has_entries(field) else [value]
            for entry in filter(None, entries):
                yield from tables_of(inner, entry)


LISTING = "\n".join(blocks(ROOT / "docs/settings.md", "toml"))


def test_the_settings_page_has_every_key():
    found = list(tables_of(Settings, tomllib.loads(LISTING)))
    fields = {(table, name): field for table, _ in found for name, field in table.model_fields.items()}
    missing = fields.keys() - {(base, name) for table, written in found for base in table.mro() for name in written}
    listed = {table for table, _ in found}  # One chat platform stands for all.
    assert [key for key in missing if table_in(fields[key].annotation) not in listed] == []


def test_the_settings_page_gives_the_defaults():
    defaults = tomllib.loads(re.sub(r"(?m)^\w+ = .*# example.*$", "", LISTING))
    wrong = [
        (table.__name__, name)
        for table, written in tables_of(Settings, defaults)
        for name, field in table.model_fields.items()
        if name in written and not table_in(field.annotation) and written[name] != field.default
    ]
    assert wrong == []
