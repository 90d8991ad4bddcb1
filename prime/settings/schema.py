"""The shape of zoo.toml."""

import os
from collections.abc import Callable
from datetime import UTC, tzinfo
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, create_model, model_validator

from bridges.acp.settings import AcpSettings
from bridges.activitypub.settings import ActivityPubSettings
from bridges.authority.settings import ApprovalSettings
from bridges.changes.settings import ChangeSettings
from bridges.declare import APPROVED_BY_DEFAULT, capabilities
from bridges.delegate.settings import HelperSettings
from bridges.exports.settings import OcapnSettings
from bridges.files.settings import FolderSettings
from bridges.gateway.platforms import PLATFORMS
from bridges.gateway.settings import GatewaySettings
from bridges.host import hosts
from bridges.host.delivery import INBOX, NOSTR
from bridges.host.messages import Json
from bridges.host.paths import Home, Roots
from bridges.host.schedule import parse_time
from bridges.host.table import ScheduleText, Table, check_path, check_schedule
from bridges.kapnet.settings import KapnetSettings
from bridges.learning.settings import Learning
from bridges.mcp.settings import McpSettings
from bridges.model.settings import ModelSettings
from bridges.nostr.settings import NostrSettings
from bridges.objects.settings import ForeignObject
from bridges.peers.envelope import holder
from bridges.peers.settings import PeerSettings
from bridges.rl.settings import RlSettings
from bridges.search.settings import SearchSettings
from bridges.shell.settings import ShellSettings, Value, Variable
from bus.signal import NAME, TYPES
from prime.settings.backup import Backup
from prime.settings.dashboard import DashboardSettings
from prime.settings.hooks import EventHook
from prime.settings.morning import Morning
from prime.settings.paths import roots_under
from zoolib.errors import UsageError, suggestion

FORMAT = 1
MAX_JOB_HOSTS = 200
MAX_JOBS = 200  # Of one soul.
METHOD_OF_TOOL = {  # For a model's tools that go by another name than the method that they call.
    "browser_vision": "browser_screenshot",
    "delegate_task": "helper_run",
    "execute_code": "shell_run",
    "patch": "file_write",
    "process": "shell_run",
    "read_file": "file_page",
    "search_files": "file_find",
    "session_search": "session_find",
    "skill_manage": "skill_change",
    "skills_list": "skill_index",
    "terminal": "shell_run",
    "vision_analyze": "file_bytes",
    "web_extract": "web_get",
    "web_search": "search_request",
    "write_file": "file_write",
}


def _check_zone(name: str) -> str:
    try:
        return name and ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        for known in available_timezones():
            if known.lower() == name.strip().lower():
                return known
        raise ValueError(f"{name!r} is no time zone; write one like Europe/Berlin") from None


def _one_host(written: str) -> str:
    if "*" in written:
        raise ValueError("a job names each of its hosts, with no `*`")
    return hosts.parse_entry(written).entry


def _one_of(choices: list[str], unless: Callable[[str], bool] = lambda value: False) -> AfterValidator:
    def check(value: str) -> str:
        if value not in choices and not unless(value):
            raise ValueError(f"there is no {value!r}. {suggestion(value, choices)}")
        return value

    return AfterValidator(check)


def _refuse_tool(name: str) -> str:
    if method := METHOD_OF_TOOL.get(name):
        raise ValueError(f"{name!r} is a model's tool; name its method, {method!r}. `zoo methods` lists them")
    return name


def _check_beneath(path: str) -> str:
    if path.startswith(("/", "~")) or ".." in path.split("/") or not path.isprintable():
        raise ValueError("expected a relative path with no `..`, such as check.sh or wiki/notes")
    return path


Beneath = Annotated[str, Field(max_length=1024), AfterValidator(_check_beneath)]
Root = Annotated[str, Field(min_length=1), AfterValidator(check_path)]
Name = Annotated[str, Field(pattern=f"^{NAME.pattern}$")]

if TYPE_CHECKING:
    Caps = Table
