"""Takes one turn with made-up answers, so that forks share what a first turn compiles and caches.

It runs outside any sandbox, so it must reach no host, start no thread or process, and write only in the fork server's
own Hermes home. It uses nothing of any soul's.
"""

import asyncio
from collections.abc import Callable
from contextlib import closing
from typing import Any, cast

from bridges.host.messages import HelperBriefing, Json, Order, Shape
from bridges.host.operations import CONVERSATION, POWERS
from bridges.model.capability import Model
from bridges.todo.capability import Todo
from souls.powers import Powers
from souls.work import Work

_SIGNAL = {"signal": "request", "from": "operator", "thread": "", "by_operator": True, "verified": True}
_ORDER = {
    "run": 0,
    "signals": [_SIGNAL | {"data": {"text": "Hello."}}],
    "now": 0,
    "utc_offset": 0,
    "max_iterations": 2,
    "has_model": True,
    "options": {},
    "memory": None,
    "in_conversation": True,
}
_SHAPE = Shape(id="", provider="custom", url="http://bridge.invalid/v1", name="zoo", api="chat", reasoning="", window=0)
_CALL = {"id": "1", "type": "function", "function": {"name": "todo", "arguments": "{}"}}


class _Script:
    """Answers in Prime's place, as a recording does. The model calls a tool, and then replies."""

    def __init__(self) -> None:
        briefing = HelperBriefing(
            model=_SHAPE, context_tokens=24_000, affordable=1 << 20, persona="", history=[], times={}
        )
        complete, update = Model.model_complete.__name__, Todo.todo_update.__name__
        self._answers: dict[str, list[object]] = {
            CONVERSATION.name: [briefing],
            POWERS.name: [{name: {"cap": "", "schema": None} for name in (complete, update)}],
            complete: [_said({"content": None, "tool_calls": [_CALL]}), _said({"content": "Done."})],
            update: [[]],
        }

    def step(self, name: str, arguments: object, act: Callable[[], Any]) -> Any:
        return self._answers[name].pop(0)


def _said(message: Json) -> Json:
    return {"message": {"role": "assistant"} | message, "usage": {"total_tokens": 0}}


async def _take_turn() -> Work:
    order, absent = cast(Order, _ORDER), cast(Any, None)
    work = Work("rehearsal", Powers("rehearsal", absent, absent, absent, order, _Script()), order)
    work.converse(order["signals"][0])
    return work


def rehearse() -> Work:
    with closing(asyncio.new_event_loop()) as loop:  # `asyncio.run` would touch the caller's signal handlers.
        return loop.run_until_complete(_take_turn())
