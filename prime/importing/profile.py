"""Reads one Hermes profile, and accounts for everything in it: carried over, or left with a reason."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from identities.secrets import Mask, garbles_text
from prime.event_hooks.find import read_hook
from prime.importing.chats import OURS, ImportedChat, home_platform, read_chat
from prime.importing.config import Config, is_off, is_secret, names, whole_number
from prime.importing.files import read_environment, read_yaml, table, unread_lines
from prime.importing.jobs import ImportedJob, translate
from prime.importing.model import CONFIG_KEYS, ENTRY_KEYS, ImportedModel, read_model
from prime.importing.servers import ImportedServer, read_server
from prime.importing.toolsets import Toolsets, read_toolsets
from prime.importing.tree import Left, Source, Tree
from prime.importing.uses import Uses
from zoolib.errors import ZooError
from zoolib.folder import Folder
from zoolib.text import one_line

MAX_FILE_BYTES = 16 << 20
MAX_SECRET_FILE_BYTES = 256 << 10
JOBS = "cron/jobs.json"
_READ = ("config.yaml", ".env", "agent-config.yaml", "profile.yaml", JOBS, "profiles")
_NO_COUNTERPART = "the Zoo has its own settings for that, or none; see docs/settings.md"
_UNREAD = "that is no NAME=value, or a quote in it is not closed; mend it, and import again"
_ADVICE = {"web": "see `[search]` in docs/workbench.md", "approvals": "see `approve` in docs/capabilities.md"}


@dataclass
class Profile:
    place: Path
    left: Left = field(default_factory=Left)
    files: dict[str, Source] = field(default_factory=dict)
    secrets: dict[tuple[str, str], str] = field(default_factory=dict, repr=False)  # (kind, name): value.
    jobs: list[ImportedJob] = field(default_factory=list)
    about: str = ""
    max_iterations: int | None = None
    model: ImportedModel | None = None
    timezone: str = ""
    workdir: str = ""
    skills_off: list[str] = field(default_factory=list)
    chats: dict[str, ImportedChat] = field(default_factory=dict)  # By Hermes' name for the platform.
    servers: dict[str, ImportedServer] = field(default_factory=dict)
    toolsets: Toolsets = field(default_factory=lambda: Toolsets([], [], [], []))
    uses: Uses = field(default_factory=Uses)

    @property
    def all_toolsets(self) -> list[list[str]]:
        """Give the agent's toolsets, and those of each job that has a model."""
        of_jobs = [each.toolsets or self.toolsets.of_jobs for each in self.jobs if "model" in each.job.needs]
        return [self.toolsets.own, *of_jobs]


def read_profile(place: Path) -> Profile:
    profile, config = Profile(place), Config()
    left, tree = profile.left, Tree(place, profile.left, profile.files)
    tree.sort(_READ)
    if ".env" in tree.present:
        with left.leaving(".env"):
            profile.secrets["file", ".env"] = _text(place / ".env", MAX_SECRET_FILE_BYTES)
            config.environment = read_environment(place)
            left |= {f".env: {lines}": _UNREAD for lines in unread_lines(place)}
    if "config.yaml" in tree.present:
        with left.leaving("config.yaml"):
            if not isinstance(values := read_yaml(place / "config.yaml") or {}, dict):
                raise ZooError("it holds no table of settings")
            config.values = values
    _model(profile, config)
    _agent(profile, config)
    _skills(profile, config, tree)
    if "config.yaml" not in left:  # Or a slip in that file would offer every tool, and start a bot that is off.
        _chats_and_servers(profile, config)
        profile.toolsets = read_toolsets(config, profile.chats, list(profile.servers))
    if JOBS in tree.present:
        with left.leaving(JOBS):
            _jobs(profile, config)
    for name in profile.toolsets.unknown(name for each in profile.all_toolsets for name in each):
        left[f"toolset: {name}"] = "no soul has such tools"
    if "agent-config.yaml" in tree.present:
        with left.leaving("agent-config.yaml"):
            _agent_config(profile)
    if "profile.yaml" in tree.present:
        with left.leaving("profile.yaml"):
            profile.about = one_line(str(table(read_yaml(place / "profile.yaml")).get("description") or ""), 200)
    _check_memories(profile)
    _hooks(profile, config)
    _the_rest(profile, config)
    _mask_prompts(profile, config)
    profile.uses = Uses(profile.files, config.environment, profile.skills_off)
    return profile


def _text(file: Path, limit: int) -> str:
    """Read a file of settings, which may be a link into a folder of dotfiles."""
    real = Path(os.path.realpath(file))
    return Folder(real.parent).read_text(real.name, limit)


def _model(profile: Profile, config: Config) -> None:
    if not config.peek("model"):
        return
    with profile.left.leaving("config.yaml: model"):
        profile.model = read_model(profile.place)
        profile.left |= {f"config.yaml: {what}": why for what, why in profile.model.left.items()}
        keys = {key for pool in profile.model.keys.values() for key in pool}
        config.used_variables |= {name for name, value in config.environment.items() if value in keys}
    for key in (*CONFIG_KEYS, "agent.reasoning_effort", "agent.reasoning_overrides"):
        if config.take(*key.split(".")) and not profile.model:
            profile.left[f"config.yaml: {key}"] = "it carries over only with the model"
    if profile.model and table(config.peek("model")):
        for key in ENTRY_KEYS:
            config.take("model", key)
    else:
        config.take("model")


