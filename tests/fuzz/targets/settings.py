"""What the operator writes or imports: settings, schedules, skills, hooks, tasks and Hermes profiles."""

import json
from dataclasses import asdict
from datetime import UTC
from functools import cache
from unittest.mock import patch
from zoneinfo import ZoneInfo

from bridges.authority.limits import Rate
from bridges.declare import capabilities
from bridges.host import persona
from bridges.host.paths import Home
from bridges.host.schedule import Schedule
from bridges.model.endpoint import Listing
from bridges.rl import task
from bridges.shell import recipes
from bridges.skills import directory as skills
from bridges.skills import fit
from prime.cli.commands.grants import value_of
from prime.deploy import firewall
from prime.event_hooks import find
from prime.importing import endpoints, jobs, model, profile
from prime.importing.adopt import Adoption
from prime.importing.toolsets import Toolsets
from prime.settings import edit, paths
from prime.settings import load as settings_load
from prime.settings.load import load
from prime.settings.roster import BUILT_IN
from prime.settings.schema import Settings
from tests.fuzz.harness import NOW, THEIRS, any_json, plain_json, scratch, target, text
from tests.fuzz.targets.nostr import YAML_WORDS
from tests.fuzz.targets.web import URL, URL_WORDS
from zoolib.folder import Folder
from zoolib.toml_text import parse_toml

TOML = """format = 1 # A comment.
[budget]
daily_tokens = 500_000
[souls.Querant]
schedule = "daily 06:00"
caps.files = { "wiki/research" = "rw" }
[[souls.Querant.jobs]]
schedule = 'every 4h'
prompt = \"""Sum up.\"""
"""
TOML_WORDS = [*"[ ] [[ ]] { } = . , \" ' a. 0x inf nan 2026-01-01 07:00:00 \\u0000 ~ #".split(), "0x" + "f" * 4000]
TABLES = [
    {"timezone": "Europe/Berlin", "paths": {"logs": "~/logs"}, "model": {"url": URL, "name": "m", "input_price": 1.5}},
    {"oversight": {"keep_days": 3, "max_runs": 2}, "dashboard": {"port": 0}, "local": {"caps": {"ask": ["sage"]}}},
    {"souls": {"querant": {"aliases": ["q"], "options": {"per_feed": 2}, "caps": {"web": ["*.example.org"]}}}},
    {"souls": {"sage": {"jobs": [{"schedule": "0 6 * * 1", "prompt": "p"}], "caps": {"files": {"wiki/a": "rw"}}}}},
    {"nostr": {"relays": ["wss://relay.example.org"], "proxy": "socks5://127.0.0.1:9050", "operator": THEIRS.npub}},
    {"peers": {"there": {"npub": THEIRS.npub, "qube": "work", "caps": {"ask": ["*"]}}}},
    {"hooks": [{"events": ["alert"], "url": f"{URL}/${{A}}", "headers": {"X-A": "b"}}]},
    {"mcp": {"servers": {"a": {"url": URL}, "b": {"command": ["b"], "read": ["/srv"], "env": {"A": "b"}}}}},
    {"ocapn": {"websocket": "127.0.0.1:7070"}, "objects": [{"name": "a", "sturdyref": "ocapn://a.unix/s/AA?path=b"}]},
    {"activitypub": {"url": "https://zoo.example.org", "listen": "[::1]:80", "actors": {"herald": {"askers": [URL]}}}},
    {"backup": {"git": "git@example.org:zoo.git", "schedule": "weekly mon 03:00", "tools": ["~/.a"], "keep": 2}},
]
# Reading the roster's files for each input would be most of the work.
with_known_defaults = patch.object(settings_load, "_defaults", cache(settings_load._defaults))


def toml(value):
    if isinstance(value, dict):
        return f"{{{', '.join(f'{toml(key)} = {toml(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value)


def lines_of(tables):
    return "\n".join(f"{toml(k)} = {toml(v)}" for k, v in tables.items()) if isinstance(tables, dict) else ""


def usable(settings, home):
    """Prime keeps the settings as JSON, and its commands go by the paths in them."""
    kept = settings.model_dump_json(exclude_unset=True)
    assert Settings.model_validate_json(kept).model_dump() == settings.model_dump()
    for root in vars(settings.paths.under(home)).values():
        assert b"\0" not in bytes(root)
    firewall.derive(plain := settings.model_dump(mode="json"), {})
    return plain


@target(bytes, TOML, words=TOML_WORDS, size=paths.MAX_FILE_BYTES)
@with_known_defaults
def zoo_toml(data):
    home = Home(scratch("home", {"zoo.toml": data}))
    return usable(load(home), home)


@target(any_json, *TABLES, words=[*URL_WORDS.split(), *Settings.model_fields, *capabilities(), "~", "ssh-"])
@with_known_defaults
def zoo_tables(tables):
    return usable(load(home := Home(scratch("bare")), lines_of(tables)), home)


