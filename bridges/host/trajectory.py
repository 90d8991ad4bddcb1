"""A transcript as a Hermes trajectory: ShareGPT turns, with thoughts, tool calls and results in tags."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from bridges.host.messages import Trajectory
from zoolib.errors import ZooError
from zoolib.text import parse_json

Message = dict[str, Any]
Turn = dict[str, str]

_TOOLS = """\
You may call these tools. Write each call as JSON with `name` and `arguments`, in <tool_call> tags.
<tools>
{}
</tools>"""


def trajectory(turns: list[Turn], moment: float, model: str | None, completed: bool) -> Trajectory:
    """Make one line of a file of trajectories."""
    timestamp = datetime.fromtimestamp(moment, UTC).isoformat()
    return {"conversations": turns, "timestamp": timestamp, "model": model, "completed": completed}


def conversations(untrusted_messages: Sequence[Message], persona: str = "", tools: Sequence[object] = ()) -> list[Turn]:
    """Turn a transcript into ShareGPT turns.

    The messages are a soul's own report, so any field may be missing or of the wrong type.
    """
    system = "\n\n".join(filter(None, [persona, _TOOLS.format(_json(list(tools))) if tools else ""]))
    opening = [{"from": "system", "value": system}] if system else []
    return [*opening, *_turns(untrusted_messages)]


def _turns(messages: Sequence[Message]) -> Iterator[Turn]:
    names: dict[str, object] = {}
    for role, group in groupby(messages, lambda message: message.get("role")):
        if role == "tool":
            yield {"from": "tool", "value": "\n".join(_response(message, names) for message in group)}
        elif role == "user":
            yield from ({"from": "human", "value": _text(message, "content")} for message in group)
        elif role == "assistant":
            yield from ({"from": "gpt", "value": _utterance(message, names)} for message in group)


def _utterance(message: Message, names: dict[str, object]) -> str:
    thought, calls = _text(message, "reasoning"), message.get("tool_calls")
    parts = [f"<think>\n{thought}\n</think>" if thought.strip() else "<think>\n</think>", _text(message, "content")]
    if not isinstance(calls, list):
        calls = []
    for call in calls:
        match call:
            case {"function": {"name": name, "arguments": arguments}}:
                names[str(call.get("id"))] = name
                parts.append(f"<tool_call>\n{_json({'name': name, 'arguments': _unwrapped(arguments)})}\n</tool_call>")
    return "\n".join(part for part in parts if part.strip()).strip()


def _response(message: Message, names: dict[str, object]) -> str:
    id = _text(message, "tool_call_id")
    result = {"tool_call_id": id, "name": names.get(id, "unknown"), "content": _unwrapped(message.get("content"))}
    return f"<tool_response>\n{_json(result)}\n</tool_response>"


def _unwrapped(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ZooError):
            return parse_json(value)
    return value


def _text(message: Message, key: str) -> str:
    return str(message.get(key) or "")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
