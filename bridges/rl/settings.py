"""Declares `[rl]`: the limits of episodes."""

from pydantic import Field

from bridges.host.table import Table


class RlSettings(Table):
    max_episodes: int = Field(8, ge=1, le=64)  # Open at once. Each is a process while it takes a step.
    episode_tokens: int = Field(50_000, ge=100)  # Of the soul's own budget.
    max_copy_mb: int = Field(64, ge=1)
    idle_seconds: float = Field(900, gt=0)  # Then an episode is discarded.
