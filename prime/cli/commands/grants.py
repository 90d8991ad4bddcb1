"""Seeing, giving and taking back authority."""

import json
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Concatenate

import click

from bridges.host.authority import HeldGrant, HolderEntry
from bridges.host.paths import Home
from prime.cli.decorators import command, json_option, options
from prime.cli.output import Whole, relative, say, show, show_json, show_list, table
from prime.control.api import GrantApi
from prime.control.client import P, R, call
from prime.home.locks import supervisor_pid
from prime.settings.paths import read_settings
from zoolib.errors import NotRunning, UsageError, ZooError
from zoolib.text import check_plain


def duration(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    from zoolib.durations import parse_duration

    return None if text is None else parse_duration(text)


def _names(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> list[str] | None:
    return [name.strip() for text in texts for name in text.split(",")] or None


# `seconds`, `uses`, `rate` and `methods`, as the control method `grant` takes them.
limit_options = options(
    click.option("--for", "seconds", metavar="TIME", callback=duration, help="For this long, such as 1h."),
    click.option("--uses", type=click.IntRange(1, 10**9), metavar="N", help="For this many calls."),
    click.option("--rate", metavar="CALLS/TIME", help="At most this often, such as 10/m."),
    click.option("--method", "methods", multiple=True, metavar="NAME", callback=_names, help="Only these methods."),
)


def value_of(text: str) -> Any:
    """Parse a value as JSON or TOML, or else take it as a string."""
    from prime.settings.edit import parse_value

    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = parse_value(text)
    try:
        check_plain(value)
    except ZooError as error:
        raise UsageError(f"VALUE: {error}") from None
    return value


@command("zoo caps", "zoo caps querant")
@click.argument("soul", required=False)
@json_option
def caps(home: Home, soul: str | None, as_json: bool) -> None:
    """Show who holds what and from whom, and whose authority each could borrow."""
    if not read_settings(home):
        raise NotRunning(f"there is no Zoo in {home.root}; make one with `zoo init` or `zoo up`")
    holders = change_grants(home, GrantApi.caps, soul=soul)
    if as_json:
        for holder in holders:
            show_json(holder)
        return
    rows = [[h["soul"], g["cap"], g["from"], Whole(_terms(g))] for h in holders for g in h["grants"]]
    click.echo("\n".join(table(["HOLDER", "CAP", "FROM", "SCOPE"], rows)) if rows else "Nothing is held.")
    if borrowed := [row for holder in holders for row in _borrowed(holder, in_full=soul is not None)]:
        click.echo("\n" + "\n".join(table(["HOLDER", "HOW", "COULD BORROW FROM"], borrowed)))


@command(
    "zoo grant querant web example.org --add",
    "zoo grant sage files '{store = \"ro\"}' --for 1h --uses 3",
    "zoo grant sage web example.org --from querant --rate 10/m",
)
@click.argument("soul")
@click.argument("cap")
@click.argument("value", default="true")
@limit_options
@click.option("--from", "source", metavar="SOUL", help="As a part of this soul's grant, with which it ends.")
@click.option("--add", is_flag=True, help="Keep all that the soul holds already.")
@json_option
def grant(home: Home, value: str, as_json: bool, **terms: Any) -> None:
    """Set what a soul holds of one capability. With a limit, lend it beside what the soul holds for good."""
    given = change_grants(home, GrantApi.grant, value=value_of(value), **terms)
    if as_json:
        show_json(given)
        return
    limits = given["limits"] and f" ({given['limits']})"
    show(f"{given['soul']} holds {given['cap']} = {_spelled(given['scope'])}{limits}.")
    if given["replaced"]:
        say(f"That replaces {given['cap']} = {_spelled(given['replaced'])} in zoo.toml; --add would have kept it.")


@command("zoo methods", "zoo methods files")
@click.argument("cap", required=False)
@json_option
def methods(home: Home, cap: str | None, as_json: bool) -> None:
    """List each capability's methods: the names that `--method` and `approve` take."""
    from bridges.declare import capabilities, capability_named
    from souls.toolbox import soul_tools

    def cells(row: dict[str, Any]) -> list[object]:
        users = ", ".join(["model", *row["used_by"]] if row["tool"] else row["used_by"])
        return [row["cap"], row["name"], users or "duty", row["description"]]

    kinds = [capability_named(cap)] if cap else [kind for _, kind in sorted(capabilities().items())]
    rows = [{"cap": kind.key, "tool": m.is_tool} | m.schema for kind in kinds for m in kind.methods().values()]
    for row in rows:
        row["used_by"] = sorted(name for name, tool in soul_tools().items() if row["name"] in tool.needs)
    of_mcp = "Its methods are the tools of your servers, which `zoo mcp tools` lists."  # It alone declares none.
    show_list(rows, as_json, ["CAP", "METHOD", "FOR", "DOES"], cells, of_mcp)


@command("zoo revoke querant web", "zoo revoke sage model")
@click.argument("soul")
@click.argument("cap")
@json_option
def revoke(home: Home, soul: str, cap: str, as_json: bool) -> None:
    """Take a capability away, at once: also from calls in flight, and from all who had it from this holder."""
    ended = change_grants(home, GrantApi.revoke, soul=soul, cap=cap)
    for each in ended:
        if as_json:
            show_json(each)
        else:
            show(f"{each['soul']} has lost {cap} = {_spelled(each['scope'])}.")
    if not ended:
        say(f"{soul} did not hold {cap}.")


def change_grants(
    home: Home, method: Callable[Concatenate[Any, P], Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs
) -> R:
    """Call a method of `GrantApi` on the running Zoo, or on its files while it is down."""
    if not supervisor_pid(home):
        import asyncio

        from prime.authority.granting import while_down
        from prime.home.setup import initialise
        from prime.supervision.launch import exclusively

        with exclusively(home):
            if not supervisor_pid(home):
                with while_down(home, initialise(home, say)) as granting:
                    result: R = asyncio.run(getattr(granting, method.__name__)(*args, **kwargs))
                    return result
    return call(home, method, *args, **kwargs)


def _spelled(scope: object) -> str:
    return json.dumps(scope, ensure_ascii=False)


def _terms(grant: HeldGrant) -> str:
    some = "" if grant["waits"] == [grant["cap"]] else f" for {', '.join(grant['waits'])}"
    notes = [
        grant["methods"] and f"only {', '.join(grant['methods'])}",
        grant["uses_left"] is not None and (f"{grant['uses_left']} left" if grant["uses_left"] else "spent"),
        grant["expires"] and f"ends {relative(grant['expires'])}",
        grant["rate"] and f"at most {grant['rate']}",
        grant["cap"] == "trusted" and "private data may go there unasked",
        "approved beforehand" if grant["preapproved"] else grant["waits"] and f"needs approval{some}",
    ]
    return "; ".join([_spelled(grant["scope"]), *(str(note) for note in notes if note)])


def _borrowed(holder: HolderEntry, *, in_full: bool) -> Iterator[list[str]]:
    """Yield a row for each soul in reach with what it would add, or one for each way with only the names."""
    by_way: dict[str, list[str]] = {}
    for reach in holder["reach"]:
        way = ", ".join(reach["via"])
        if in_full:
            gains = "; ".join(f"{cap} = {_spelled(scope)}" for cap, scope in reach["gains"].items())
            yield [holder["soul"], way, f"{reach['soul']}: {gains or 'nothing more'}"]
        else:
            by_way.setdefault(way, []).append(reach["soul"])
    yield from ([holder["soul"], way, ", ".join(souls)] for way, souls in by_way.items())
