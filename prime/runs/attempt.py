"""One attempt at a delivery: the order that goes to the soul, and the ways that it can end."""

import asyncio
from dataclasses import dataclass
from enum import Enum, auto

from bridges.host.messages import Outcome
from bridges.host.result import Result
from bridges.run import Run
from bus.delivery import Delivery
from prime.supervision.lifecycle import Phase


class Then(Enum):
    """What becomes of the delivery."""

    DONE = auto()
    RETRY = auto()  # It counts as an attempt.
    REQUEUE = auto()  # It does not.
    WAIT = auto()  # Nor does this. It is set aside until its model or budget is back.
    BURY = auto()  # It has waited in vain, and becomes a dead letter.


@dataclass(frozen=True)
class Ending:
    outcome: Outcome
    result: Result
    then: Then = Then.DONE


class Attempt:
    """Holds one run of a delivery until it ends. The first ending wins."""

    def __init__(self, run: Run, delivery: Delivery) -> None:
        self.run, self.delivery = run, delivery
        self.ending: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()
        run.abort = lambda why: self.end(Ending("failed", Result(error=why)))

    def is_over(self) -> bool:
        return self.ending.done()

    def end(self, ending: Ending) -> None:
        if not self.ending.done():
            self.ending.set_result(ending)

    def reported(self, answer: asyncio.Future[object]) -> None:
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