else:
    _approvable = [name for key, cls in capabilities().items() for name in (key, *cls.methods())]
    Caps = create_model(
        "Caps",
        __base__=Table,
        approve=(list[Annotated[str, AfterValidator(_refuse_tool), _one_of(_approvable)]], list(APPROVED_BY_DEFAULT)),
        **{key: (cls.scope, cls.default) for key, cls in capabilities().items()},
    )


class Paths(Table):
    kapnet: Root = "kapnet"
    private: Root = "private"
    shared_ro: Root = "shared-ro"
    shared_rw: Root = "shared-rw"
    skills: Root = "skills"
    fleet_skills: Root = "fleet-skills"
    learnings: Root = "learnings"
    logs: Root = "logs"

    def under(self, home: Home) -> Roots:
        return roots_under(home, dict(self))


class Budget(Table):
    daily_tokens: int = Field(500_000, ge=0)
    daily_cost: float = Field(5.0, ge=0)  # In US dollars.


class Oversight(Table):
    heartbeat_seconds: float = Field(10, ge=0.1, le=3600)
    watchdog_seconds: float = Field(20, ge=3, le=3600)  # For so long Prime or kapnetd may stand still.
    max_hops: int = Field(8, ge=1, le=100)
    max_requests: int = Field(50, ge=1, le=10_000)
    max_runs: int = Field(4, ge=1)
    idle_seconds: float = Field(60, ge=0)
    max_restarts: int = Field(5, ge=0, le=10_000)
    restart_window_seconds: float = Field(300, gt=0)
    keep_days: int = Field(30, ge=1)
    copy_private_signals: bool = False  # Into shared-rw, like the others.


class Job(Table):
    schedule: Annotated[str, AfterValidator(lambda text: text and check_schedule(text))] = ""
    at: Annotated[str, BeforeValidator(lambda time: "" if time == "" else parse_time(time))] = ""
    prompt: str = Field("", max_length=10_000)
    deliver: Annotated[str, _one_of([INBOX, *PLATFORMS, NOSTR, "none"])] = INBOX
    name: str = Field("", max_length=200)
    enabled: bool = True
    skills: list[Annotated[str, Field(min_length=1, max_length=200)]] = Field([], max_length=20)
    script: Beneath = ""  # In the soul's `scripts/`.
    workdir: Beneath = ""  # A granted folder.
    needs: list[Annotated[str, _one_of([*capabilities(), *PLATFORMS], unless=str.isupper)]] = []  # Or variables.
    hosts: list[Annotated[str, AfterValidator(_one_host)]] = Field([], max_length=MAX_JOB_HOSTS)

    @property
    def text(self) -> str:
        """What its requests say."""
        return self.prompt or (f"Follow {', '.join(self.skills)}." if self.skills else f"Run {self.script}.")

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not (self.prompt or self.skills or self.script):
            raise ValueError("a job needs a prompt, skills or a script")
        return self

    @model_validator(mode="after")
    def _has_one_timing(self) -> Self:
        if bool(self.schedule) == bool(self.at):
            raise ValueError('a job has either a schedule, like "daily 09:00", or an `at`, like "2027-01-05 09:00"')
        return self


class SoulSettings(Table):
    role: Name = "helper"
    about: str = Field("", max_length=200)
    aliases: list[Name] = []
    enabled: bool = True
    tier: int = Field(3, ge=1, le=3)
    schedule: ScheduleText = "never"
    first_run: bool = False
    listens: list[Annotated[str, _one_of(list(TYPES))]] = []
    daily_tokens: int = Field(100_000, ge=0)
    daily_cost: float = Field(5.0, ge=0)
    timeout_seconds: float = Field(600, ge=1, le=86_400)
    max_iterations: int = Field(16, ge=1, le=500)
    memory_mb: int = Field(2048, ge=1024)
    identity: Name
    model: ModelSettings = ModelSettings()
    caps: Caps = Caps()
    env: dict[Variable, Value] = Field({}, max_length=200)  # For its commands.
    skills_off: list[Annotated[str, Field(min_length=1, max_length=200)]] = Field([], max_length=5000)
    tools_off: list[Annotated[str, Field(min_length=1, max_length=200)]] = Field([], max_length=1000)
    deliver: Annotated[str, _one_of([INBOX, *PLATFORMS, NOSTR])] = INBOX  # Its messages, where a task has no place.
    jobs: list[Job] = Field([], max_length=MAX_JOBS)
    options: Json = {}  # For its duty. Its soul.toml names the keys that exist.


