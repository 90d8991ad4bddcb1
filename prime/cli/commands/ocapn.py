"""The commands that share capabilities with OCapN vats outside the Zoo."""

import os
from contextlib import suppress
from typing import Any

import click

from bridges.exports.api import ExportApi, ShownExport
from bridges.host.paths import Home
from bridges.objects.api import ObjectApi, ObjectInfo
from prime.cli.commands.grants import limit_options, value_of
from prime.cli.decorators import command, group, json_option
from prime.cli.output import Word, say, show, show_json, show_list
from prime.control.client import call
from zoolib.errors import UsageError, ZooError, suggestion
from zoolib.text import to_json

ocapn = group("ocapn", "Share capabilities with other OCapN vats.", "zoo ocapn export wiki files '{wiki = \"ro\"}'")


@command(
    "zoo ocapn export wiki files '{wiki = \"ro\"}' --for 1h",
    "zoo ocapn export news web example.org --from querant --rate 10/m",
    under=ocapn,
)
@click.argument("name")
@click.argument("cap")
@click.argument("value", default="true")
@limit_options
@click.option("--from", "source", metavar="SOUL", help="As a part of this soul's grant, with which it ends.")
@json_option
def export(home: Home, value: str, as_json: bool, **terms: Any) -> None:
    """Make a grant, and print its sturdyref. Whoever reads that holds the grant, until it is revoked."""
    made = call(home, ExportApi.export, value=value_of(value), **terms)
    if as_json:
        show_json(made)
        return
    show(_uri(made, None))
    say(f"Keep that secret. End it with `zoo revoke {made['soul']} {made['cap']}`.")


@command("zoo ocapn exports", under=ocapn)
@json_option
def exports(home: Home, as_json: bool) -> None:
    """List the grants that are held as sturdyrefs, without the sturdyrefs."""

    def cells(row: ShownExport) -> list[object]:
        return [row["name"], row["cap"], row["from"], row["limits"] or None, to_json(row["scope"])]

    rows = call(home, ExportApi.exports)
    if as_json:
        for row in rows:
            show_json({key: value for key, value in row.items() if key != "sturdyrefs"})
    else:
        show_list(rows, False, ["NAME", "CAP", "FROM", "LIMITS", "SCOPE"], cells, "Nothing is exported.")


@command("zoo ocapn sturdyref wiki", "zoo ocapn sturdyref wiki --via unix", under=ocapn)
@click.argument("name")
@click.option("--via", type=click.Choice(["unix", "websocket"]), help="[default: websocket, if it is configured]")
def sturdyref(home: Home, name: str, via: str | None) -> None:
    """Print an export's sturdyref again."""
    show(_uri(_export_named(home, name), via))


@command("zoo ocapn export board fleet", "zoo ocapn console board", under=ocapn)
@click.argument("name")
def console(home: Home, name: str) -> None:
    """Print the address of a page that holds an export of `fleet` or `chat`. Keep it secret."""
    from bridges.exports.console import site
    from bridges.ocapn.locators import Sturdyref

    made = _export_named(home, name)
    if made["cap"] not in ("fleet", "chat"):
        raise UsageError(f"the console shows an export of fleet or chat, and {made['name']} is one of {made['cap']}")
    uri = _uri(made, "websocket")
    if not site.is_built(home):
        raise ZooError("the console's vat is not built; run `zoo ocapn build-console`")
    show(site.address(Sturdyref.parse(uri).peer.hint("url"), uri))


@command("zoo ocapn build-console", name="build-console", under=ocapn)
@click.option("--guile", type=click.Path(exists=True, dir_okay=False, executable=True), help="The Guile to use.")
def build_console(home: Home, guile: str | None) -> None:
    """Compile the console's vat to WebAssembly. It needs Guile with Goblins and Hoot, and a few minutes."""
    from bridges.exports.console import site

    if not (guile := guile or site.find_guile()):
        raise ZooError("there is no guile; install Goblins 0.18 and Hoot 0.9, or name their Guile with --guile")
    say("Compiling Goblins to WebAssembly. This takes a few minutes.")
    site.build(os.path.abspath(guile), site.built_folder(home))
    say(f"The console is built, in {site.built_folder(home)}.")


@command("zoo ocapn objects", under=ocapn)
@json_option
def objects(home: Home, as_json: bool) -> int:
    """Try to reach each of the objects in other vats that zoo.toml names."""

    def cells(row: ObjectInfo) -> list[object]:
        return [row["name"], Word("failed" if row["error"] else "ok"), row["error"] or row["about"] or None]

    rows = call(home, ObjectApi.attached_objects)
    empty = "No object is attached. Add an [[objects]] table to zoo.toml."
    show_list(rows, as_json, ["OBJECT", "STATE", "DETAIL"], cells, empty)
    return int(any(row["error"] for row in rows))


@command("zoo ocapn test-peer --port 22045", name="test-peer", under=ocapn)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="On 127.0.0.1.  [default: a free one]")
def test_peer(home: Home, port: int) -> None:
    """Print a URI, and serve the objects of the OCapN test suite there until interrupted. It needs no Zoo."""
    import asyncio

    from bridges.ocapn import conformance

    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(conformance.serve(port, show))
    except OSError as error:
        raise ZooError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; choose another") from None


def _export_named(home: Home, name: str) -> ShownExport:
    live = {row["name"]: row for row in call(home, ExportApi.exports)}
    if (name := name.removeprefix("export:")) not in live:
        raise UsageError(f"there is no live export named {name[:40]!r}. {suggestion(name, live)}")
    return live[name]


def _uri(export: ShownExport, via: str | None) -> str:
    uris = export["sturdyrefs"]
    if via and via not in uris:
        raise UsageError("the Zoo has no WebSocket; run `zoo config set ocapn.websocket 127.0.0.1:7070`")
    return uris[via] if via else uris.get("websocket", uris["unix"])
