"""Counts what a turn did, and says how it ended."""

import time

from souls.hooks.state import TurnState
from souls.recording import Cancelled


def after(state: TurnState) -> None:
    results = [str(message["content"]) for message in state.added if message["role"] == "tool"]
    state.report |= {
        "outcome": "cancelled" if isinstance(state.failure, Cancelled) else "failed" if state.failure else "ok",
        "tool_calls": len(results),
        "tool_errors": sum(result.startswith('{"error"') for result in results),
        "duration_ms": round((time.monotonic() - state.started) * 1000),
        "awaits_answer": state.reply.rstrip().endswith("?"),
    }
