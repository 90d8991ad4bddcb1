"""The data of `task_complete`: what a run was for and what it changed, with no word of a conversation."""

from typing import Literal

from pydantic import BaseModel, Field

from bridges.host.messages import Kind, Outcome

MOST_NAMED = 10
SUMMARY_CHARS = 300


class Account(BaseModel):
    run: int
    outcome: Outcome
    kind: Kind | None = None  # A signal of an earlier version has only the two keys above.
    by: Literal["operator", "schedule", "start", "soul", "stranger"] = "soul"
    silent: bool = False  # It was a job with nothing to report.
    summary: str = ""  # What a duty says that it did.
    files: list[str] = Field([], max_length=MOST_NAMED)  # The first that it wrote in the wiki or the store.
    others: dict[str, int] = {}  # How many more it wrote, by top folder.
