"""`zoo model test`: one round trip with a tool, by the same path as any turn."""

import hashlib
from typing import TYPE_CHECKING

from bridges.host.messages import HelperBriefing
from souls.messages import Message, Tool, ToolCall
from souls.work import Work
from zoolib.errors import Unavailable
from zoolib.text import one_line, to_json

if TYPE_CHECKING:
    from souls.hermes.turn import Turn

PERSONA = "You are {}, and your model is being tested. Use your tool to answer."
_TOOL: Tool = {
    "name": "weather",
    "description": "Tell the weather.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}
_QUESTION = "What is the weather in {}?"


def test_model(work: Work) -> str:
    """Test the model, and say what works. One that calls no tool is shown two examples, and asked again."""
    degrees = 11 + hashlib.sha256(str(work.run).encode()).digest()[0] % 20
    turn, is_coached = _ask(work, [], degrees), False
    if not _has_called(turn):
        turn, is_coached = _ask(work, [*_example("Oslo"), *_example("Lima")], degrees), True
    shape = turn.model.provider.shape
    if not _has_called(turn):
        said = one_line(turn.reply, 200)
        raise Unavailable(f"{shape['name']} answers, but calls no tool; choose a model that can. It said: {said}")
    has_reasoned = any("state" in message for message in turn.conversation.turn[:-1])
    lines = [
        f'Model: {shape["name"]}, by the API "{shape["api"]}".',
        "Tool call: "
        + ("works only after examples, so this model is too weak for real work." if is_coached else "works."),
        "Tool result: "
        + ("used in the answer." if str(degrees) in turn.reply else "taken, but not used in the answer."),
        "Reasoning: " + ("sent back, and taken." if has_reasoned else "none came that had to go back."),
        f"Window: {shape['window']:,} tokens." if shape["window"] else "Window: not stated; a refusal will tell it.",
    ]
    return "\n".join(lines)


def _ask(work: Work, history: list[Message], degrees: int) -> "Turn":
    turn = work.new_turn("", alone=True)
    briefing: HelperBriefing = {  # With nothing for the hooks, so that none runs.
        "model": turn.briefing["model"],
        "context_tokens": turn.briefing["context_tokens"],
        "affordable": turn.briefing["affordable"],
        "persona": PERSONA.format(work.name),
        "history": [],
        "times": {},
    }
    turn.toolbox.add(_TOOL, lambda _: f"Sunny, {degrees} degrees")
    turn = type(turn)(history, briefing=briefing, powers=turn.powers, toolbox=turn.toolbox)
    work.take_turn(turn, _QUESTION.format("Rome"))
    return turn


def _has_called(turn: "Turn") -> bool:
    return any(message["role"] == "tool" and message["content"].startswith("Sunny") for message in turn.added)


def _example(city: str) -> list[Message]:
    call: ToolCall = {
        "id": city,
        "type": "function",
        "function": {"name": "weather", "arguments": to_json({"city": city})},
    }
    return [
        {"role": "user", "content": _QUESTION.format(city)},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "name": "weather", "tool_call_id": city, "content": "Sunny"},
        {"role": "assistant", "content": "It is sunny."},
    ]
