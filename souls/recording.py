"""Records the answers to a run's calls, and plays them back. A run learns nothing else, so that reproduces it."""

import base64
import hashlib
import json
import zlib
from collections.abc import Callable
from itertools import zip_longest
from typing import Any, Protocol, TypedDict, final

from bridges.host.messages import Order
from bridges.host.operations import POWERS
from bridges.host.result import ReplayStep
from zoolib.errors import ZooError, error_of
from zoolib.text import one_line

MAX_RAW_CHARS = 8 << 20
MAX_PACKED_CHARS = 384 << 10
MAX_SHOWN = 400  # Steps of a replay, around the first that differs.


class Cancelled(ZooError):
    """Prime has ended this run."""


class _Call(TypedDict):
    name: str
    shown: str
    digest: str  # Of the arguments.


@final
class _Answered(_Call):
    result: object


@final
class _Failed(_Call):
    error: str
    kind: str


_Step = _Answered | _Failed


class Recording(Protocol):
    def step(self, name: str, arguments: object, act: Callable[[], Any]) -> Any: ...


class Recorder:
    """Makes each call and records its answer at once, since the duty may go on to change what it was given."""

    def __init__(self, order: Order) -> None:
        self._lines = [json.dumps(order)]
        self._size = 0

    def step(self, name: str, arguments: object, act: Callable[[], Any]) -> Any:
        call = _call(name, arguments)
        try:
            result = act()
        except ZooError as error:
            self._keep({**call, "error": str(error), "kind": error.kind})
            raise
        self._keep({**call, "result": result})
        return result

    def packed(self) -> str | None:
        """Give the recording as compressed text, or None if it is too long to keep."""
        if self._size > MAX_RAW_CHARS:
            return None
        packed = base64.b64encode(zlib.compress("\n".join(self._lines).encode(), 1)).decode()
        return packed if len(packed) <= MAX_PACKED_CHARS else None

    def _keep(self, step: _Step) -> None:
        if self._size <= MAX_RAW_CHARS:
            self._lines.append(line := json.dumps(step))
            self._size += len(line)


class Player:
    """Answers from a recording, and never acts. Other arguments are noted, and another call ends the replay."""

    def __init__(self, packed: str) -> None:
        first, *rest = zlib.decompress(base64.b64decode(packed)).splitlines()
        self.order: Order = json.loads(first)
        steps: list[_Step] = [json.loads(line) for line in rest]
        # A soul asks what it holds when it first needs to know. When that is says nothing about the run.
        self._powers = next((step for step in steps if step["name"] == POWERS.name and "result" in step), None)
        self._steps = [step for step in steps if step is not self._powers]
        self._played: list[_Call] = []
        self._is_lost = False

    def step(self, name: str, arguments: object, act: Callable[[], Any]) -> Any:
        if name == POWERS.name and self._powers:
            return self._powers["result"]
        call, position = _call(name, arguments), len(self._played)
        step = self._steps[position] if position < len(self._steps) else None
        if not self._is_lost:
            self._played.append(call)
        if self._is_lost or step is None or step["name"] != name:
            self._is_lost = True
            raise Cancelled("the replay has left the recorded run")
        if "error" in step:
            raise error_of(step["kind"], step["error"])
        return step["result"]

    def steps(self) -> list[ReplayStep]:
        """Compare each recorded call with the replayed one."""
        pairs = enumerate(zip_longest(self._steps, self._played), 1)
        steps = [_compared(number, step, call) for number, (step, call) in pairs]
        first = next((index for index, step in enumerate(steps) if not step.same), 0)
        return steps[max(0, first - MAX_SHOWN // 2) :][:MAX_SHOWN]


def _call(name: str, arguments: object) -> _Call:
    shown = text = json.dumps(arguments, default=repr)
    match arguments:
        case {"shaped": {"body": dict(request)}} | dict(request):
            match request.get("messages") or request.get("input"):
                case [*_, {"content": latest} | {"output": latest}]:
                    shown = latest if isinstance(latest, str) else json.dumps(latest, default=repr)
    return {"name": name, "shown": one_line(shown, 300), "digest": hashlib.sha256(text.encode()).hexdigest()[:16]}


def _compared(number: int, step: _Step | None, call: _Call | None) -> ReplayStep:
    recorded, replayed = (f"{side['name']} {side['shown']}" if side else None for side in (step, call))
    answer = step["error"] if step and "error" in step else json.dumps(step and step["result"], ensure_ascii=False)
    same = bool(step and call and (step["name"], step["digest"]) == (call["name"], call["digest"]))
    return ReplayStep(call=number, recorded=recorded, replayed=replayed, answer=one_line(answer, 300), same=same)
