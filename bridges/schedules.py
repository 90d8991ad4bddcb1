"""Schedules as facts. Observing one gives no say in it."""

from bridges.dataspace.space import Fact
from bridges.declare import Bridge

BRIDGE = Bridge(12, "cron-as-dataspace", "scheduled facts", "D", 0)


def schedule_fact(soul: str, job: str, schedule: str, next_run: float) -> Fact:
    """It is replaced as each slot fires, so an observer hears of every one."""
    return {"kind": "schedule", "soul": soul, "job": job, "schedule": schedule, "next": int(next_run)}
