"""Reads one Hermes profile, and accounts for everything in it: carried over, or left with a reason."""

import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bridges.host import persona
from prime.event_hooks.find import read_hook
from prime.home.furnish import IDENTITY_FILES
from prime.importing import jobs
from prime.importing.files import read_config, read_environment, read_yaml
from prime.importing.model import CONFIG_KEYS, ImportedModel, read_model
from prime.settings.schema import Job
from zoolib.errors import ZooError
from zoolib.folder import Folder
from zoolib.text import one_line

MAX_FILE_BYTES = 16 << 20
MAX_SECRET_FILE_BYTES = 256 << 10
_COPIED = re.compile(r"(memories|self-improving|skills)/.+|hooks/[^/]+\.ya?ml", re.DOTALL)
_ENTERED = ("memories", "self-improving", "skills", "hooks", "cron")
_CHAFF = re.compile(r"\..*|.*\.lock|__pycache__|logs|.*cache|.*-wal|.*-shm|.*\.pid")
_REASONS = {
    "sessions": "conversations stay with Hermes",
    "state.db": "conversations stay with Hermes",
    "auth.json": "only the model's API keys carry over; sign-ins stay with Hermes, so see `zoo model login`",
    "plugins": "a soul loads no plugins",
    "hooks": "only event hooks in YAML carry over, not handlers in Python",
}
# The Zoo blanks every stored secret wherever it appears, so a plain setting such as `docker` must not become one.
_SECRET_NAME = re.compile(r"key|token|secret|pass|auth|credential|webhook|nsec|cookie|dsn|(\b|_)pat\b", re.IGNORECASE)
_SECRET_VALUE = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])[\w+=-]{32,}|\w+://[^/:]*:[^/@]*@(?s:.*)")


@dataclass
class Profile:
    files: dict[str, int] = field(default_factory=dict)  # Path: mode.
    secrets: dict[tuple[str, str], str] = field(default_factory=dict, repr=False)  # (kind, name): value.
    jobs: list[Job] = field(default_factory=list)
    max_iterations: int | None = None
    model: ImportedModel | None = None
    left: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def leaving(self, what: str) -> Iterator[None]:
        """Note a failure of the block as a reason for leaving `what`, so that one bad file costs only itself."""
        try:
            yield
        except ZooError as error:
            self.left[what] = str(error)


def read_profile(place: Path) -> Profile:
    profile, folder = Profile(), Folder(place)
    readers = {
        "config.yaml": _config,
        ".env": _environment,
        "agent-config.yaml": _agent_config,
        "cron/jobs.json": _jobs,
    }
    paths = dict(_walk(folder, "", profile))
    for path, mode in paths.items():
        if not stat.S_ISREG(mode) and not stat.S_ISDIR(mode):
            profile.left[path] = "it is a link or a special file; copy what it points to by hand"
        elif path in IDENTITY_FILES:
            with profile.leaving(path):  # One that cannot go into a prompt would fail every turn.
                folder.read_text(path, persona.MAX_FILE_BYTES)
                profile.files[path] = mode
        elif stat.S_ISREG(mode) and _COPIED.fullmatch(path):
            profile.files[path] = mode
        elif path not in readers:
            profile.left[path] = _REASONS.get(path.split("/")[0], "the Zoo has no use for it")
    for path in [path for path in profile.files if path.startswith("hooks/")]:
        try:
            read_hook(place / path)
        except ZooError as error:
            profile.left[path] = f"it is copied, but stays off until it is mended: {error}"
    for path, reader in readers.items():
        if path in paths and path not in profile.left:
            with profile.leaving(path):
                reader(folder, profile)
    return profile


def _walk(folder: Folder, path: str, profile: Profile) -> Iterator[tuple[str, int]]:
    for name in sorted(folder.names(path)):
        child = f"{path}/{name}".lstrip("/")
        is_chaff = _CHAFF.fullmatch(name) if not path else name.startswith(".") or name.endswith((".lock", "pycache__"))
        if child == ".env" or not is_chaff:
            with profile.leaving(child):
                mode = folder.stat(child).st_mode
                if stat.S_ISDIR(mode) and (child in _ENTERED or _COPIED.fullmatch(child)):
                    yield from _walk(folder, child, profile)
                elif not stat.S_ISDIR(mode) or folder.names(child):
                    yield child, mode


def _config(folder: Folder, profile: Profile) -> None:
    config = read_config(folder.root)
    if config.pop("model", None):
        with profile.leaving("config.yaml: model"):
            profile.model = read_model(folder.root)
            profile.left |= {f"config.yaml: {what}": why for what, why in profile.model.left.items()}
            config = {key: value for key, value in config.items() if key not in CONFIG_KEYS}
    agent = config.get("agent")
    if isinstance(agent, dict) and type(agent.get("max_turns")) is int and 1 <= agent["max_turns"] <= 500:
        profile.max_iterations = agent.pop("max_turns")
    if isinstance(agent, dict) and profile.model:
        config["agent"] = {key: value for key, value in agent.items() if not str(key).startswith("reasoning_")}
    if zone := config.pop("timezone", None):
        advice = f"jobs run in the Zoo's time zone; see that `zoo config get timezone` is {one_line(str(zone), 60)}"
        profile.left["config.yaml: timezone"] = advice
    if unused := [str(key) for key, value in config.items() if value and not str(key).startswith("_")]:
        profile.left[f"config.yaml: {', '.join(unused)}"] = "a soul's tools come from its grants; see `zoo grant`"


def _environment(folder: Folder, profile: Profile) -> None:
    profile.secrets["file", ".env"] = folder.read_text(".env", MAX_SECRET_FILE_BYTES)
    hooks = b"".join(folder.read(path, MAX_FILE_BYTES) for path in profile.files if path.startswith("hooks/"))
    for name, value in read_environment(folder.root).items():
        if _is_secret(name, value) or f"${{{name}}}".encode() in hooks:
            profile.secrets["env", name] = value


def _agent_config(folder: Folder, profile: Profile) -> None:
    profile.secrets["file", "agent-config.yaml"] = folder.read_text("agent-config.yaml", MAX_SECRET_FILE_BYTES)
    for name, value in _leaves(read_yaml(folder.root / "agent-config.yaml"), "", seen=set()):
        if _is_secret(name, value):
            profile.secrets["config", name] = value


def _jobs(folder: Folder, profile: Profile) -> None:
    profile.jobs, left = jobs.translate(folder.read_text("cron/jobs.json", MAX_FILE_BYTES))
    profile.left |= {f"cron/jobs.json: {label}": why for label, why in left.items()}


def _is_secret(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(name.rpartition(".")[2]) or _SECRET_VALUE.fullmatch(value))


def _leaves(value: object, name: str, seen: set[int]) -> Iterator[tuple[str, str]]:
    """Yield each string with its dotted name. `seen` is for YAML's aliases, which can repeat a table without end."""
    if isinstance(value, str) and value:
        yield name, value
    elif isinstance(value, dict | list) and id(value) not in seen:
        seen.add(id(value))
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, f"{name}.{key}".lstrip("."), seen)
