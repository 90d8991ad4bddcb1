import json

import pytest

from bridges.model.keys import key_for
from identities.secrets import SecretStore
from prime.home.setup import initialise
from prime.importing import jobs
from prime.importing.adopt import Adoption
from prime.importing.config import is_secret
from prime.importing.hermes import find_profiles
from prime.importing.profile import read_profile
from prime.importing.toolsets import Toolsets
from prime.settings.load import load
from tests.support.backups import tree, write

JOBS = [
    {"name": "News", "prompt": "Read the news.", "schedule": {"kind": "cron", "expr": "0 9 * * *"}, "deliver": "chat"},
    {"prompt": "Look around.", "schedule": {"kind": "interval", "minutes": 240}, "repeat": {"times": None}},
    {"name": "Birthday", "prompt": "Call.", "schedule": {"kind": "once", "run_at": "2030-01-01T09:00"}},
]
COPIED = {
    "SOUL.md": "You are Clerk.",
    "STANDING_ORDERS.md": "Be brief.",
    "memories/MEMORY.md": "The operator drinks tea.",
    "self-improving/corrections.md": "No emoji.",
    "skills/office/filing/SKILL.md": "---\nname: filing\ndescription: Files things.\n---\nFile it.",
    "hooks/notify.yaml": "events: [run_end]\nurl: http://127.0.0.1:9/${ROOM}\n",
}
READ = {
    "config.yaml": "model: {provider: openrouter, default: some/model}\nagent: {max_turns: 40}\nterminal: {cwd: .}\n"
    "timezone: Asia/Tokyo\n",
    ".env": "OPENROUTER_API_KEY=made-up-model-key\nexport ROOM='the-lobby'\nTERMINAL_ENV=docker\n",
    "agent-config.yaml": "name: clerical\nforge: &f {token: made-up-forge-token, again: *f}\n",
    "cron/jobs.json": json.dumps({"jobs": JOBS}),
}
NO_TOOLS = Toolsets([], [], [], [])
UNUSED = {"state.db": "", "hooks/old/handler.py": "", "workspace/draft.txt": "", "logs/agent.log": ""}


@pytest.fixture
def profile(tmp_path):
    for name, text in (COPIED | READ | UNUSED).items():
        write(tmp_path / ".hermes/profiles/clerk" / name, text)
    return tmp_path / ".hermes/profiles/clerk"


def adopt(zoo, profile, soul="clerk"):
    initialise(zoo.home, print)
    return Adoption(zoo.home, profile, soul, dry_run=False).run()


def test_a_profile_becomes_a_soul_and_the_rest_is_listed(new_zoo, profile):
    (profile / "memories/link.md").symlink_to("../.env")
    write(profile.parent / "42/SOUL.md", "A name that no soul can have.")
    originals = tree(profile.parents[1])
    new_zoo.cli("import", "hermes", "--dry-run", "--only", "clerk")
    assert not new_zoo.home.root.exists()

    refused, report = new_zoo.lines("import", "hermes", status=1)
    assert "--as NAME" in refused["left"]["the whole profile"]
    assert set(report["left"]) == {
        "state.db",
        "workspace",
        "hooks/old",
        "memories/link.md",
        "logs",
        ".env: TERMINAL_ENV",
        "cron/jobs.json: job 1 (News)'s delivery to chat",
    }
    assert tree(profile.parents[1]) == originals
    assert {name: (new_zoo.roots.hermes_home("clerk") / name).read_text() for name in COPIED} == COPIED
    clerk = load(new_zoo.home).souls["clerk"]
    assert [job.schedule or job.at for job in clerk.jobs] == ["0 9 * * *", "every 4h", "2030-01-01 09:00"]
    assert [job.prompt[:4] for job in clerk.jobs] == ["Read", "Look", "Call"]
    assert load(new_zoo.home).timezone == "Asia/Tokyo"
    assert (clerk.model.name, clerk.max_iterations) == ("some/model", 40)
    assert (new_zoo.roots.kapnet / "identities/clerk/npub").exists()


