"""Hermes' `delegate_task`, over helpers."""

from typing import Literal, Self

from pydantic import Field, model_validator

from bridges.declare import Arguments
from bridges.delegate.capability import Delegate
from souls.recording import Cancelled
from souls.toolbox import Deferred, Toolbox, tool
from zoolib.errors import ZooError

MAX_TASKS = 8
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
    tasks: list[Job] = Field([], max_length=MAX_TASKS, description="Several, in place of goal; done one after another")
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
    results: list[dict[str, object]] = []
    for job in args.tasks or [Job(goal=args.goal)]:
        task = "\n\n".join(filter(None, [job.goal, args.context, job.context]))
        given = caps | {Delegate.key: True} if (job.role or args.role) == "orchestrator" else caps
        try:
            report = box.use(Delegate.helper_run, task=task, caps=given, tokens=TOKENS)
            results.append({"status": "completed", "summary": report})
        except ZooError as error:
            if not args.tasks or isinstance(error, Cancelled):
                raise
            results.append(error.answer if isinstance(error, Deferred) else {"status": "failed", "error": str(error)})
    return {"results": results}
