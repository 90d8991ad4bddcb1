"""The `mcp` capability offers the model each granted tool as a method. A grant names them as "server/tool"."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, Protocol

from pydantic import AfterValidator, BaseModel, ConfigDict

from bridges.declare import Call, Capability, Exit, Method
from bridges.host.messages import Json
from bridges.mcp.api import Illustrated
from bridges.mcp.catalog import Catalog, Tool
from bridges.run import Run
from zoolib.errors import Denied, ZooError
from zoolib.text import one_line

PREFIX = "mcp__"  # Of each method's name.
SERVER = re.compile(r"[a-z][a-z0-9-]{0,23}")
TOOL = re.compile(r"[A-Za-z0-9_./-]{1,128}")


class Servers(Protocol):
    catalog: Catalog

    def way_out(self, server: str) -> Exit | None: ...

    async def call(self, run: Run, tool: Tool, arguments: Json) -> str | Illustrated: ...


def _check_path(path: str) -> str:
    server, _, name = path.partition("/")
    if not (SERVER.fullmatch(server) and TOOL.fullmatch(name)):
        raise ValueError(f"{path[:60]!r} is not one tool, as SERVER/TOOL; `zoo mcp tools` lists them")
    return path


def method_name(path: str) -> str:
    """Name a tool for the model.

    Providers take 64 letters, digits, dashes and underscores, so a name that must be altered gets a hash.
    """
    name = f"{PREFIX}{path.replace('/', '__', 1)}"
    plain = re.sub(r"[^\w-]", "_", name)[:64]
    return name if plain == name else f"{plain[:55]}_{hashlib.sha256(path.encode()).hexdigest()[:8]}"


def require_approved(tool: Tool | None) -> None:
    if tool is None or tool.state == "gone":
        raise Denied("its server no longer has this tool; see `zoo mcp tools`")
    if tool.state != "approved":
        raise Denied(f"{tool.path} has changed its description, and waits for `zoo mcp approve {tool.server}`")


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)


@dataclass(frozen=True)
class _ToolMethod(Method):
    tool: Tool

    @property
    def name(self) -> str:
        return method_name(self.tool.path)

    @cached_property
    def schema(self) -> Json:
        return {"name": self.name, **(self.tool.approved or {})}

    def parse(self, untrusted: object) -> BaseModel:
        fault = _fault_in(untrusted, self.schema["parameters"]) if isinstance(untrusted, dict) else "not an object"
        if fault:
            raise ZooError(f"wrong arguments for {self.name}: {one_line(fault)}")
        return _Arguments.model_validate(untrusted)


class Mcp(Capability):
    key = "mcp"
    scope = list[Annotated[str, AfterValidator(_check_path)]]
    default: ClassVar[Any] = []
    example = '["notes/search"]'

    def __init__(self, mcp_servers: Servers) -> None:
        self._servers = mcp_servers

    def offers(self, scope: list[str]) -> dict[str, Method]:
        tools = (self._servers.catalog.tools.get(path) for path in scope)
        return {method_name(tool.path): self._method(tool) for tool in tools if tool and tool.approved}

    def permit(self, call: Call, method: str, args: BaseModel) -> None:
        require_approved(self._servers.catalog.tools.get(_path_of(call, method)))

    def way_out(self, call: Call, method: str, args: BaseModel) -> Exit | None:
        return self._servers.way_out(_path_of(call, method).partition("/")[0])

    def as_text(self, result: object) -> str:
        if isinstance(result, dict):
            return f"{result['text']}\n[No image is shown from a call that waited for approval.]"
        return str(result)

    def _method(self, tool: Tool) -> Method:
        async def carry_out(_: object, call: Call, args: BaseModel) -> str | Illustrated:
            return await self._servers.call(call.run, tool, args.model_dump())

        return _ToolMethod(carry_out, True, tool)


def _path_of(call: Call, method: str) -> str:
    path: str = next(path for path in call.scope if method_name(path) == method)
    return path


def _fault_in(arguments: Json, schema: Json) -> str | None:
    """Check the names and plain types of the arguments, and return the first fault.

    The rest is the server's to check: its patterns and references do not run here.
    """
    properties, required = schema.get("properties"), schema.get("required")
    if isinstance(required, list):
        for name in required:
            if isinstance(name, str) and name not in arguments:
                return f"{name} is required"
    for name, value in arguments.items():
        declared = properties.get(name) if isinstance(properties, dict) else None
        if declared is None and schema.get("additionalProperties") is False and "patternProperties" not in schema:
            return f"there is no argument {name[:60]!r}"
        wanted = declared.get("type") if isinstance(declared, dict) else None
        if isinstance(wanted, str) and wanted not in _types_of(value):
            return f"{name} must be of type {wanted}"
    return None


def _types_of(value: object) -> tuple[str, ...]:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return ("number", "integer") if value % 1 == 0 else ("number",)
    return ({str: "string", bool: "boolean", list: "array", dict: "object"}.get(type(value), "null"),)
