"""The operator's own folders, named so that souls can be granted them."""

import os
from typing import TYPE_CHECKING, TypedDict

import click

from bridges.host.paths import Home
from prime.cli.commands.grants import change_grants
from prime.cli.decorators import command, group, json_option
from prime.cli.home import initialised
from prime.cli.output import Whole, show, show_list
from prime.control.api import GrantApi
from prime.control.client import apply_live
from zoolib.errors import UsageError, in_words, suggestion

if TYPE_CHECKING:
    from prime.settings.schema import Settings

folders = group("folders", "Name folders of your own, to grant them like wiki.", "zoo folders add blog ~/code/blog")


class _Listed(TypedDict):
    name: str
    path: str
    present: bool
    granted: dict[str, dict[str, str]]  # Each soul's standing grants in it.


@command("zoo folders add blog ~/code/blog", under=folders)
@click.argument("name")
@click.argument("path")
def add(home: Home, name: str, path: str) -> None:
    """Make a folder grantable under a name. No soul gets it by this alone."""
    from bridges.files.guard import real
    from bridges.files.settings import check_name
    from prime.settings import edit
    from prime.settings.folders import refused_folders

    try:
        check_name(name)
    except ValueError as error:
        raise UsageError(str(error)) from None
    try:
        os.scandir(path and os.path.join(os.path.expanduser(path), ".")).close()
    except PermissionError as error:
        raise UsageError(in_words(error, path)) from None
    except OSError:
        raise UsageError(f"{path or 'the empty path'} is no folder; make it or attach its disk first") from None
    settings, path = _settings(home) if home.settings_file.exists() else initialised(home), str(real(path))
    if name in settings.folders and str(real(settings.folders[name])) != path:
        raise UsageError(f"{name} names {settings.folders[name]}; pick another name, or `zoo folders remove {name}`")
    if why := refused_folders(home, settings.model_copy(update={"folders": settings.folders | {name: path}})).get(name):
        raise UsageError(f"no soul may be given this folder: {why}")
    edit.change(home, {("folders", name): path})
    apply_live(home)
    show(f"{name} is {path}. To give it to a soul: zoo grant SOUL files '{{{name} = \"rw\"}}' --add")


@command("zoo folders list", name="list", under=folders)
@json_option
def list_folders(home: Home, as_json: bool) -> None:
    """List your folders, and the souls that hold them for good. `zoo caps` also shows loans."""
    from bridges.files.guard import real

    settings = _settings(home)
    held = _held(settings)

    def listed(name: str, path: str) -> _Listed:
        within = {soul: {p: mode for p, mode in held[soul].items() if _is_in(name, p)} for soul in held}
        granted = {soul: paths for soul, paths in within.items() if paths}
        return {"name": name, "path": path, "present": os.path.isdir(real(path)), "granted": granted}

    def cells(row: _Listed) -> list[object]:
        holders = (f"{soul} ({', '.join(sorted(set(paths.values())))})" for soul, paths in row["granted"].items())
        return [row["name"], "ok" if row["present"] else "missing", ", ".join(holders) or "-", Whole(row["path"])]

    rows = [listed(name, path) for name, path in settings.folders.items()]
    show_list(rows, as_json, ["NAME", "STATE", "HELD BY", "PATH"], cells, "None; `zoo folders add` names one.")


@command("zoo folders remove blog", under=folders)
@click.argument("name")
def remove(home: Home, name: str) -> None:
    """Forget a folder's name, and revoke every grant of it. Its files stay."""
    from prime.settings import edit

    settings = _settings(home)
    if name not in settings.folders:
        raise UsageError(f"you have added no folder {name[:64]!r}. {suggestion(name[:64], settings.folders)}")
    kept = {
        soul: {path: files[path] for path in files if not _is_in(name, path)} for soul, files in _held(settings).items()
    }
    holders = [soul for soul, files in _held(settings).items() if files != kept[soul]]
    changes: dict[edit.Key, object] = {("souls", soul, "caps", "files"): kept[soul] for soul in holders}
    try:
        grants = [grant for holder in change_grants(home, GrantApi.caps) for grant in holder["grants"]]
    except UsageError:  # This folder may be what is wrong with the settings.
        grants = []
    holders += [g["soul"] for g in grants if g["cap"] == "files" and any(_is_in(name, path) for path in g["scope"])]
    edit.change(home, {("folders", name): None, **changes})
    apply_live(home)
    change_grants(home, GrantApi.caps)  # While the Zoo is down, this is what ends the loans.
    revoked = f" It was granted to {', '.join(sorted(set(holders)))}, and that is revoked." if holders else ""
    show(f"{name} is removed, and its files stay.{revoked}")


def _settings(home: Home) -> "Settings":
    """Load the settings even if a folder or a grant of one is at fault, since these commands are the cure."""
    from prime.settings.load import load

    return load(home, checks_folders=False)


def _held(settings: "Settings") -> dict[str, dict[str, str]]:
    return {soul: each.caps.model_dump(include={"files"})["files"] for soul, each in settings.souls.items()}


def _is_in(folder: str, path: str) -> bool:
    return path.partition("/")[0] == folder