@target(bytes, (BUILT_IN / "querant/soul.toml").read_bytes(), words=TOML_WORDS, size=paths.MAX_FILE_BYTES)
def soul_toml(data):
    home = Home(scratch("own", {"private/souls/own/soul.toml": data}))
    return usable(load(home), home)


@target(
    text,
    'souls.querant.caps.files."wiki/a"\nro',
    "souls.sage.jobs\n[{schedule = 'never', prompt = 'p'}]",
    'model\n{name = "m"}',
    "budget.daily_tokens\n1_000",
    words=[*TOML_WORDS, *"souls querant jobs caps paths hooks options".split()],
    size=128 << 10,
)
@with_known_defaults
def config_set(arguments):
    home = Home(scratch("edited", {"zoo.toml": TOML.encode()}))
    key, _, value = arguments.replace("\0", "").partition("\n")
    settings = edit.change(home, {edit.parse_key(key): edit.parse_value(value)})
    assert load(home).model_dump() == settings.model_dump()
    return [edit.get(settings, edit.parse_key(key))]


@target(text, "files {wiki = 'ro'}", 'web ["*.example.org"]', "publish [1]", words=[*capabilities(), *TOML_WORDS])
def grant_scope(arguments):
    key, _, value = arguments.partition(" ")
    if cls := capabilities().get(key):
        scope = cls.parse_scope(value_of(value))
        assert (
            cls.parse_scope(scope) == scope and cls.narrows(scope, scope) and cls.narrows(scope, cls.join(scope, scope))
        )
        return scope
    return None


@target(
    text,
    *("daily at 06:00", "weekly monday 3:00", "every 1h30m", "*/5 1-3,7 L * *", "0 0 * feb 5#2"),
    words="never every L W LW # / - , * 0 29 31 60 sun jan 7 5L",
    raises=ValueError,
    size=paths.MAX_FILE_BYTES,
)
def schedule(written):
    found = Schedule.parse(written)
    for zone in (UTC, ZoneInfo("Australia/Lord_Howe")):
        if (slot := found.next_after(NOW, zone)) is not None:
            assert slot > NOW and found.due(NOW, slot, zone) == (slot, 1)
    return asdict(found)


@target(text, "10/m", "5 / 1h30m", "1/2.5 days", words="w d h m s . / 0 mins")
def rate(written):
    found = Rate.parse(written)
    assert Rate.parse(str(found)).calls == found.calls
    assert found.seconds > 0
    return found


@target(
    bytes,
    "---\nname: notes\ndescription: Keeps notes.\ncapabilities: {web: [example.org], shell: true}\n---\nBody.\n",
    "---\nname: a\ndescription: Use it: often\n---\n",
    "---\ncapabilities: [shell]\n---\n",
    "---\nplatforms: [linux]\nrequired_environment_variables: [{name: A_KEY}]\nmetadata: {hermes: {tags: [a]}}\n---\n"
    "curl -H \"Authorization: Bearer $A_KEY\" -d 'a' https://api.a.org/b?c=$A_KEY\n",
    words=[*YAML_WORDS, "capabilities: ", "name: ", "curl ", " -d ", "skills/"],
    size=skills.MAX_FILE_BYTES,
)
def skill_file(data):
    skill = skills.read_skill(Folder(scratch("skills", {"a/SKILL.md": data})), "a/SKILL.md")
    return skill.as_json() | {"wants": asdict(skill.wants), "lacks": fit.lacks(skill, fit.Supplies())}


@target(bytes, "---\nname: a\n---\n<!-- Not sent. -->\nSent.", words="<!-- --> ---", size=persona.MAX_FILE_BYTES)
def persona_file(data):
    root = scratch("persona", {"private/souls/a/SKILL.md": data})
    return persona.persona(paths.roots_under(Home(root), {}), "a")


@target(
    bytes,
    f"name: a\nevents: [alert]\nurl: {URL}/${{A}}\nheaders:\n  X-A: ${{A}}\ntimeout_ms: 5\n",
    "events:\n- run_end\naction: log\npath: a.jsonl\n",
    words=[*YAML_WORDS, "${", "${A}"],
    size=find.MAX_FILE_BYTES,
)
def hook_file(data):
    return find._filled(find.read_hook(scratch("hooks", {"a.yaml": data}) / "a.yaml"), {"A": "b"}).model_dump()


@target(
    bytes,
    '[[cases]]\nprompts = ["p"]\nfiles."wiki/a.md" = "a"\nchecks = [{contains = "a", weight = 2, file = "wiki/a.md"}]',
    words=[*TOML_WORDS, "required = true", "lacks"],
    size=task.MAX_TASK_BYTES,
)
def rl_task(data):
    verdicts = [case.judge("a", str) for case in task.load_task(scratch("tasks", {"a.toml": data}), "a").cases]
    assert all(0 <= verdict["score"] <= 1 for verdict in verdicts)
    return verdicts


