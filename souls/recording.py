"""All that a run learns comes through its powers. A tape of their answers is therefore enough to run it again."""

import base64
import hashlib
import json
import zlib
from collections.abc import Callable
from typing import Any, Protocol

from bridges.host.messages import Json
from zoolib.errors import ZooError, error_of
from zoolib.text import one_line

MAX_RAW_CHARS = 8 << 20
MAX_PACKED_CHARS = 384 << 10
MAX_SHOWN = 400  # Steps of a replay, around the first that differs.


class Cancelled(ZooError):
    """Prime has ended this run."""


class Tape(Protocol):
    def step(self, name: str, arguments: object, act: Callable[[], Any]) -> Any: ...


class Recorder:
    """Each line is JSON at once, since the duty may go on to change what it was given."""

    def __init__(self, order: Json) -> None:
        self._lines = [json.dumps(order)]
        self._size = 0

    def step(self, name: str, arguments: object, act: Callable[[], Any]) -> Any:
        call = _call(name, arguments)
        try:
            result = act()
        except ZooError as error:
            self._keep(call | {"error": str(error), "kind": error.kind})
            raise
        self._keep(call | {"result": result})
        return result

    def packed(self) -> str | None:
        """None if it is too long to keep."""
        if self._size > MAX_RAW_CHARS:
            return None
        packed = base64.b64encode(zlib.compress("\n".join(self._lines).encode(), 1)).decode()
        return packed if len(packed) <= MAX_PACKED_CHARS else None

    def _keep(self, step: Json) -> None:
        if self._size <= MAX_RAW_CHARS:
            self._lines.append(line := json.dumps(step))
            self._size += len(line)


class Player:
    """Answers from the tape and never acts. A call with other arguments is noted; another call ends the replay."""

    def __init__(self, packed: str) -> None:
        self.order, *steps = map(json.loads, zlib.decompress(base64.b64decode(packed)).splitlines())
        # A soul asks what it holds when it first needs to know. When that is says nothing about the run.
        self._powers = next((step for step in steps if step["name"] == "powers" and "result" in step), None)
        self._steps = [step for step in steps if step is not self._powers]
        self._played: list[Json] = []
        self._is_lost = False

    def step(self, name: str, arguments: object, act: Callable[[], Any]) -> Any:
        if name == "powers" and self._powers:
            return self._powers["result"]
        call, position = _call(name, arguments), len(self._played)
        step = self._steps[position] if position < len(self._steps) else {}
        if not self._is_lost:
            self._played.append(_compared(step, call))
        if self._is_lost or step.get("name") != name:
            self._is_lost = True
            raise Cancelled("the replay has left the recorded run")
        if "error" in step:
            raise error_of(step["kind"], step["error"])
        return step["result"]

    def steps(self) -> list[Json]:
        """Each call as it was recorded and as it was replayed, with None where one of them had no such call."""
        steps = self._played + [_compared(step, {}) for step in self._steps[len(self._played) :]]
        first = next((index for index, step in enumerate(steps) if not step["same"]), 0)
        numbered = [step | {"call": number} for number, step in enumerate(steps, 1)]
        return numbered[max(0, first - MAX_SHOWN // 2) :][:MAX_SHOWN]


def _call(name: str, arguments: object) -> Json:
    shown = text = json.dumps(arguments, default=repr)
    match arguments:
        case {"shaped": {"body": dict(request)}} | dict(request):
            match request.get("messages") or request.get("input"):
                case [*_, {"content": latest} | {"output": latest}]:
                    shown = latest if isinstance(latest, str) else json.dumps(latest, default=repr)
    return {"name": name, "shown": one_line(shown, 300), "digest": hashlib.sha256(text.encode()).hexdigest()[:16]}


def _compared(step: Json, call: Json) -> Json:
    recorded, replayed = (f"{side['name']} {side['shown']}" if side else None for side in (step, call))
    answer = step.get("error") or json.dumps(step.get("result"), ensure_ascii=False)
    same = all(step.get(key) == call.get(key) for key in ("name", "digest"))
    return {"recorded": recorded, "replayed": replayed, "answer": one_line(answer, 300), "same": same}
