"""The `objects` capability calls objects in other vats. A soul names one; only Prime knows where it is, and dials."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, Protocol

from pydantic import Field

from bridges.declare import Arguments, Call, Capability, Exit, Method, tool
from bridges.host import calling
from bridges.host.messages import Json
from bridges.ocapn.syrup import Record, Symbol
from bus.signal import NAME
from zoolib.errors import Denied, ZooError
from zoolib.text import check_plain, to_json

MAX_RESULT_CHARS = 100_000
_METHOD = r"[^\s\x00-\x1f]{1,100}"


class Attached(Protocol):
    def about(self, name: str) -> str: ...

    async def send(self, name: str, message: tuple[object, ...]) -> object:
        """Send a message, and return the answer. Raises `ZooError` if none comes in time, or its promise breaks."""


class ObjectCall(Arguments):
    object: str = Field(max_length=32)
    method: str = Field(pattern=f"^{_METHOD}$")
    arguments: list[Any] | Json = Field([], description="A list, unless the object's description says so")


@dataclass(frozen=True)
class _Described(Method):
    """A tool whose description depends on what its holder was granted."""

    holdings: str

    @cached_property
    def schema(self) -> Json:
        plain = super().schema
        return plain | {"description": f"{plain['description']} You hold:\n{self.holdings}"}


class Objects(Capability):
    key = "objects"
    scope = list[Annotated[str, Field(pattern=rf"^{NAME.pattern}(\.{_METHOD})?$")]]
    default: ClassVar[Any] = []
    example = """'["tally", "diary.read"]'"""

    def __init__(self, attached: Attached) -> None:
        self._attached = attached

    @classmethod
    def narrows(cls, scope: list[str], within: list[str]) -> bool:
        return all(_covers(within, entry) for entry in scope)

    def offers(self, scope: list[str]) -> dict[str, Method]:
        held: dict[str, list[str]] = {}
        for name, _, method in (entry.partition(".") for entry in scope):
            held.setdefault(name, []).append(method)
        lines = (
            f"- {name}{'' if name in scope else ' (only ' + ', '.join(methods) + ')'}: {self._attached.about(name)}"
            for name, methods in held.items()
        )
        return {"object_call": _Described(self.methods()["object_call"].function, True, "\n".join(lines))}

    def permit(self, call: Call, method: str, args: ObjectCall) -> None:
        wanted = f"{args.object}.{args.method}"
        if "." in args.object or not _covers(call.scope, wanted):
            raise Denied(f"{call.run.holder} may not call {wanted!r}; it holds {', '.join(call.scope)}")

    def way_out(self, call: Call, method: str, args: ObjectCall) -> Exit:
        return Exit(f"object:{args.object}")

    @tool
    async def object_call(self, call: Call, args: ObjectCall) -> object:
        """Call a method of an object that the operator runs."""
        as_json = isinstance(args.arguments, dict)  # How the Zoo's own exports, and other bridges, are called.
        arguments = [calling.pack(args.arguments)] if as_json else args.arguments
        answer = await self._attached.send(args.object, (Symbol(args.method), *arguments))
        result = calling.unpack(answer) if as_json and isinstance(answer, bytes) else as_plain(answer)
        check_plain(result)
        if len(to_json(result)) > MAX_RESULT_CHARS:
            raise ZooError(f"{args.object} answered with more than {MAX_RESULT_CHARS:,} characters; ask for less")
        return result


def _covers(scope: list[str], entry: str) -> bool:
    return entry in scope or entry.partition(".")[0] in scope


def as_plain(untrusted: object) -> object:
    """Convert Syrup to JSON. No reference or sturdyref gets through: a model is given authority only by a grant."""
    match untrusted:
        case bool() | str() | None:
            return untrusted
        case Record(Symbol("null"), ()):
            return None
        case int() | float():
            fits = abs(untrusted) < 2**63 if isinstance(untrusted, int) else math.isfinite(untrusted)
            return untrusted if fits else str(untrusted)
        case Symbol(name):
            return name
        case bytes():
            return untrusted.decode(errors="backslashreplace")
        case list() | frozenset():
            return [as_plain(item) for item in untrusted]
        case dict():
            pairs = ((as_plain(key), as_plain(item)) for key, item in untrusted.items())
            return {key if isinstance(key, str) else to_json(key): item for key, item in pairs}
        case Record(label, fields) if label != Symbol("ocapn-sturdyref"):
            return [as_plain(item) for item in (label, *fields)]
    return "[a reference]"
