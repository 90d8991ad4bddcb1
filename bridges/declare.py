"""How a capability declares itself, once. Tool schemas, validation, settings and docs all come from this.

`capabilities()` finds each subclass of `Capability` in `bridges/NAME/capability.py` or `bridges/NAME.py`.
"""

import asyncio
import importlib.util
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from types import ModuleType
from typing import Any, ClassVar, Literal, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, field_validator

import bridges
from bridges.run import Run
from bus.labels import NONE, Labels
from bus.signal import Signal
from zoolib.discovery import modules_of, subclasses_in
from zoolib.errors import UsageError, ZooError, suggestion
from zoolib.text import fits_64_bits, one_line, to_json

APPROVED_BY_DEFAULT = ("publish", "shell")  # These wait for the operator unless `approve` says otherwise.


class MustAsk(ZooError):
    """A method has found, before it did anything, that this call must wait for the operator. The message says why.

    It serves where `Capability.must_ask` cannot tell, since finding out takes time.
    """


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @field_validator("*")
    @classmethod
    def _fits_64_bits(cls, value: object) -> object:
        """JSON's own numbers were checked on arrival, but one may also be given as text."""
        if isinstance(value, int) and not fits_64_bits(value):
            raise ValueError("the number is too large")
        return value


@dataclass(frozen=True)
class Exit:
    """A way out: a call whose arguments reach a party beyond this Zoo."""

    party: str  # As `trusted` names it.
    url: str = ""  # Only if the call sends nothing of the soul's choosing but this URL.
    answers: bool = True  # Whether the party's words come back.
    takes_anything: bool = False  # Like the model, the search service may be told anything.
    holds: Labels = NONE  # Of what the receiver has at hand, and could be told to send on.


@dataclass(frozen=True)
class Call:
    run: Run
    scope: Any  # The value of the caller's grant.
    emit: Callable[[object], None] = lambda part: None  # Streams a part of the result ahead of the whole.
    signed: Signal | None = None  # For a call that came by the bus, the signal that the soul signed.
    scope_of: Callable[[str], Any] = lambda cap: None  # What this call may use of another of the caller's capabilities.
    holdings: Callable[[str], Any] = lambda cap: None  # All its grants of one together: to show, never to decide by.
    approved: bool = False  # Whether the operator has read this very call, and said yes.
    # Starts work that outlasts the call. It is cancelled when the run ends, or a grant that the call has used narrows.
    linger: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]] = asyncio.create_task


@dataclass(frozen=True)
class Verdict:
    """What came of a call that returned. One that is `queued` or `refused` may still become `done`."""

    state: Literal["done", "queued", "refused", "failed"]
    reason: str = ""
    is_imminent: bool = False  # Whether a queued call should be settled within moments.


@dataclass(frozen=True)
class Method:
    function: Callable[[Any, Call, Any], Awaitable[object]]
    is_tool: bool

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def arguments(self) -> type[BaseModel]:
        model: type[BaseModel] = get_type_hints(self.function)["args"]
        return model

    @cached_property
    def schema(self) -> dict[str, Any]:
        """Describe the method as an OpenAI function."""
        parameters = self.arguments.model_json_schema()
        for part in (parameters, *parameters["properties"].values()):
            part.pop("title", None)
        parameters.pop("description", None)
        return {"name": self.name, "description": inspect.getdoc(self.function), "parameters": parameters}

    def parse(self, untrusted: object) -> BaseModel:
        try:
            return self.arguments.model_validate(untrusted)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))[:60] or 'arguments'}: {e['msg']}" for e in error.errors()[:5])
            raise ZooError(f"wrong arguments for {self.name}: {'; '.join(faults)}") from None


F = TypeVar("F", bound=Callable[..., Awaitable[object]])


def tool(function: F) -> F:
    """Marks `async def name(self, call, args)` as callable from outside, and offers it to the model."""
    vars(function)["method"] = Method(function, is_tool=True)
    return function


def remote(function: F) -> F:
    """Marks a method as callable by a soul's code only. Unlike a `tool`, no model is offered it."""
    vars(function)["method"] = Method(function, is_tool=False)
    return function


