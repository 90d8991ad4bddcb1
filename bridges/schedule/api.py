"""The jobs as `zoo jobs --json` gives them, and their control methods."""

from typing import Literal, Protocol, TypedDict

from bridges.host.control import ControlApi

JobState = Literal["active", "paused", "done", "missed"]


class ShownJob(TypedDict):
    id: str
    soul: str
    by: Literal["operator", "soul"]
    name: str
    schedule: str  # For a job that runs once, `at` and its time.
    prompt: str
    deliver: str
    state: JobState | Literal["waiting"]
    lacks: list[str]  # What a waiting job waits for.
    next: float | None
    runs_left: int | None


class JobApi(ControlApi, Protocol):
    async def jobs(self) -> list[ShownJob]: ...

    async def run_job(self, id: str) -> str:
        """Queue one more run of a job, and give the id of its task. The job's own times stand."""

    async def remove_job(self, id: str) -> None:
        """Remove a job that a soul has set, and cancel its run if one is under way."""
