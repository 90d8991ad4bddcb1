"""Turns a bridge's declaration and its `manual.toml` into its SKILL.md."""

import json
import tomllib
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from bridges.declare import Method, capability_named
from bridges.manuals.catalog import Bridge
from zoolib.errors import ZooError
from zoolib.text import to_json

_CALLING = """\
A soul gets the reference with `(<- powerbox 'get "{key}")`. A tool call is the message `(<- reference 'METHOD JSON)`,
with the arguments as JSON in a byte string, and the result comes back the same way. Prime checks the arguments. A
failure breaks the promise with `['denied "why"]` (not granted, revoked or spent), `['busy "why"]` (try later) or
`['failed "why"]`, and the model reads it as `{{"error": "denied: why"}}`."""


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Example(_Table):
    """One call that needs nothing but a grant. The tests make it in a real Zoo, and again after a revocation."""

    scope: object
    method: str
    arguments: dict[str, object]
    answer: str  # A part of the result, as JSON.


class Manual(_Table):
    what: str  # What the bridge really is, in Markdown like the rest.
    lacks: str = ""  # What its name suggests, and is not there.
    code: list[str]  # Its files and folders, from the project's root.
    use: str  # What it is for and how to start.
    removes: str  # The authority that plain Hermes has, and a soul has not.
    capability: str = ""  # Its key. The methods and their schemas come from it.
    wire: str = ""  # The CapTP methods, arguments and failures that no capability declares.
    example: Example | None = None
    round_trip: str  # An end-to-end test, as `tests/file.py::test_name`.
    denial: str  # One in which something is denied or revoked.


def folder_of(bridge: Bridge) -> Path:
    return Path(__file__).parent / f"hermes-{bridge.name}"


def manual_of(bridge: Bridge) -> Manual:
    path = folder_of(bridge) / "manual.toml"
    if not path.exists():
        raise ZooError(f"the bridge {bridge.name} has no manual; write {path}")
    return Manual.model_validate(tomllib.loads(path.read_text()))


def render(bridge: Bridge) -> str:
    return "\n\n".join(part.strip() for part in _parts(bridge, manual_of(bridge)) if part) + "\n"


def _parts(bridge: Bridge, manual: Manual) -> Iterator[str]:
    about = json.dumps(f"Bridge {bridge.number} of the Zoo of Souls: {bridge.idea}.")
    yield f"---\nname: hermes-{bridge.name}\ndescription: {about}\n---"
    yield "<!-- Made by `python -m bridges.manuals`. Edit manual.toml or the bridge instead. -->"
    code = ", ".join(f"`{path}`" for path in manual.code)
    yield from (f"# {bridge.name}", f"{manual.what}\nIts code is in {code}.", manual.lacks)
    yield from ("## Use", manual.use, "## Methods, arguments and failures", manual.wire)
    if manual.capability:
        yield _CALLING.format(key=manual.capability)
        yield from map(_method, capability_named(manual.capability).methods().values())
    yield "## A round trip"
    if example := manual.example:
        grant = f"zoo grant SOUL {manual.capability} '{to_json(example.scope)}'"
        call = f"{example.method} {to_json(example.arguments)}"
        yield f"```\n{grant}\n{call}\n→ … {example.answer} …\n```"
    yield f"- Tested by `{manual.round_trip}`.\n- A denial or a revocation: `{manual.denial}`."
    yield from ("## What plain Hermes may do, and a soul may not", manual.removes)


def _method(method: Method) -> str:
    schema, reader = method.schema, "a tool" if method.is_tool else "for a soul's code only"
    return f"### `{method.name}`, {reader}\n\n{schema['description']}\n\n```json\n{to_json(schema['parameters'])}\n```"
