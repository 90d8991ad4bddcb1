"""Makes the facts that Prime publishes about prompts and schedules."""

from bridges.dataspace.space import Fact
from bridges.host.messages import Briefing
from bridges.run import Run


def context_fact(run: Run, briefing: Briefing) -> Fact:
    """Say how much of each kind a soul was given for its latest prompt. `souls.context` fits that to the model."""
    sizes = {
        "history": len(briefing["history"]),
        "hot": len(briefing["hot"]),
        "related": len(briefing["related"]),
        "memories": len(briefing["memories"]),
        "facts": len(briefing["facts"]),
    }
    is_compacted = any("digest" in message for message in briefing["history"][:1])
    return {"kind": "context", "soul": run.soul, "thread": run.thread, "compacted": is_compacted, **sizes}


def schedule_fact(soul: str, job: str, schedule: str, next_run: float) -> Fact:
    """Say when a job runs next. The fact is replaced as each slot fires, so an observer hears of every one."""
    return {"kind": "schedule", "soul": soul, "job": job, "schedule": schedule, "next": int(next_run)}
