"""One attempt at a delivery: the order that goes to the soul, and the ways that it can end."""

import asyncio
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from bridges.declare import Run
from bridges.learning.report import MAX_TURNS, TurnReport
from bus.log import Delivery
from bus.signal import Signal
from identities.errors import ZooError
from identities.text import check_plain
from prime.supervision.lifecycle import Phase


class Result(BaseModel):
    """What a soul reports. None of it is trusted."""

    reply: str = Field("", max_length=100_000)
    error: str | None = Field(None, max_length=100_000)
    problem: str | None = Field(None, max_length=100_000)  # Why a part of the work failed, if the rest was done.
    memory: dict[str, Any] | None = None
    alerts: dict[Annotated[str, Field(pattern=r"^[ -~]{1,80}$")], str] | None = Field(None, max_length=32)
    conversation: list[dict[str, Any]] | None = None
    transcript: list[dict[str, Any]] = []
    turns: list[TurnReport] = Field([], max_length=MAX_TURNS)
    tape: str | None = Field(None, max_length=512 << 10)  # Prime only keeps it, and hands it back for a replay.

    @classmethod
    def parse(cls, untrusted: object) -> "Result":
        try:
            check_plain(untrusted)
            return cls.model_validate(untrusted)
        except (ValidationError, ZooError) as error:
            return cls(error=f"the soul's report was malformed: {str(error)[:300]}")


class Then(Enum):
    """What becomes of the delivery."""

    DONE = auto()
    RETRY = auto()  # It counts as an attempt.
    REQUEUE = auto()  # It does not.


@dataclass(frozen=True)
class Ending:
    outcome: Literal["ok", "partial", "failed", "cancelled"]
    result: Result
    then: Then = Then.DONE


@dataclass(frozen=True)
class Closing:
    """A run whose outcome is committed, with the masked result."""

    run: Run
    cause: Signal
    outcome: str
    result: Result


class Attempt:
    """The first ending wins."""

    def __init__(self, run: Run, delivery: Delivery) -> None:
        self.run, self.delivery = run, delivery
        self.ending: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()
        run.abort = lambda why: self.end(Ending("failed", Result(error=why)))

    def is_over(self) -> bool:
        return self.ending.done()

    def end(self, ending: Ending) -> None:
        if not self.ending.done():
            self.ending.set_result(ending)

    def reported(self, answer: asyncio.Future[Any]) -> None:
        if answer.cancelled():
            return
        error = answer.exception()
        result = Result(error=str(error)[:1000]) if error else Result.parse(answer.result())
        self.end(Ending("failed" if result.error is not None else "partial" if result.problem else "ok", result))

    def cut(self, why: str, phase: Phase) -> None:
        if phase is Phase.HUNG:
            self.end(Ending("failed", Result(error=why)))
        elif phase is Phase.RETIRING:
            self.end(Ending("cancelled", Result(error=f"{why}; the work waits in its queue"), Then.REQUEUE))
        else:
            self.end(Ending("failed", Result(error=why), Then.RETRY))