@target(plain_json, {"recipes": {"a": "make"}}, {"recipes": {"a": {"command": "make", "source": "wiki", "keep": 2}}})
def build_recipe(options):
    argv = recipes.find("forger", parse_toml(lines_of(options)), "a").argv
    assert "\0" not in "".join(argv), "no program can be given that"
    return argv


@target(
    text,
    {"jobs": [{"name": "a", "prompt": "p", "schedule": {"kind": "interval", "minutes": 90}, "deliver": "x"}]},
    [{"prompt": "p", "schedule": {"kind": "cron", "expr": "0 6 * * *"}, "repeat": {"times": None}}],
    words="once enabled state script",
    size=1 << 20,
)
def hermes_jobs(untrusted):
    carried, left = jobs.translate(untrusted, Toolsets([], ["hermes-cli"], [], ["notes"]))
    return [each.job.model_dump() for each in carried], left


CONFIG = f"model:\n  default: m\n  base_url: {URL}\n  api_key: ${{KEY}}\nagent: {{max_turns: 9}}\nother: 1\n"


def with_plain_catalog(function):
    """Asking Hermes about each new model would take a second."""

    def look_up(choice, key_start=""):
        return Listing(choice.url or "", hermes_name=choice.name or "")

    return patch.object(endpoints, "look_up", look_up)(patch.object(model, "look_up", look_up)(function))


@with_plain_catalog
def read_profile(name, data):
    found = profile.read_profile(scratch(name, {"config.yaml": CONFIG.encode()} | {name: data}))
    chain = found.model and repr(found.model)
    return name not in found.left and [list(found.secrets.items()), found.max_iterations, chain, found.left]


@target(bytes, CONFIG, words=[*YAML_WORDS, "provider: openai", "${"], raises=(), size=paths.MAX_FILE_BYTES)
def hermes_config(data):
    return read_profile("config.yaml", data)


@target(
    bytes,
    f"export KEY='a b' # c\nDB=pg://u:p@h/d\nOPENAI_BASE_URL=\"{URL}\\n\"\n",
    words=["=", ":", "://", "@", "'", '"', "\\", "#", "\n", " "],
    raises=(),
    size=profile.MAX_SECRET_FILE_BYTES,
)
def hermes_env(data):
    return read_profile(".env", data)


@target(
    bytes, "a:\n  token: b\n  more: [pg://u:p@h]\n", words=YAML_WORDS, raises=(), size=profile.MAX_SECRET_FILE_BYTES
)
def hermes_agent_config(data):
    return read_profile("agent-config.yaml", data)


PROFILE = {
    "model": {"default": "m", "provider": "custom:a", "context_length": 64000},
    "custom_providers": [{"name": "a", "base_url": "http://a.invalid/v1", "api_key": "${KEY}", "extra_body": {}}],
    "fallback_providers": [{"provider": "custom", "model": "n", "base_url": "http://b.invalid", "api_key": "${KEY}"}],
    "agent": {"max_turns": 9, "reasoning_effort": "low", "disabled_toolsets": ["web"]},
    "timezone": "Europe/Berlin",
}
CONNECTIONS = {
    "mcp_servers": {
        "a": {"command": "b", "args": ["--token", "${KEY}"], "env": {"A": "b"}, "tools": {"include": ["c"]}},
        "b": {"url": URL, "headers": {"Authorization": "Bearer ${KEY}"}, "timeout": 9},
    },
    "platforms": {"telegram": {"token": "1:a", "extra": {"base_url": "http://a.invalid/bot"}}},
    "platform_toolsets": {"cli": ["terminal", "a"]},
    "skills": {"disabled": ["a"]},
}
JOB = {"id": "a", "prompt": f"Read {URL}", "skills": ["a"], "deliver": "origin", "enabled_toolsets": ["web"]}
JOBS = [
    JOB | {"schedule": {"kind": "once", "run_at": "2030-01-01T09:00:00+01:00"}, "origin": {"platform": "telegram"}},
    {"script": "a.sh", "no_agent": True, "workdir": "a", "schedule": {"kind": "interval", "minutes": 5}},
]


@target(any_json, PROFILE, CONNECTIONS, {"jobs": JOBS}, words=[*URL_WORDS.split(), "${KEY}", "${", "~"], raises=())
@with_known_defaults
@with_plain_catalog
def hermes_import(tables):
    """A dry run. One bad value costs only itself, so nothing is refused."""
    given = json.dumps(tables).encode()
    files = {"config.yaml": given, "cron/jobs.json": given, ".env": b"KEY=abcdefgh12345\n"}
    report = Adoption(Home(scratch("bare")), scratch("profile", files), "a", dry_run=True).run()
    assert "abcdefgh12345" not in repr(report), "a secret is printed"
    return [found for found in (report.model, report.servers, report.jobs) if found] and asdict(report)
