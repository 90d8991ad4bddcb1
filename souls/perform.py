"""Turns one of Prime's orders into a call of the duty or the model, and that into a result."""

import importlib
import inspect
import json
import logging
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from types import CodeType, ModuleType
from typing import cast

from bridges.host.messages import Json, Order
from bridges.host.result import Result
from bridges.host.turn_report import MAX_TURNS
from souls.attachments import attach_files
from souls.jobs import has_means, lateness, run_with_means
from souls.messages import Message
from souls.model_test import test_model
from souls.powers import Powers
from souls.work import Work
from zoolib.errors import ZooError
from zoolib.text import check_plain, cut, decode, one_line, to_json

MAX_REPLY_CHARS = 48_000
MAX_MEMORY_BYTES = 256 << 10
MAX_TOOLS_CHARS = 64 << 10
MAX_MESSAGES_BYTES = 500 << 10

log = logging.getLogger(__name__)


def perform(name: str, powers: Powers, order: Order) -> Result:
    work, result = Work(name, powers, order), Result()
    try:
        duty = _load_duty(order["duty"])
        result.converses = "on_request" not in duty
        reply = _choose(duty, work, order)
        if inspect.iscoroutine(reply):
            reply.close()
            raise ZooError("duty.py: write plain `def`, not `async def`")
        if work.conversation is not None and isinstance(reply, str):
            reply = attach_files(work, reply)
        memory = vars(work).get("memory")  # None if the run never asked for it.
        check_plain({"memory": memory})
        if len(to_json(memory).encode()) > MAX_MEMORY_BYTES:
            raise ZooError(f"a duty may remember {MAX_MEMORY_BYTES:,} bytes; keep the rest in a file")
    except ZooError as error:
        result.error = _clean(str(error))
    except (Exception, SystemExit) as error:
        log.exception("run %s failed", work.run)
        result.error = _describe(error)
    else:
        work.notes += lateness(order["signals"][0], order["now"], str(reply or ""))
        text = "\n".join(["" if reply is None else str(reply), *dict.fromkeys(work.notes + work.problems)]).strip()
        result.reply, result.conversation = _clean(text), cast(list[Json] | None, work.conversation)
        result.memory, result.alerts = memory, work.alerts
        if work.problems:
            result.problem = _clean("\n".join(dict.fromkeys(work.problems)))
    result.summary = _clean(str(work.summary))
    result.transcript, result.turns = cast(list[Json], _abridged(work.transcript)), work.turns[:MAX_TURNS]
    if work.tools and order.get("helper") and len(to_json(work.tools)) <= MAX_TOOLS_CHARS:
        result.tools = cast(list[Json], work.tools)
    return result


def _choose(duty: Mapping[str, Callable[..., object]], work: Work, order: Order) -> object:
    kind, signals = order["kind"], order["signals"]
    if kind == "duty":
        return duty["run"](work) if "run" in duty else f"{work.name} has no duty: its duty.py defines no run(work)."
    if kind == "question" and signals[0]["by_operator"] and work.request.get("model_test"):
        return test_model(work)
    if kind == "question" and has_means(signals[0]):
        return run_with_means(work, signals[0])
    if kind == "question":
        return duty["on_request"](work, signals[0]) if "on_request" in duty else work.converse(signals[0])
    if kind == "answer" and "on_response" in duty:
        return duty["on_response"](work, signals[0])
    if kind == "answer" and order["in_conversation"]:
        return work.converse(signals[0])
    return duty["on_signals"](work, signals) if "on_signals" in duty else None


def _load_duty(module: str | None) -> Mapping[str, Callable[..., object]]:
    """Load a duty's functions. The operator's own duty is read afresh for each run, so an edit needs no restart."""
    own = os.path.join(os.environ["HERMES_HOME"], "duty.py")
    try:
        with open(own, "rb") as file:
            code = _compiled(file.read(), own)
    except FileNotFoundError:
        return vars(importlib.import_module(module)) if module else {}
    duty = sys.modules["duty"] = ModuleType("duty")  # Dataclasses look their module up there.
    duty.__file__ = own
    exec(code, vars(duty))
    return vars(duty)


@lru_cache(maxsize=1)
def _compiled(source: bytes, path: str) -> CodeType:
    try:
        return compile(decode(source), path, "exec", dont_inherit=True)
    except ZooError as error:
        raise ZooError(f"duty.py: {error}") from None


def _describe(error: BaseException) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith("duty.py")]
    place = f"duty.py, line {frames[-1].lineno}: " if frames else ""
    return one_line(f"{place}{type(error).__name__}: {error}", 500)


def _clean(text: str) -> str:
    return cut(text, MAX_REPLY_CHARS).encode(errors="replace").decode()


def _abridged(messages: list[Message]) -> list[Message]:
    """Cut a transcript's longest texts, each with a mark that says so, until Prime can take all of it."""
    abridged, chars = messages, MAX_MESSAGES_BYTES
    while not _fits(abridged) and (chars := chars * 2 // 3):
        abridged = json.loads(to_json(messages), object_hook=partial(_cut_texts, chars))
    return abridged if chars else []


def _cut_texts(chars: int, fields: Json) -> Json:
    long = ("content", "api_content", "arguments")
    return {
        key: cut(value, chars) if key in long and isinstance(value, str) else value for key, value in fields.items()
    }


def _fits(messages: list[Message]) -> bool:
    return len(to_json(messages).encode(errors="replace")) <= MAX_MESSAGES_BYTES