class LocalCaps(Table):
    ask: list[Annotated[str, AfterValidator(str.lower)]] = ["*"]


class Local(Table):
    caps: LocalCaps = LocalCaps()


class Settings(Table):
    format: Literal[1] = 1
    timezone: Annotated[str, Field(max_length=64), AfterValidator(_check_zone)] = ""
    paths: Paths = Paths()
    model: ModelSettings = ModelSettings()
    budget: Budget = Budget()
    oversight: Oversight = Oversight()
    local: Local = Local()
    souls: dict[str, SoulSettings] = {}
    acp: AcpSettings = AcpSettings()
    activitypub: ActivityPubSettings = ActivityPubSettings()
    approvals: ApprovalSettings = ApprovalSettings()
    backup: Backup = Backup()
    changes: ChangeSettings = ChangeSettings()
    dashboard: DashboardSettings = DashboardSettings()
    folders: FolderSettings = {}
    gateway: GatewaySettings = GatewaySettings()
    helpers: HelperSettings = HelperSettings()
    hooks: list[EventHook] = []
    kapnet: KapnetSettings = KapnetSettings()
    learning: Learning = Learning()
    mcp: McpSettings = McpSettings()
    morning: Morning = Morning()
    nostr: NostrSettings = NostrSettings()
    objects: list[ForeignObject] = []
    ocapn: OcapnSettings = OcapnSettings()
    peers: PeerSettings = PeerSettings()
    rl: RlSettings = RlSettings()
    search: SearchSettings = SearchSettings()
    shell: ShellSettings = ShellSettings()

    @cached_property
    def fleet(self) -> dict[str, SoulSettings]:
        """Give the enabled souls, by tier."""
        enabled = ((name, soul) for name, soul in self.souls.items() if soul.enabled)
        return dict(sorted(enabled, key=lambda pair: (pair[1].tier, pair[0])))

    @cached_property
    def zone(self) -> tzinfo:
        """Give the time zone of the settings, or else that of the operator's environment."""
        try:
            if name := self.timezone or os.environ.get("TZ", "").lstrip(":"):
                return ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            pass
        try:
            with Path("/etc/localtime").open("rb") as file:
                return ZoneInfo.from_file(file)
        except (OSError, ValueError):
            return UTC

    @property
    def zone_variable(self) -> dict[str, str]:
        """Give commands the same zone. With no name they read /etc/localtime themselves."""
        return {"TZ": name} if (name := getattr(self.zone, "key", None)) else {}

    def soul_named(self, given: str) -> str:
        """Give a soul's proper name, from its name or alias in any letter case."""
        wanted = given.strip().lower()
        if wanted in self.fleet:
            return wanted
        for name, soul in self.fleet.items():
            if wanted in soul.aliases:
                return name
        if wanted in self.souls:
            raise UsageError(f"{wanted} is switched off; run `zoo config set souls.{wanted}.enabled true`")
        raise UsageError(f"there is no soul named {given[:40]!r}. {suggestion(wanted[:40], self.fleet)}")

    def model_for(self, soul: str) -> ModelSettings:
        return self.model.under(self.souls[soul].model)

    def model_name(self, soul: str) -> str:
        return self.model_for(soul).name or ""

    def peer_caps(self) -> dict[str, Json]:
        """Give the `caps` table of each peer."""
        return {holder(name): peer.caps.model_dump() for name, peer in self.peers.by_name.items()}
