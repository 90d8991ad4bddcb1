"""The arguments and results of the `shell` capability's methods."""

from operator import not_
from typing import Annotated, Literal, NotRequired, Self, TypedDict

from pydantic import Field, JsonValue, model_validator

from bridges.declare import Arguments
from bridges.shell.recipes import NAME

LONGEST = 6 * 3600  # Seconds: of one command or recipe, and of all for which a run's deadline stands still.
_NO_NUL = r"^[^\x00]*$"
Action = Literal["list", "poll", "log", "wait", "kill", "write", "submit", "close"]
Variable = Annotated[str, Field(pattern=r"^[^=\x00]+$", max_length=200)]
Value = Annotated[str, Field(pattern=_NO_NUL, max_length=20_000)]
Pattern = Annotated[str, Field(min_length=1, max_length=200)]


class Command(Arguments):
    """What is left at its default is not stored, so that the operator reads only what matters."""

    command: str = Field(min_length=1, max_length=20_000, pattern=_NO_NUL, description="For bash, or else /bin/sh")
    seconds: int = Field(60, ge=1, le=LONGEST, description="The time limit")
    workdir: str = Field("", max_length=4096, pattern=_NO_NUL, exclude_if=not_, description="For this command alone")
    env: dict[Variable, Value] = Field({}, max_length=200, exclude_if=not_, description="Variables to export first")
    session: bool = Field(False, exclude_if=not_, description="Run it in the turn's terminal, and not by itself")
    background: bool = Field(False, exclude_if=not_, description="Return at once; it has no time limit")
    pty: bool = Field(False, exclude_if=not_)
    watch: list[Pattern] = Field([], max_length=20, exclude_if=not_, description="Texts that end a wait for it")
    python: bool = Field(False, exclude_if=not_, description="`command` is a Python script")

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.python and (self.background or self.pty):
            raise ValueError("a Python script runs in the foreground, and with no pty")
        if self.background and not self.session:
            raise ValueError("only a command with `session` can stay in the background")
        return self


class Attend(Arguments):
    action: Action
    session_id: str = Field("", max_length=64)
    data: str = Field("", max_length=100_000, description="For write and submit")
    timeout: int = Field(180, ge=1, le=LONGEST, description="Seconds, for wait")
    offset: int | None = Field(None, ge=0, description="The first line, for log")
    limit: int = Field(200, ge=1, description="Lines, for log")


class Answer(Arguments):
    session_id: str = Field(max_length=64)
    result: JsonValue = Field(repr=False)


class Build(Arguments):
    name: str = Field(pattern=f"^{NAME}$")


class ToolRequest(TypedDict):
    tool: str
    positional: list[JsonValue]
    named: dict[str, JsonValue]


class CommandResult(TypedDict):
    status: int | None  # None if it ran out of time, or still runs.
    output: str
    directory: NotRequired[str]  # Where the next command starts, if this one has changed that.
    session_id: NotRequired[str]  # While it runs.
    request: NotRequired[ToolRequest]  # A script waits for `shell_answer`.
    note: NotRequired[str]


class ProcessInfo(TypedDict):
    session_id: str
    command: str
    status: Literal["running", "exited"]
    exit_code: NotRequired[int]
    output: NotRequired[str]
    total_lines: NotRequired[int]
    note: NotRequired[str]


class ProcessList(TypedDict):
    processes: list[ProcessInfo]
    note: NotRequired[str]


class BuildResult(TypedDict):
    status: int | None
    folder: str
    artifacts: dict[str, str]  # The SHA-256 of each.
    log: str
