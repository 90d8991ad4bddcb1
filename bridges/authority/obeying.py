"""Carries out the operator's commands from a chat or DM. Each can be taken up again after a crash, to the same end."""

from dataclasses import dataclass

from bridges.authority import wording
from bridges.authority.approvals import Approvals
from bridges.authority.commands import HELP, Command
from bridges.host.api import Operator
from bridges.host.events import Events
from bridges.host.tasks import OPEN, short
from bus.signal import OPERATOR, Signal
from zoolib.errors import UsageError, ZooError


@dataclass(eq=False)
class CommandRunner:
    operator: Operator
    approvals: Approvals
    events: Events

    async def obey(self, command: Command, *, is_resumed: bool = False) -> str:
        """Carry out a command that has been through `submit`, and give the reply.

        A request's reply goes to its channel instead, so for one this gives nothing, or why the reply is late.
        """
        operator, most = self.operator, wording.MAX_LISTED
        match command:
            case Command("answer", request=Signal() as answer):
                return f"{answer.to} has your answer to question {command.question}."
            case Command(request=Signal() as request):
                return await operator.requests.watch(request)
            case Command("status"):
                return wording.show_status(operator.status())
            case Command("tasks"):
                return wording.show_tasks(await operator.tasks.list_tasks(limit=most + 1)) or "No task is open."
            case Command("task", task=id):
                return wording.show_task(await operator.tasks.task(id))
            case Command("cancel"):
                return await self._cancel(command.task or await self._meant_task(command.thread))
            case Command("conversations"):
                listed = wording.show_tasks(operator.requests.conversations(most))
                return f"{listed}\nTo take one up: continue ID TEXT" if listed else "There is no conversation yet."
            case Command("continue"):
                raise UsageError("add what you want to say: continue ID TEXT")
            case Command("approvals"):
                return wording.show_approvals(operator.pending())
            case Command("approve" | "deny"):
                return "\n".join([await self._decide(command, id, is_resumed) for id in command.approvals])
        return HELP

    async def _decide(self, command: Command, id: int, is_resumed: bool) -> str:
        """Decide one approval. One that fails holds up none of the others."""
        try:
            if is_resumed and self.approvals.get(id)["state"] != "pending":
                await self.events.until(lambda: self.approvals.get(id)["state"] != "running")
                return wording.show_decision(self.approvals.get(id))
            if command.name == "approve":
                return wording.show_decision(await self.operator.approvals.approve(id, allow=command.allow))
            return wording.show_decision(await self.operator.approvals.deny(id, command.text))
        except ZooError as error:
            return wording.show_result(error)

    async def _cancel(self, id: str) -> str:
        if (task := await self.operator.tasks.task(id))["state"] in OPEN:
            task = await self.operator.tasks.cancel_task(task["id"])
        return f"Task {short(task['id'])} is {task['state']}."

    async def _meant_task(self, thread: str | None) -> str:
        """Find the task that a bare `cancel` means: that of its conversation, or in a DM the operator's only one."""
        own = [task for task in await self.operator.tasks.list_tasks(limit=1000) if task["asker"] == OPERATOR]
        meant = [task for task in own if thread in (None, task["id"])]
        if len(meant) == 1:
            return meant[0]["id"]
        raise UsageError(f"say which: cancel ID\n{wording.show_tasks(own)}" if own else "no task of yours is open")