def test_secrets_go_into_the_store_and_plain_settings_do_not_become_secrets(new_zoo, profile):
    report = adopt(new_zoo, profile)
    stored = SecretStore(new_zoo.roots.private, new_zoo.roots.kapnet).read()
    assert key_for(stored, "https://openrouter.ai/api/v1", "clerk") == "made-up-model-key"
    assert (stored["env clerk ROOM"], stored["config clerk forge.token"]) == ("the-lobby", "made-up-forge-token")
    assert stored["file clerk .env"] == READ[".env"]
    assert not {"docker", "clerical"} & set(stored.values())
    assert not [name for name, (content, *_) in tree(new_zoo.home.root).items() if b"made-up" in content]
    assert "made-up" not in repr(report)


@pytest.mark.parametrize(
    ("name", "is_one"),
    [(name, True) for name in "DB_PWD SLACK_HOOK AUTHORIZATION API_TOKENS APIKEY AUTH_HEADER GH_PAT".split()]
    + [(name, True) for name in "SLACK_WEBHOOK_PATH MCP_SECRET_PATH MINIMAX_API_TOKENS".split()]
    + [(name, False) for name in "GIT_AUTHOR_NAME MAX_TOKENS KEYWORDS TOKENIZER SSH_KEY_PATH AUTH_MODE PWD".split()],
)
def test_a_secret_is_known_by_its_name(name, is_one):
    assert is_secret(name, "made-up") == is_one


def test_a_password_that_is_a_plain_word_is_not_stored_to_garble_what_souls_write(new_zoo, profile):
    write(profile / ".env", "POSTGRES_PASSWORD=postgres\nDB_PWD=made-up-word\n")
    assert "plain word" in adopt(new_zoo, profile).left[".env: POSTGRES_PASSWORD"]
    stored = SecretStore(new_zoo.roots.private, new_zoo.roots.kapnet).read().values()
    assert "made-up-word" in stored and "postgres" not in stored


def test_a_secret_in_a_jobs_prompt_stays_out_of_the_settings(new_zoo, profile):
    write(profile / "cron/jobs.json", json.dumps({"jobs": [JOBS[0] | {"prompt": "Use made-up-model-key."}]}))
    assert any("the secret in the prompt" in what for what in adopt(new_zoo, profile).left)
    assert [job.prompt for job in load(new_zoo.home).souls["clerk"].jobs] == ["Use [secret]."]


def test_a_repeat_brings_back_no_secret_that_was_removed(new_zoo, profile):
    adopt(new_zoo, profile)
    new_zoo.cli("secrets", "remove", "env clerk ROOM")
    assert "env clerk ROOM" not in adopt(new_zoo, profile).secrets
    assert "env clerk ROOM" not in SecretStore(new_zoo.roots.private, new_zoo.roots.kapnet).read()


def test_a_repeat_keeps_what_the_operator_has_changed(new_zoo, profile):
    adopt(new_zoo, profile)
    settings = new_zoo.home.settings_file.read_text()
    edited = write(new_zoo.roots.hermes_home("clerk") / "SOUL.md", "Edited.")
    assert "is kept" in adopt(new_zoo, profile).left["SOUL.md"]
    assert (edited.read_text(), new_zoo.home.settings_file.read_text()) == ("Edited.", settings)


def test_a_built_in_soul_takes_the_identity_and_keeps_its_duty(new_zoo, profile):
    assert set(adopt(new_zoo, profile, "scribe").files) == set(COPIED)
    assert not (new_zoo.roots.hermes_home("scribe") / "soul.toml").exists()


def test_one_bad_file_costs_only_itself(new_zoo, profile):
    for name in ("config.yaml", "agent-config.yaml", "cron/jobs.json", "hooks/notify.yaml"):
        write(profile / name, "{made-up: [")
    write(profile / "memories/MEMORY.md", "Cut short.\0")
    write(profile / "IDENTITY.md", "Too long. " * 10_000)
    report = adopt(new_zoo, profile)
    broken = {"IDENTITY.md", "config.yaml", "agent-config.yaml", "cron/jobs.json", "hooks/notify.yaml"}
    assert broken | {"memories/MEMORY.md"} <= set(report.left)
    assert (set(report.files), "made-up" in repr(report)) == (set(COPIED), False)


def test_the_lines_of_env_that_set_nothing_are_named(tmp_path):
    write(tmp_path / ".env", 'A=1\n\nset B = 2\nC="made-up\nD="4"\nE=5\n')
    left = read_profile(tmp_path).left
    assert {".env: line 3", ".env: lines 4 to 5"} <= set(left) and "made-up" not in repr(left)


