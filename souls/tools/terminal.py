"""Hermes' `terminal`, `process` and `execute_code`, over the `shell` capability."""

import re
from typing import cast

from pydantic import Field, field_validator

from bridges.declare import Arguments
from bridges.host.messages import Json
from bridges.network.capability import Network
from bridges.shell.capability import Shell
from bridges.shell.messages import LONGEST, Attend, CommandResult, ToolRequest
from souls.recording import Cancelled
from souls.toolbox import Toolbox, tool
from zoolib.errors import ZooError

SCRIPT_SECONDS = 300  # Without the time that its tools take.
MAX_SCRIPT_CALLS = 200
# The order in which Hermes' scripts give arguments without a name. Any other tool takes them in its schema's order.
_POSITIONS = {
    "terminal": ("command", "timeout", "workdir"),
    "read_file": ("path", "offset", "limit"),
    "write_file": ("path", "content"),
    "patch": ("path", "old_string", "new_string", "replace_all", "mode", "patch"),
    "search_files": ("pattern", "target", "path", "file_glob", "limit", "offset", "output_mode", "context"),
}


class Terminal(Arguments):
    command: str = Field(min_length=1, max_length=20_000)
    background: bool = Field(False, description="For a server or a long job. See `process`")
    timeout: int = Field(180, ge=1, le=LONGEST, description="Seconds")
    workdir: str = Field("", description="For this command alone: absolute, or from /tmp/work")
    pty: bool = Field(False, description="For a program that needs a terminal")
    watch_patterns: list[str] = Field([], description="Output that ends a `process` wait")


class Process(Attend):
    @field_validator("session_id", "data", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        return str(value) if isinstance(value, int) else value


class Script(Arguments):
    code: str = Field(min_length=1, max_length=20_000)


def _network(box: Toolbox) -> str:
    if not (held := box.scope(Network.network_request)):
        return "It is offline: you hold no grant of `network`."
    return f"Its network: {', '.join(held)}. Tokens are added for you. A write that is not named waits for approval."


@tool(needs=[Shell.shell_run], covers=[Shell.shell_run], ignores=["notify_on_complete"], about=_network)
def terminal(box: Toolbox, args: Terminal) -> dict[str, object]:
    """Run a bash command in your sandbox. Your folders lie in /tmp/work, where each turn starts. The directory,
    variables, processes and other files last until you answer. /home/soul lasts: keep venvs and caches there."""
    given = {"workdir": args.workdir, "background": args.background, "pty": args.pty, "watch": args.watch_patterns}
    options = {name: value for name, value in given.items() if value}
    return _shown(box.use(Shell.shell_run, command=args.command, seconds=args.timeout, session=True, **options))


@tool(needs=[Shell.shell_run, Shell.shell_process], covers=[Shell.shell_process])
def process(box: Toolbox, args: Process) -> object:
    """Manage background commands. poll gives new output, submit writes a line, close ends the input."""
    return box.use(Shell.shell_process, **args.model_dump(exclude_defaults=True))


@tool(needs=[Shell.shell_run, Shell.shell_answer])
def execute_code(box: Toolbox, args: Script) -> dict[str, object]:
    """Run a Python script in your terminal's sandbox, to loop over tools or to filter their results. You get what it
    prints. It can call your tools: `from hermes_tools import read_file`. A failed call gives {"error"}, read_file
    {"content"}, and search_files {"matches"} or {"files"}."""
    result = box.use(Shell.shell_run, command=args.code, seconds=SCRIPT_SECONDS, python=True, session=True)
    calls, notes = 0, []
    while "request" in result:
        if calls == MAX_SCRIPT_CALLS:
            killed = box.powers.call("shell_process", {"action": "kill", "session_id": result["session_id"]})
            result = {"status": None, "output": f"{killed['output']}\n[killed after {calls} calls of tools]"}
            break
        answer, calls = _answer(box, result["request"]), calls + 1
        if isinstance(answer, dict) and answer.get("status") == "waiting for approval":
            notes.append(f"Its call of {result['request']['tool']} waits for approval {answer.get('approval')}.")
        result = box.use(Shell.shell_answer, session_id=result["session_id"], result=answer)
    if notes:
        result["note"] = " ".join([result.get("note", ""), *notes, "Do not repeat those."]).strip()
    return {"status": "success" if result["status"] == 0 else "error", **_shown(result), "tool_calls_made": calls}


def _shown(result: CommandResult) -> dict[str, object]:
    """Give a result the names that it has in Hermes."""
    names = {"status": "exit_code", "directory": "cwd"}
    return {names.get(key, key): value for key, value in result.items()}


def _answer(box: Toolbox, request: ToolRequest) -> object:
    """Run the tool that a script has called, just as for the model."""
    name, positional = request["tool"], request["positional"]
    schema = cast(Json, box.schemas.get(name, {}))
    order = _POSITIONS.get(name) or tuple(schema.get("parameters", {}).get("properties", ()))
    try:
        if name == execute_code.__name__:
            raise ZooError("a script cannot call execute_code")
        if schema and len(positional) > len(order):
            raise ZooError(f"{name} takes at most {len(order)} arguments without a name")
        arguments = dict(zip(order, positional, strict=False)) | request["named"]
        result = box.call(name, arguments)
    except Cancelled:
        raise
    except ZooError as error:
        return {"error": f"{error.kind}: {error}"}
    return _as_in_hermes(name, arguments, result) if isinstance(result, str) else result


def _as_in_hermes(name: str, arguments: Json, text: str) -> object:
    """Give a file tool's text the keys under which scripts that were written for Hermes look for it."""
    if name in ("write_file", "patch"):
        return {"success": True, "output": text}
    head, _, rest = text.partition("\n")
    if name == "read_file" and head.startswith("Read "):
        total, more = re.search(r": lines \d+-\d+ of (\d+)", head), re.search(r"\n\[(.*)\]\Z", rest)
        page = {"content": rest[: more.start()] if more else rest, "total_lines": int(total[1]) if total else 0}
        return page | {"truncated": bool(more)} | ({"hint": more[1]} if more else {})
    if name != "search_files":
        return text
    lines = [line for line in text.split("\n") if line != "No match." and not line.startswith("[")]
    about = {"truncated": "\n[there is more;" in text, "output": text}
    if arguments.get("target") == "files" or arguments.get("output_mode") == "files_only":
        return {"files": lines, "total_count": len(lines)} | about
    if arguments.get("output_mode") == "count":
        counts = {path: int(count) for path, _, count in (line.rpartition(":") for line in lines)}
        return {"counts": counts, "total_count": sum(counts.values())} | about
    hits = filter(None, (re.match(r"(.+?):(\d+):(.*)", line) for line in lines))
    matches = [{"path": hit[1], "line": int(hit[2]), "content": hit[3]} for hit in hits]
    return {"matches": matches, "total_count": len(matches)} | about
