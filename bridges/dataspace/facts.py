"""What each soul's latest prompt was made of, as a fact. The engine that fills the prompt is `souls.context`."""

from collections.abc import Mapping
from typing import Any

from bridges.dataspace.space import Fact
from bridges.declare import Run


def context_fact(run: Run, briefing: Mapping[str, Any]) -> Fact:
    sizes = {name: len(briefing[name]) for name in ("history", "hot", "related", "memories", "facts")}
    is_compacted = any("digest" in message for message in briefing["history"][:1])
    return {"kind": "context", "soul": run.soul, "thread": run.thread, "compacted": is_compacted, **sizes}


def schedule_fact(soul: str, job: str, schedule: str, next_run: float) -> Fact:
    """It is replaced as each slot fires, so an observer hears of every one."""
    return {"kind": "schedule", "soul": soul, "job": job, "schedule": schedule, "next": int(next_run)}