def test_one_profile_can_be_named(profile):
    assert find_profiles(profile) == find_profiles(profile.parent) == {"clerk": profile}


@pytest.mark.parametrize(
    "change",
    [
        *({"state": "completed"}, {"script": "../x.sh"}, {"script": "/bin/true"}, {"no_agent": True}),
        *({"repeat": {"times": 3}}, {"schedule": "0 9 * * * 2030"}, {"prompt": ""}),
    ],
)
def test_a_job_that_would_mean_something_else_is_left(change):
    carried, left = jobs.translate(json.dumps([JOBS[1] | change, 7]), NO_TOOLS)
    assert (carried, list(left)) == ([], ["job 1", "job 2"])


def one_job(change, toolsets=NO_TOOLS, home_platform=""):
    (carried,), left = jobs.translate(json.dumps([JOBS[1] | change]), toolsets, home_platform)
    return carried.job, left


@pytest.mark.parametrize("change", [{"enabled": False}, {"enabled": 0}, {"enabled": "false"}, {"state": "Paused"}])
def test_a_paused_job_arrives_paused(change):
    assert (one_job({})[0].enabled, one_job(change)[0].enabled) == (True, False)


@pytest.mark.parametrize(
    ("change", "deliver", "lost"),
    [
        ({"deliver": "local"}, "inbox", 0),
        ({"deliver": "origin"}, "discord", 0),
        ({"deliver": "origin", "origin": {"platform": "telegram", "chat_id": 7}}, "telegram", 0),
        ({"deliver": "Telegram:-100:17"}, "telegram", 1),
        ({"deliver": ["slack", "qqbot,telegram"]}, "qq", 2),
        ({"deliver": "whatsapp"}, "inbox", 1),
    ],
)
def test_a_job_keeps_its_platform_and_waits_for_it(change, deliver, lost):
    job, left = one_job(change, home_platform="discord")
    assert (job.deliver, len(left), deliver in job.needs) == (deliver, lost, deliver != "inbox")


def test_a_job_needs_its_own_toolsets_or_else_the_working_ones_of_its_profile():
    toolsets = Toolsets([], ["hermes-cli"], ["terminal", "code_execution"], ["notes"])
    assert one_job({}, toolsets)[0].needs == ["files", "model", "network", "search", "web"]
    assert one_job({"enabled_toolsets": ["search", "todo", "notes"]}, toolsets)[0].needs == ["mcp", "model", "search"]


def test_the_last_run_of_a_counted_job_is_a_one_off():
    job, _ = one_job({"repeat": {"times": 3, "completed": 2}, "next_run_at": "2030-01-01T09:00:00+01:00"})
    assert (job.schedule, job.at) == ("", "2030-01-01 09:00+01:00")


def test_a_prompt_finds_its_scripts_and_skills_and_any_other_path_of_hermes_is_named():
    job, left = one_job({"prompt": "Run ~/.hermes/scripts/a.py and /home/me/.hermes/profiles/x/skills/b/c.sh."})
    assert (job.prompt, left) == ("Run /scripts/a.py and /skills/own/b/c.sh.", {})
    assert list(one_job({"prompt": "Read ~/.hermes/notes.md."})[1]) == ["job 1's paths"]


def test_servers_of_one_name_are_shared_only_with_the_same_secrets(new_zoo, tmp_path):
    found = []
    for soul, token in {"one": "made-up-1", "two": "made-up-2", "three": "made-up-1"}.items():
        write(tmp_path / soul / "config.yaml", f"mcp_servers: {{db: {{command: cat, env: {{TOKEN: {token}}}}}}}")
        found += adopt(new_zoo, tmp_path / soul, soul).servers
    assert found == ["db", "db-2", "db"]


@pytest.mark.parametrize("minutes", [30, 30.0, "30"])
def test_an_interval_is_read_however_its_number_was_typed(minutes):
    assert one_job({"schedule": {"kind": "interval", "minutes": minutes}})[0].schedule == "every 30m"


def test_an_empty_config_has_the_defaults_of_hermes(new_zoo, profile):
    write(profile / "config.yaml", "# Nothing yet.\n")
    report = adopt(new_zoo, profile)
    assert (report.jobs, "config.yaml" in report.left) == (3, False)
    assert {"shell", "web", "memory"} <= {grant.setting[-1] for grant in report.grants}