class Capability:
    key: ClassVar[str]  # Its name in `[souls.NAME.caps]`.
    scope: ClassVar[Any] = bool  # The type of the value there. An empty or false value grants nothing.
    default: ClassVar[Any] = False
    example: ClassVar[str] = ""  # Of a scope, for the error that a wrong one gets.
    always_ask: ClassVar[tuple[str, ...]] = ()  # Methods of which each call waits for the operator, whatever is set.
    idempotent: ClassVar[tuple[str, ...]] = ()  # Methods whose call, made again in its task, has no second effect.
    asks_like: ClassVar[dict[str, str]] = {}  # A model's call of each also waits where `approve` names the other.
    plants: ClassVar[dict[str, str]] = {}  # Methods that leave what later conversations obey, such as "this skill".
    relayed: ClassVar[tuple[str, ...]] = ()  # Methods that only approve a program's call, which counts when it comes.
    never_ask: ClassVar[tuple[str, ...]] = ()  # Methods that only attend to what an earlier call has started.

    @classmethod
    def parse_scope(cls, untrusted: object) -> Any:
        try:
            return TypeAdapter(cls.scope).validate_python(untrusted, strict=True)
        except ValidationError as error:
            fault = error.errors()[0]
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] != "value_error":
            message += f", not {one_line(repr(fault['input']), 60)}"
        raise UsageError(f"{cls.key}: {message}{cls.example and f'. Write it like {cls.example}'}")

    @classmethod
    def narrows(cls, scope: Any, within: Any) -> bool:
        """Whether `within` allows all that `scope` does. Override it where one entry can cover another."""
        if isinstance(scope, dict):
            return all(key in within and cls.narrows(value, within[key]) for key, value in scope.items())
        if isinstance(scope, list):
            return isinstance(within, list) and all(item in within for item in scope)
        return scope is False or bool(scope == within)

    @classmethod
    def join(cls, scope: Any, other: Any) -> Any:
        """Give the scope that covers both."""
        if isinstance(scope, dict) and isinstance(other, dict):
            return scope | {key: cls.join(scope[key], value) if key in scope else value for key, value in other.items()}
        if isinstance(scope, list) and isinstance(other, list):
            return scope + [item for item in other if item not in scope]
        return other or scope

    @classmethod
    @cache
    def methods(cls) -> dict[str, Method]:
        return {name: f.method for name, f in inspect.getmembers(cls, inspect.isfunction) if hasattr(f, "method")}

    def offers(self, scope: Any) -> dict[str, Method]:
        """Give the methods that a holder of `scope` could use."""
        return self.methods()

    def permit(self, call: Call, method: str, args: Any) -> None:
        """Raise `Denied` unless the scope covers these arguments. It runs before approval, and again after."""

    def must_ask(self, call: Call, method: str, args: Any) -> str:
        """Say in one line why this very call waits for the operator, or give "" if nothing in it calls for that.

        It is asked after `permit`, perhaps several times, so it must change nothing. The approval shows the line.
        Neither an empty `approve` list nor `zoo approve --for` lets such a call through.
        """
        return ""

    def way_out(self, call: Call, method: str, args: Any) -> Exit | None:
        """Say to whom beyond this Zoo the call would send, if to anyone. Like `must_ask`, it must change nothing.

        The gate then holds a call that could leak, and labels the run `outside` for the party's answer. For anything
        else that a method reads, it adds the labels to `call.run.seen` itself.
        """
        return None

    def for_approval(self, run: Run, method: str, args: Any) -> Any:
        """Give the arguments to store for a call that waits: with all that they took for granted spelled out."""
        return args

    def provenance(self, run: Run, method: str, args: Any) -> str:
        """Tell the operator, who is asked to approve this call, where its content comes from."""
        return ""

    def preview(self, run: Run, method: str, args: Any) -> list[str]:
        """Give the lines that show the operator what this call would do, such as a diff. An edit has them made anew."""
        return []

    def as_text(self, result: object) -> str:
        """Put the result of an approved call into the words that its soul is told."""
        return result if isinstance(result, str) else to_json(result)

    def verdict(self, method: str, result: Any) -> Verdict:
        """Say what has come of a call so far. Override it where returning is not yet success."""
        return Verdict("done")


def _capability_modules() -> Iterator[ModuleType]:
    for module in modules_of(bridges):
        yield module
        if hasattr(module, "__path__") and importlib.util.find_spec(name := f"{module.__name__}.capability"):
            yield importlib.import_module(name)


@cache
def capabilities() -> dict[str, type[Capability]]:
    return {cls.key: cls for cls in subclasses_in(_capability_modules(), Capability) if hasattr(cls, "key")}


def capability_named(key: str) -> type[Capability]:
    if key not in capabilities():
        raise UsageError(f"there is no capability {key[:40]!r}. {suggestion(key[:40], capabilities())}")
    return capabilities()[key]
