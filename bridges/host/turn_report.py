"""What the hooks tell Prime about one turn. It rides with the run's result, and Prime checks what it can."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

MAX_TURNS = 100  # Reported for one run.
MAX_ITEMS = 64
Count = Annotated[int, Field(ge=0, le=10**9)]
Items = Annotated[list[Annotated[str, Field(max_length=400)]], Field(max_length=MAX_ITEMS)]


class TurnReport(BaseModel):
    outcome: Literal["ok", "failed", "cancelled"] = "ok"
    model_calls: Count = 0
    tool_calls: Count = 0
    tool_errors: Count = 0
    tokens: Count = 0
    duration_ms: Count = 0
    is_stuck: bool = False  # It failed in a way that counts towards the circuit breaker.
    awaits_answer: bool = False
    correction_unfiled: bool = False
    lessons: Items = []  # The ids of those that it added to the conversation.
    mentions: Items = []
    citations: Items = []
    warnings: Items = []
