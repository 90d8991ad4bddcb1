"""The control methods of Prime itself, which the command line calls."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, TypedDict

from bridges.host.attachments import StagedFile
from bridges.host.authority import (
    Allowance,
    Approval,
    AuditEntry,
    AuditVerdict,
    HolderEntry,
    NewGrant,
    Scopes,
    ShownGrant,
)
from bridges.host.control import ControlApi
from bridges.host.messages import Json, ModelAccount, RunRecord, RunSummary
from bridges.host.status import SoulStatus, Status
from bridges.host.tasks import LiveRun, Progress, Task
from bus.signal_json import SignalJson


class ModelTest(RunRecord, ModelAccount):
    """The run of `zoo model test`, and how its model is paid for."""


class SoulState(TypedDict):
    name: str
    state: str
    pid: int | None


class SoulDetails(SoulStatus):
    about: str
    schedule: str
    identity: str
    home: str
    caps: Scopes
    methods: dict[str, bool]  # Each that it holds, and whether its model may call it.
    tools_off: list[str]
    memory: Json
    runs: list[RunRecord]
    denials: list[AuditEntry]


class ReplayedCall(TypedDict):
    call: int
    recorded: str | None
    replayed: str | None
    answer: str
    same: bool


class Divergence(TypedDict):
    at: str
    recorded: str | None
    replayed: str | None


class Replay(TypedDict):
    run: int
    soul: str
    diverged: bool
    divergences: list[Divergence]
    reply: str
    error: str | None
    steps: list[ReplayedCall]


class ApprovalApi(ControlApi, Protocol):
    async def approve(self, id: int, seconds: float | None = None, allow: Allowance = "once") -> Approval:
        """Carry out a waiting call. With `seconds`, the soul's calls of this method need no approval for so long."""

    async def deny(self, id: int, reason: str = "") -> Approval: ...

    async def edit_approval(self, id: int, arguments: Json) -> Approval:
        """Change some arguments. That makes a new request, so a yes to the old number can never cover them."""


class AuditApi(ControlApi, Protocol):
    async def verify_audit(self) -> AuditVerdict: ...


class GrantApi(ControlApi, Protocol):
    async def caps(self, soul: str | None = None) -> list[HolderEntry]: ...

    async def grant(
        self,
        soul: str,
        cap: str,
        value: Any = True,
        seconds: float | None = None,
        uses: int | None = None,
        rate: str | None = None,
        methods: list[str] | None = None,
        source: str | None = None,
        add: bool = False,
    ) -> NewGrant: ...

    async def revoke(self, soul: str, cap: str, id: int | None = None) -> list[ShownGrant]:
        """End a holder's grants of a capability, or only the one with this id. Give all that ended with them."""

    async def revoke_tools(self, server: str) -> list[str]: ...


class BackupApi(ControlApi, Protocol):
    async def backup_ended(
        self, kind: Literal["file", "git"], error: str | None, warnings: dict[str, str] | None = None
    ) -> None: ...


class SignalApi(ControlApi, Protocol):
    async def send_signal(self, type: str, to: str, data: Json) -> SignalJson: ...


class DashboardApi(ControlApi, Protocol):
    async def dashboard(self) -> int:
        """Open the dashboard, take up its token anew, and give its port."""


class SettingsApi(ControlApi, Protocol):
    async def reload_settings(self) -> list[str]:
        """Apply zoo.toml, and give the keys that changed. A bad edit changes nothing."""


class StatusApi(ControlApi, Protocol):
    async def status(self) -> Status: ...


class ReadyApi(ControlApi, Protocol):
    async def ready(self) -> Status:
        """Wait for the souls that should be awake, and briefly for first duties. Then write and give the status."""


class InspectApi(ControlApi, Protocol):
    async def inspect(self, soul: str) -> SoulDetails: ...


class RunApi(ControlApi, Protocol):
    async def ask(
        self,
        soul: str,
        text: str,
        emit: Callable[[Progress], None],
        thread: str | None = None,
        files: Sequence[StagedFile] = (),
    ) -> RunSummary:
        """Ask in a new conversation or in that of `thread`, and follow the request as `follow_request` does."""

    async def detach(self, soul: str, text: str, thread: str | None = None, files: Sequence[StagedFile] = ()) -> Task:
        """Ask, and return as soon as the request is stored."""

    async def answer_question(self, id: int, text: str) -> None:
        """Answer a question of the inbox. Unlike `detach` in its task, this asks nothing new if it is closed."""

    async def test_model(self, soul: str | None = None) -> ModelTest:
        """One round trip with a tool, as a run of that soul, or of the first that uses the fleet's model."""

    async def run_duty(self, soul: str, data: Json | None = None) -> RunSummary: ...


class TaskApi(ControlApi, Protocol):
    async def task(self, id: str) -> Task: ...

    async def list_tasks(self, soul: str | None = None, limit: int = 100, finished: bool = False) -> list[Task]: ...

    async def live_runs(self, id: str) -> list[LiveRun]:
        """Say how far a task's runs have come, for whoever looks now and then instead of following."""

    async def cancel_task(self, id: str) -> Task: ...

    async def cancel_request(self, request: str) -> None:
        """End one request with all that serves it. The task's other requests go on."""

    async def retry_task(self, id: str) -> Task:
        """Send a finished task's latest request again. One that waits for the model is tried at once."""

    async def follow_request(self, request: str, emit: Callable[[Progress], None]) -> RunSummary:
        """Wait until a request is answered or must wait, and give the asked soul's last run. Leaving cancels it."""


class NoticeApi(ControlApi, Protocol):
    async def retry_notices(self, run: int) -> None:
        """Hand a soul again the batch of notices on which a run failed, while its alert is open."""


class ReplayApi(ControlApi, Protocol):
    async def replay(self, run: int) -> Replay:
        """No run is begun, so Prime would refuse the soul any effect that it attempted."""


class FleetApi(ControlApi, Protocol):
    async def start(self, soul: str) -> SoulState: ...

    async def stop(self, soul: str) -> SoulState: ...

    async def restart(self, soul: str) -> SoulState: ...

    async def pause(self, soul: str | None = None) -> None: ...

    async def resume(self, soul: str | None = None) -> list[str]:
        """End the pause of one soul, or that of the whole Zoo. Give the souls that the other kind still holds."""
