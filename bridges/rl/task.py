"""Loads and scores tasks. A task has cases, each with files to start from, prompts, and checks on the outcome."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from bridges.files.scope import ROOTS
from bridges.rl.api import Score
from bridges.rl.capability import MAX_PROMPT
from bus.signal import NAME
from zoolib.errors import UsageError, ZooError, suggestion
from zoolib.folder import Folder, split
from zoolib.toml_text import parse_toml
from zoolib.validation import first_fault, in_validator

SHIPPED = Path(__file__).with_name("tasks")
MAX_TASK_BYTES = 4 << 20


def _check_path(path: str) -> str:
    with in_validator():
        steps = split(path)
    if len(steps) < 2 or steps[0] not in ROOTS:
        raise ValueError(f"{path[:80]!r} must name a file beneath {', '.join(ROOTS)}")
    return "/".join(steps)


FilePath = Annotated[str, AfterValidator(_check_path)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Check(_Table):
    file: FilePath | None = None  # With none, the check is on the last reply.
    contains: str = ""
    lacks: str = ""
    weight: float = Field(1, gt=0, le=1e6)
    required: bool = False  # It earns nothing, and the score is 0 without it.

    def holds(self, text: str | None) -> bool:
        """Whether the text passes this check. None, which stands for a missing file, never does."""
        if text is None:
            return False
        return self.contains.casefold() in text.casefold() and not (
            self.lacks and self.lacks.casefold() in text.casefold()
        )

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if not (self.contains or self.lacks):
            raise ValueError("a check needs `contains` or `lacks`")
        return self


class Case(_Table):
    prompts: list[Annotated[str, Field(max_length=MAX_PROMPT, pattern=r"\S")]] = Field(min_length=1, max_length=32)
    files: dict[FilePath, str] = {}
    checks: list[Check] = Field(max_length=100)

    def judge(self, reply: str | None, read: Callable[[str], str | None]) -> Score:
        passed = [check.holds(read(check.file) if check.file else reply) for check in self.checks]
        verdicts = list(zip(self.checks, passed, strict=True))
        earned = sum(check.weight for check, ok in verdicts if ok and not check.required)
        possible = sum(check.weight for check in self.checks if not check.required)
        has_required = all(ok for check, ok in verdicts if check.required)
        return {"score": earned / possible if has_required else 0.0, "checks": passed}

    @model_validator(mode="after")
    def _can_be_scored(self) -> Self:
        if all(check.required for check in self.checks):
            raise ValueError("a case needs a check that is not `required`, or nothing can be earned")
        return self


class Task(_Table):
    about: str = ""
    cases: list[Case] = Field(min_length=1)


def task_files(own: Path) -> dict[str, Path]:
    """Map each task's name to its file. The operator's task replaces a shipped one of the same name."""
    found = (path for folder in (SHIPPED, own) for path in sorted(folder.glob("*.toml")))
    return {path.stem: path for path in found if NAME.fullmatch(path.stem)}


def misnamed_tasks(own: Path) -> list[Path]:
    meant = {file for file in own.glob("[!.]*") if file.name.lower().endswith((".toml", ".toml.txt"))}
    return sorted(meant - {*task_files(own).values()})


def load_task(own: Path, name: str) -> Task:
    if not (path := (files := task_files(own)).get(name)):
        raise UsageError(f"there is no task {name[:40]!r} in {own}. {suggestion(name[:40], files)}")
    try:
        return Task.model_validate(parse_toml(Folder(path.parent).read_text(path.name, MAX_TASK_BYTES)))
    except ValidationError as error:
        raise UsageError(f"{path}: {first_fault(error)}") from None
    except ZooError as error:
        raise UsageError(f"{path}: {error}") from None
