"""Declares the tools of `souls/tools/`, and holds all that a model may call in one turn."""

from base64 import b64decode
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar, cast

import souls.tools
from bridges.declare import Method
from bridges.mcp.capability import PREFIX as MCP_PREFIX
from souls.images import as_data_url, note_on_frames
from souls.messages import Message, Tool
from souls.powers import CapabilityMethod, Powers
from zoolib.discovery import modules_of
from zoolib.errors import ZooError

R = TypeVar("R")
F = TypeVar("F", bound=Callable[["Toolbox", Any], object])


@dataclass(frozen=True)
class SoulTool:
    function: Callable[["Toolbox", Any], object]
    declared: Method  # Gives the schema, and checks the arguments.
    needs: tuple[str, ...]
    covers: tuple[str, ...]
    ignores: frozenset[str]
    about: Callable[["Toolbox"], str]

    def schema(self, box: "Toolbox") -> Tool:
        schema = self.declared.schema
        description = f"{schema['description']} {self.about(box)}".strip()
        parameters = _inlined(schema["parameters"], schema["parameters"].get("$defs", {}))
        return cast(Tool, schema | {"description": description, "parameters": parameters})

    def run(self, box: "Toolbox", untrusted: Any) -> object:
        """Check a model's arguments, and run the tool. A null counts as left out."""
        if isinstance(untrusted, dict):
            untrusted = {
                key: value for key, value in untrusted.items() if value is not None and key not in self.ignores
            }
        try:
            return self.function(box, self.declared.parse(untrusted))
        except Deferred as deferred:
            return deferred.answer


def _inlined(node: Any, definitions: dict[str, Any]) -> Any:
    """Put each nested model's schema in the place of its `$ref`, which some providers refuse."""
    if isinstance(node, list):
        return [_inlined(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    node = definitions[node["$ref"].rpartition("/")[2]] | node if "$ref" in node else node
    left_out = ("$ref", "$defs", "title") if isinstance(node.get("title"), str) else ("$ref", "$defs")
    return {key: _inlined(value, definitions) for key, value in node.items() if key not in left_out}


def tool(
    *,
    needs: Iterable[CapabilityMethod[Any]] = (),
    covers: Iterable[CapabilityMethod[Any]] = (),
    ignores: Iterable[str] = (),
    about: Callable[["Toolbox"], str] = lambda box: "",
) -> Callable[[F], F]:
    """Declare `def name(box, args)` as a tool. Its docstring describes it, and it returns text or JSON.

    It is offered to a soul that holds all it `needs`, in place of the methods that it `covers`. It drops the arguments
    that it `ignores`, and refuses any other that it does not know. `about` adds to its description what this soul
    holds, and must say the same in each turn, or the prompt is not cached.
    """

    def declare(function: F) -> F:
        needed, covered = (tuple(method.__name__ for method in methods) for methods in (needs, covers))
        declared = Method(cast(Any, function), is_tool=True)
        vars(function)["tool"] = SoulTool(function, declared, needed, covered, frozenset(ignores), about)
        return function

    return declare


@cache
def soul_tools() -> dict[str, SoulTool]:
    members = (member for module in modules_of(souls.tools) for member in vars(module).values())
    found = (getattr(member, "tool", None) for member in members)
    return {each.declared.name: each for each in found if isinstance(each, SoulTool)}


def offered_names(held: Collection[str], for_a_model: Iterable[str]) -> list[str]:
    """Name the tools that a holder of these methods is offered. `for_a_model` are those of them marked `@tool`."""
    usable = {name: each for name, each in soul_tools().items() if all(need in held for need in each.needs)}
    covered = {name for each in usable.values() for name in each.covers}
    return sorted({*usable, *(name for name in for_a_model if name not in covered)})


class Deferred(ZooError):
    """A call waits for the operator. Its tool ends there, and the model gets Prime's answer."""

    def __init__(self, answer: dict[str, object]) -> None:
        super().__init__(f"this call waits for the operator's approval {answer.get('approval')}")
        self.answer = answer


class Toolbox:
    """Holds one turn's tools, and all that they work with. A new one is empty."""

    def __init__(self, powers: Powers, history: Sequence[Message] = ()) -> None:
        self.powers = powers
        self.history = history  # The conversation before this turn.
        self.schemas: dict[str, Tool] = {}  # Of all that a model may call.
        self.offered: set[str] = set()  # Those of them that it is told of.
        self.images: list[str] = []  # Shown since the model's last reply.
        self._runs: dict[str, Callable[[Any], object]] = {}
        self._states: dict[object, Any] = {}

    def fill(self) -> None:
        """Add each method that a model may call, and each tool whose needs the soul holds."""
        methods = {name: held["schema"] for name, held in self.powers.methods.items() if held["schema"]}
        for name, schema in methods.items():
            self.add(cast(Tool, schema), partial(self._call_method, name))
        offered = set(offered_names(self.powers.methods, methods))
        for name in offered & soul_tools().keys():
            self.add(soul_tools()[name].schema(self), partial(soul_tools()[name].run, self))
        self.offered = offered.difference(self.powers.tools_off)

    def add(self, schema: Tool, run: Callable[[Any], object]) -> None:
        self.schemas[schema["name"]], self._runs[schema["name"]] = schema, run
        self.offered.add(schema["name"])

    def call(self, name: str, untrusted_arguments: object) -> object:
        """Run a tool as the model would."""
        if name not in self._runs:
            raise ZooError(f"there is no tool {name[:60]!r}; there are {', '.join(sorted(self.offered))}")
        return self._runs[name](untrusted_arguments)

    def use(self, method: CapabilityMethod[R], /, **arguments: object) -> R:
        """Call a capability's method. A refusal raises `ZooError`, and a wait for approval `Deferred`."""
        result = self.powers.use(method, arguments)
        if isinstance(result, dict) and result.get("status") == "waiting for approval":
            raise Deferred(result)
        return result

    def holds(self, method: CapabilityMethod[Any]) -> bool:
        return method.__name__ in self.powers.methods

    def scope(self, method: CapabilityMethod[Any]) -> Any:
        """Give what the soul holds of this method's capability, such as its folders, or None."""
        return self.powers.methods[method.__name__].get("scope") if self.holds(method) else None

    def state(self, kind: Callable[[], R]) -> R:
        """Give this turn's one instance of a class, in which tools keep what lasts from call to call."""
        if kind not in self._states:
            self._states[kind] = kind()
        return cast(R, self._states[kind])

    def show(self, image: str) -> None:
        """Show the model an image, given as a `data:` URL, after the result of the tool that is running."""
        self.images.append(image)

    def _call_method(self, name: str, untrusted_arguments: Any) -> object:
        """Call a method for the model, and show it the images in an MCP tool's result."""
        result = self.powers.call(name, untrusted_arguments)
        if not (name.startswith(MCP_PREFIX) and isinstance(result, dict) and "images" in result):
            return result
        lines = [result["text"]]
        for number, image in enumerate(result["images"], 1):
            try:
                self.show(as_data_url(data := b64decode(image), f"image {number}"))
                lines += [f"[image {number}:{note}]"] if (note := note_on_frames(data)) else []
            except ValueError:
                lines.append(f"[image {number} is not in base64]")
            except ZooError as error:
                lines.append(f"[{error}]")
        return "\n".join(lines)
