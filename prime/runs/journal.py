"""Lets a turn that was cut go on from its last completed step.

The soul takes the turn again from its start, and each call that an earlier attempt made is answered from the store.
A reply of the model is known by its place in the turn, since the prompt may have changed with the lessons.
Any other call is known by the reply that it follows, by its method and arguments, and by how many equal ones
came before it.
"""

import math
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any, cast

from bridges.model.capability import Model
from bridges.run import Journal, Run
from prime.history.steps import StepOutcome, Steps
from prime.runs.own_effects import OwnEffects, digest
from prime.runs.stale_reads import StaleReads
from zoolib.errors import Busy, ZooError, error_of

MAX_STEPS = 20_000  # For one signal.
MAX_RESULT_BYTES = 32 << 20  # For one signal. Replies are kept past it, since the budget bounds them.
STALE_TIME_SECONDS = 600  # A turn that goes on after a longer break is told the time again.

UNKNOWN: StepOutcome = {
    "error": (
        "The outcome of this call is unknown: the turn was interrupted while it ran, and it was not repeated. "
        "It may have taken effect, so check before you make it again."
    ),
    "kind": "failed",
}
_SPENT = ("tokens", "cost")  # These stay with the run that paid.

Act = Callable[[], Awaitable[Any]]


class TurnJournal(Journal):
    """Keeps the steps of one run's turns, and gives back those of earlier attempts at the same signal."""

    def __init__(self, steps: Steps, run: Run, signal_id: str) -> None:
        self._steps, self._run = steps, run
        self._signal = steps.queued(run.soul, signal_id)
        self._earlier = steps.sizes(self._signal)
        self._count, self._size = len(self._earlier), sum(self._earlier.values())
        self._turns = Counter[str]()
        self._turn: str | None = None
        self._equal_calls = Counter[str]()
        self._replies = 0
        self._in_flight = 0
        self._counted = Counter[str]()  # The run's counts that no call in flight may claim, so each is kept once.
        self._is_closed = False
        self._stale = StaleReads()
        self.own = OwnEffects(steps, self._signal, run, set(self._earlier))

    @property
    def is_in_turn(self) -> bool:
        return self._turn is not None

    def begin_turn(self, key: str) -> None:
        self._turns[key] += 1
        self._turn, self._replies = f"{key}#{self._turns[key]}", 0

    def times(self, now: float, spelled: str) -> dict[str, str]:
        """Give the times that the turn is told, each by the number of replies that come before it.

        Those of earlier attempts stay as they were, so that each request begins with the last that was answered.
        """
        key, replies = f"{self._turn} times", 0
        while f"{self._turn} reply {replies + 1}" in self._earlier:
            replies += 1
        kept = self._steps.get(self._signal, key).get("result") if key in self._earlier else None
        last, times = cast(tuple[float, dict[str, str]], kept or (-math.inf, {}))
        is_another_day = not replies and times.get("0", "").split()[:1] != spelled.split()[:1]
        if abs(now - last) > STALE_TIME_SECONDS or is_another_day:
            times[str(replies)] = spelled
            self._steps.keep(self._signal, key, {"result": [now, times]}, math.inf)
        return times

    def end_turn(self) -> None:
        self._turn = None

    def close(self) -> None:
        self._is_closed = True

    async def step(self, method: str, untrusted_arguments: object, act: Act) -> Any:
        if self._turn is None:
            return await self.own.step(method, untrusted_arguments, act)
        if method == Model.model_complete.__name__ and isinstance(untrusted_arguments, dict):
            return await self._model_call(untrusted_arguments, act)
        key = f"{self._turn} {self._replies} {digest([method, untrusted_arguments])}"
        self._equal_calls[key] += 1
        if (times := self._equal_calls[key]) > 1:  # As when two patches of one reply each read the same file.
            key += f" {times}"
        if key in self._earlier:
            self._stale.note(method, untrusted_arguments, act, outcome := self._steps.get(self._signal, key))
            return self._restore(outcome)
        if self._next_reply in self._earlier:  # The model has seen this call fail, and has gone on from that.
            raise ZooError("this call was not carried out")

        async def checked() -> object:
            await self._stale.check(method, untrusted_arguments)
            return await act()

        try:
            return await self._tool_call(key, checked)
        except Busy:
            self._equal_calls[key.removesuffix(f" {times}")] -= 1
            raise

    @property
    def _next_reply(self) -> str:
        return f"{self._turn} reply {self._replies + 1}"

    async def _model_call(self, arguments: dict[str, Any], act: Act) -> Any:
        """Answer a call of the model. One that is not shown sums a text up, and is known by that text."""
        is_reply, shaped = bool(arguments.get("show", True)), arguments.get("shaped")
        key = self._next_reply if is_reply else f"summary {digest(arguments)}"
        model = str(shaped.get("model"))[:200] if isinstance(shaped, dict) else ""
        if key in self._earlier:
            kept = self._steps.get(self._signal, key)
            answer = self._restore(kept)
            if kept["model"] != model:
                answer |= {"model": kept["model"], "state": {}}
        else:
            self._require_room()
            if not _is_usable(answer := await act()):
                return answer
            self._count += 1
            self._steps.keep(self._signal, key, {"result": answer, "model": model}, math.inf, is_reply=True)
        self._replies += is_reply
        return answer

    async def _tool_call(self, key: str, act: Act) -> Any:
        """Make a call. It is stored as unknown first, and stays so unless it comes to its own end."""
        self._require_room()
        self._count += 1
        self._steps.keep(self._signal, key, UNKNOWN, math.inf)
        files = set(self._run.files)
        if not self._in_flight:
            self._counted = Counter(self._run.counts)
        self._in_flight += 1
        try:
            result = await act()
        except Busy:  # Nothing was done, and the soul may try again.
            self._steps.remove(self._signal, key)
            raise
        except ZooError as error:
            if not self._is_closed:
                self._keep(key, {"error": str(error), "kind": error.kind})
            raise
        finally:
            self._in_flight -= 1
        counts, self._counted = self._counted, Counter(self._run.counts)
        added = {what: count - counts[what] for what, count in self._run.counts.items() if what not in _SPENT}
        written = [path for path in self._run.files if path not in files]
        self._keep(key, {"result": result, "files": written, "counts": {what: n for what, n in added.items() if n}})
        return result

    def _keep(self, key: str, outcome: StepOutcome) -> None:
        self._size += self._steps.keep(self._signal, key, outcome, MAX_RESULT_BYTES - self._size)

    def _require_room(self) -> None:
        if self._count >= MAX_STEPS:
            self._run.abort(why := f"the turns for one signal may make {MAX_STEPS:,} calls; split the work")
            raise ZooError(why)

    def _restore(self, outcome: StepOutcome) -> Any:
        """Give a stored result or raise a stored error, and count the call against this run's limits."""
        if "error" in outcome:
            raise error_of(outcome["kind"], outcome["error"])
        for path in outcome.get("files", ()):
            self._run.wrote(path)
        for what, count in outcome.get("counts", {}).items():
            self._run.count(what, count)
            self._counted[what] += count
        return outcome["result"]


def journal_of(run: Run) -> TurnJournal:
    """Give the journal that a soul's run got with its order."""
    return cast(TurnJournal, run.journal)


def _is_usable(answer: Any) -> bool:
    """Whether a turn can go on from an answer. One that it cannot would fail every later attempt as well."""
    message = answer.get("message", {})
    return "cut" not in answer if message.get("tool_calls") else bool((message.get("content") or "").strip())