def _agent(profile: Profile, config: Config) -> None:
    if 1 <= (whole_number(config.peek("agent", "max_turns")) or 0) <= 500:
        profile.max_iterations = whole_number(config.take("agent", "max_turns"))
    with profile.left.leaving("config.yaml: timezone"):
        profile.timezone = config.variable("HERMES_TIMEZONE") or config.text("timezone")
    with profile.left.leaving("config.yaml: terminal.cwd"):
        written = [config.text("terminal", "cwd"), config.variable("TERMINAL_CWD"), config.variable("MESSAGING_CWD")]
        workdir = next((path for path in written if path not in ("", ".", "auto", "cwd")), "")
        if workdir and config.peek("terminal", "backend") not in (None, "", "local"):
            raise ZooError("it is a folder of a container or of another machine; see `zoo folders add`")
        profile.workdir = workdir
    for key, file in {"memory_enabled": "memories/MEMORY.md", "user_profile_enabled": "memories/USER.md"}.items():
        if is_off(config.take("memory", key)) and file in profile.files:
            del profile.files[file]
            profile.left[file] = f"memory.{key} switches it off in Hermes"


def _skills(profile: Profile, config: Config, tree: Tree) -> None:
    profile.skills_off = names(config.take("skills", "disabled"))
    profile.skills_off += names(config.take("skills", "platform_disabled", "cli"))
    for number, written in enumerate(names(config.take("skills", "external_dirs")), 1):
        with profile.left.leaving(f"config.yaml: skills.external_dirs {number}"):
            folder = profile.place / os.path.expanduser(config.filled(written.replace("${HOME}", "~")))
            tree.add_skills(Path(os.path.realpath(str(folder).replace("\0", ""))))


def _chats_and_servers(profile: Profile, config: Config) -> None:
    for name in OURS:
        with profile.left.leaving(f"chat: {name}"):
            if chat := read_chat(config, profile.place, name):
                profile.chats[name] = chat
    if servers := {str(name): server for name, server in table(config.peek("mcp_servers")).items()}:
        config.values["mcp_servers"] = servers  # YAML reads a name like 12306 as a number.
    for name in servers:
        with profile.left.leaving(f"MCP server: {name}"):
            profile.servers[name] = read_server(config, name)
        if name not in profile.servers:
            config.take("mcp_servers", name)


def _jobs(profile: Profile, config: Config) -> None:
    text = _text(profile.place / JOBS, MAX_FILE_BYTES)
    if "config.yaml" in profile.left:
        raise ZooError("config.yaml says which tools its jobs need; mend that, and import again")
    operator = chat.operator if (chat := profile.chats.get("telegram")) else ""
    profile.jobs, left = translate(text, profile.toolsets, home_platform(config), operator)
    profile.left |= {f"{JOBS}: {label}": why for label, why in left.items()}


def _check_memories(profile: Profile) -> None:
    for path, source in profile.files.items():
        if path.startswith("memories/") and path.endswith(".md"):
            try:
                source.folder.read_text(source.path, MAX_FILE_BYTES)
            except ZooError as error:
                profile.left[path] = f"it is copied, but reaches no prompt until it is mended: {error}"


def _hooks(profile: Profile, config: Config) -> None:
    for path in [path for path in profile.files if path.startswith("hooks/")]:
        try:
            text = profile.files[path].folder.read(path, MAX_FILE_BYTES)
            for name in [name for name in config.environment if f"${{{name}}}".encode() in text]:
                profile.secrets["env", name] = config.variable(name)
            read_hook(profile.place / path)
        except ZooError as error:
            profile.left[path] = f"it is copied, but stays off until it is mended: {error}"


def _the_rest(profile: Profile, config: Config) -> None:
    for key in config.unused():
        profile.left.setdefault(f"config.yaml: {key}", _ADVICE.get(key, _NO_COUNTERPART))
    for name, value in config.environment.items():
        why = "commands and scripts get only the variables of `zoo config set souls.NAME.env.VARIABLE`"
        if is_secret(name, value) and garbles_text(value):
            why = "it is a plain word or number, and the Zoo would blank it in all that souls read and write"
        elif is_secret(name, value):
            profile.secrets["env", name] = value
            why = "it is stored, but no command or script gets it; see `zoo skills list`, or `zoo secrets set --host`"
        if name not in config.used_variables:
            profile.left[f".env: {name}"] = why


def _mask_prompts(profile: Profile, config: Config) -> None:
    """Keep the secrets of .env out of zoo.toml. No model would be shown them there."""
    secrets = (value for name, value in config.environment.items() if is_secret(name, value))
    (mask := Mask()).learn(value for value in secrets if not garbles_text(value))
    for each in profile.jobs:
        if (prompt := mask(each.job.prompt)) != each.job.prompt:
            each.job = each.job.model_copy(update={"prompt": prompt})
            why = "it is blanked; have the Zoo add it to requests with `zoo secrets set NAME --host HOST`"
            profile.left[f"{JOBS}: the secret in the prompt of {each.label}"] = why


def _agent_config(profile: Profile) -> None:
    file = profile.place / "agent-config.yaml"
    profile.secrets["file", file.name] = _text(file, MAX_SECRET_FILE_BYTES)
    for name, value in _leaves(read_yaml(file), "", seen=set()):
        if is_secret(name, value) and not garbles_text(value):
            profile.secrets["config", name] = value


def _leaves(value: object, name: str, seen: set[int]) -> Iterator[tuple[str, str]]:
    """Yield each string with its dotted name. `seen` is for YAML's aliases, which can repeat a table without end."""
    if isinstance(value, str) and value:
        yield name, value
    elif isinstance(value, dict | list) and id(value) not in seen:
        seen.add(id(value))
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, f"{name}.{key}".lstrip("."), seen)
