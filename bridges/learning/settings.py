"""Declares `[learning]`: the settings of lessons, memory, context and review."""

from pydantic import Field

from bridges.host.table import Table


class Learning(Table):
    clan: str = Field("zoo", min_length=1, max_length=64)  # This fleet's name in the shared files.
    lesson_tokens: int = Field(400, ge=0, le=4000)  # For related lessons. Hot ones come on top.
    breaker_failures: int = Field(3, ge=0)  # 0 turns the circuit breaker off.
    abandon_minutes: float = Field(30, gt=0)
    context_tokens: int = Field(24_000, ge=500, le=60_000)  # A longer conversation is compacted.
    embeddings: str = Field("", max_length=200)  # A model for fastembed. Empty searches by words alone.
    review_tokens: int = Field(16_000, ge=1000)  # The most that one background review may spend.
