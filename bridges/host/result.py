"""What a soul reports of a run, and how Prime closed that run."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from bridges.host.messages import Json, Outcome
from bridges.host.turn_report import MAX_TURNS, TurnReport
from bridges.run import Run
from bus.signal import Signal
from zoolib.errors import ZooError
from zoolib.text import check_plain


class Result(BaseModel):
    """What a soul reports. None of it is trusted."""

    reply: str = Field("", max_length=100_000)
    error: str | None = Field(None, max_length=100_000)
    problem: str | None = Field(None, max_length=100_000)  # Why a part of the work failed, if the rest was done.
    summary: str = Field("", max_length=100_000)  # What a duty has done, for the log.
    memory: Json | None = None
    alerts: dict[Annotated[str, Field(pattern=r"^[ -~]{1,80}$")], str] | None = Field(None, max_length=32)
    conversation: list[Json] | None = None
    transcript: list[Json] = []
    tools: list[Json] = Field([], max_length=1000)  # Those that a helper's model was offered, for a trajectory.
    turns: list[TurnReport] = Field([], max_length=MAX_TURNS)
    converses: bool = False  # Whether the soul gives every question to its model, as it has no `on_request`.
    tape: str | None = Field(None, max_length=512 << 10)  # The packed recording. Prime only keeps it for a replay.

    @classmethod
    def parse(cls, untrusted: object) -> "Result":
        try:
            check_plain(untrusted)
            return cls.model_validate(untrusted)
        except (ValidationError, ZooError) as error:
            return cls(error=f"the soul's report was malformed: {str(error)[:300]}")


class ReplayStep(BaseModel):
    """Compares one call of a replay with its recording. A side is None if it had no such call."""

    call: int
    recorded: str | None
    replayed: str | None
    answer: str
    same: bool


class ReplayResult(BaseModel):
    """What a soul reports of a replay."""

    reply: str = ""
    error: str | None = None
    steps: list[ReplayStep] = Field(max_length=2000)


@dataclass(frozen=True)
class Closing:
    """A run whose outcome is committed, with the masked result."""

    run: Run
    cause: Signal
    outcome: Outcome
    result: Result
