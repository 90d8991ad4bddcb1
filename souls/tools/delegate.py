"""Hermes' `delegate_task`, over helpers."""

from typing import Literal, Self

from pydantic import Field, model_validator

from bridges.declare import Arguments
from bridges.delegate.capability import Delegate
from bridges.host.messages import Json
from souls.recording import Cancelled
from souls.toolbox import Toolbox, tool
from zoolib.errors import Busy, ZooError

MAX_TASKS = 8
AT_ONCE = 3
TOKENS = 1_000_000  # For each helper, within the soul's budget.
# What a helper gets unless `caps` says otherwise. As in Hermes, it neither remembers, schedules nor speaks to anyone.
FOR_WORK = ("files", "shell", "network", "web", "search", "browser", "skills", "mcp")

Role = Literal["leaf", "orchestrator"]


class Job(Arguments):
    goal: str = Field(min_length=1)
    context: str = ""
    role: Role | None = None


class Delegation(Arguments):
    goal: str = ""
    context: str = Field("", description="All that it needs to know, such as paths and errors")
    tasks: list[Job] = Field([], max_length=MAX_TASKS, description="In place of goal. They run at once, in any order")
    role: Role = Field("leaf", description="An orchestrator may delegate in turn")
    caps: dict[str, object] | None = Field(None, description='To pass on less, like {"files": {"wiki/notes": "ro"}}')

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if bool(self.goal.strip()) == bool(self.tasks):
            raise ValueError("give either a goal or tasks")
        return self


@tool(needs=[Delegate.helper_run], covers=[Delegate.helper_run], ignores=["background", "toolsets", "max_iterations"])
def delegate_task(box: Toolbox, args: Delegation) -> object:
    """Have a helper do a part of the work, and get its report. It has your folders, hosts and tools for work, and knows
    nothing of this conversation. Check what it claims."""
    held = {method["cap"] for method in box.powers.methods.values()}
    caps = {cap: True for cap in FOR_WORK if cap in held} if args.caps is None else args.caps
    jobs = args.tasks or [Job(goal=args.goal)]
    leads = [(job.role or args.role) == "orchestrator" for job in jobs]
    calls: list[Json] = [
        {
            "task": "\n\n".join(filter(None, [job.goal, args.context, job.context])),
            "caps": caps | {Delegate.key: True} if is_lead else caps,
            "tokens": TOKENS,
        }
        for job, is_lead in zip(jobs, leads, strict=True)
    ]
    if not args.tasks:
        return {"results": [_result(box.use(Delegate.helper_run, **calls[0]))]}
    # An orchestrator works alone, so that there is room for its own helpers.
    outcomes = box.powers.use_together(Delegate.helper_run, calls, 1 if any(leads) else AT_ONCE)
    for place, outcome in enumerate(outcomes):
        if isinstance(outcome, Busy):  # The others have now made room.
            (outcomes[place],) = box.powers.use_together(Delegate.helper_run, [calls[place]], 1)
    return {"results": list(map(_result, outcomes))}


def _result(outcome: object) -> object:
    if isinstance(outcome, Cancelled):
        raise outcome
    if isinstance(outcome, ZooError):
        return {"status": "failed", "error": str(outcome)}
    return {"status": "completed", "summary": outcome} if isinstance(outcome, str) else outcome  # Or it waits.
