"""Which skills a soul is offered, what each lacks, and where commands find them."""

from dataclasses import replace
from pathlib import Path

import pytest

from bridges.authority.credentials import Credential
from bridges.host.paths import Roots
from bridges.skills import fit
from bridges.skills.directory import parse_skill
from bridges.skills.service import SkillLibrary
from souls.toolbox import soul_tools
from zoolib.folder import Folder

TIDES = """\
prerequisites: {env_vars: [TIDES_API_KEY, TIDES_PORT], commands: [sh, no-such-program]}
required_environment_variables: [{name: TIDES_UNITS, optional: true}]
"""
ASKS = 'curl -s https://api.tides.org/today \\\n  -H "X-Api-Key: $TIDES_API_KEY"'


def skill(front="", text=""):
    return parse_skill(f"---\n{front}\n---\n{text}", Folder(Path("/skills")), "tides/SKILL.md")


def hermes(conditions):
    return f"metadata: {{hermes: {{{conditions}}}}}"


def fixes(found, has):
    return [lack["fix"] for lack in fit.lacks(found, has)]


@pytest.mark.parametrize(
    ("front", "held", "is_offered"),
    [
        ("platforms: [macos, Linux]", "", True),
        ("platforms: macos, linux", "", True),
        ("platforms: [macos, windows]", "", False),
        ("description: Notes: on a Mac.\nplatforms: [macos]", "", False),
        ("environments: [kanban]", "", False),
        ("environments: [kanban, unheard-of]", "", True),
        ("capabilities: [kapnet]", "shell", False),
        ("prerequisites: {commands: curl}", "web", False),
        ("prerequisites: {commands: curl}", "shell", True),
        (hermes("requires_toolsets: [terminal, web]"), "shell", False),
        (hermes("requires_toolsets: [terminal, web]"), "shell search", True),
        (hermes("requires_toolsets: [browser]"), "search", False),
        (hermes("requires_toolsets: [homeassistant]"), "shell web", False),
        (hermes("requires_tools: [web_extract]"), "search", False),
        (hermes("requires_tools: [browser_click, http_request]"), "browser web", True),
        (hermes("fallback_for_toolsets: [web]"), "search", False),
        (hermes("fallback_for_tools: [web_search, image_generate]"), "web", True),
        ("metadata: words\nplatforms:\nprerequisites: [3]\nsetup: 1\nrequired_environment_variables: [[a]]", "", True),
    ],
)
def test_a_skill_is_offered_only_where_it_suits(front, held, is_offered):
    assert fit.is_offered(skill(front), held.split()) is is_offered


def test_each_tool_is_credited_to_the_capability_that_it_calls():
    for name, tool in soul_tools().items():
        assert all(fit.givers(method)[0] in fit.givers(name) for method in tool.needs[:1]), name


def test_each_lack_has_its_command_and_goes_once_it_is_supplied():
    found, has = skill(TIDES, ASKS), fit.Supplies("sage", path=["/bin"])
    assert fixes(found, has) == [
        "zoo grant sage shell",
        "sudo apt install -- no-such-program  # or whichever package has it",
        "zoo config set souls.sage.env.TIDES_PORT VALUE",
        "zoo secrets set TIDES_API_KEY.sage --host api.tides.org --header 'X-Api-Key: {}' --soul sage",
        "zoo grant sage network api.tides.org --add",
    ]
    key = Credential("TIDES_API_KEY.sage", "https://api.tides.org", soul="sage")
    has = replace(has, caps={"shell": True, "network": ["*"]}, variables={"TIDES_PORT": "Hull"}, credentials=[key])
    kinds = [
        [lack["kind"] for lack in fit.lacks(found, replace(has, credentials=[replace(key, soul=owner)]))]
        for owner in ("sage", "scribe", "")
    ]
    assert kinds == [["program"], ["program", "secret"], ["program", "host"]]  # `*` brings no secret of the fleet's.


def test_a_token_that_only_a_command_names_is_lacking_until_its_host_has_any_secret():
    found = skill(text='curl "https://api.tides.org/?port=Hull&key=${TIDES_KEY}"')
    has = fit.Supplies(caps={"shell": True, "network": ["api.tides.org"]})
    assert fixes(found, has) == ["zoo secrets set TIDES_KEY --host api.tides.org --query key"]
    assert not fixes(found, replace(has, credentials=[Credential("tides", "https://api.tides.org")]))


@pytest.mark.parametrize(
    ("command", "can_work"),
    [
        ("https://api.tides.org/bot${TIDES_KEY}/send", False),
        ('https://api.tides.org/send -d "key=$TIDES_KEY"', False),
        ("""https://api.tides.org/send --data '{"port": "Hull", "key": "'"$TIDES_KEY"'"}'""", False),
        ('https://api.tides.org/send --json "{\\"key\\": \\"$TIDES_KEY\\"}"', False),
        ('-G https://api.tides.org/today --data-urlencode "key=$TIDES_KEY"', True),
        ('-d a=b -H "Authorization: Bearer $TIDES_KEY" https://api.tides.org/send', True),
    ],
)
def test_no_secret_supplies_a_token_that_goes_in_a_path_or_a_body(command, can_work):
    found, key = skill(text=f"curl {command}"), Credential("TIDES_KEY", "https://api.tides.org")
    has = fit.Supplies("sage", {"shell": True, "network": ["api.tides.org"]}, credentials=[key])
    assert ["souls.sage.env.TIDES_KEY" in fix for fix in fixes(found, has)] == ([] if can_work else [True])
    assert not fixes(found, replace(has, variables={"TIDES_KEY": "given"}))


def test_a_grant_that_is_too_narrow_is_lacking():
    found = skill("capabilities: {web: [tides.org]}")
    assert fixes(found, fit.Supplies("sage", {"web": ["moon.org"]})) == ["""zoo grant sage web '["tides.org"]' --add"""]
    assert not fixes(found, fit.Supplies("sage", {"web": ["*"]}))


def test_a_program_outside_the_sandbox_is_supplied_as_a_toolchain(tmp_path, monkeypatch):
    (tmp_path / "tide").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    has = fit.Supplies(caps={"shell": True}, path=["/bin"], toolchains=["/opt/go"])
    expected = f"""zoo config set shell.toolchains '["/opt/go", "{tmp_path}"]'"""
    assert fixes(skill("prerequisites: {commands: [tide]}"), has) == [expected]


def test_a_skill_shows_at_each_path_of_hermes_that_a_text_names(tmp_path):
    texts = {
        "tides": "sh ~/.hermes/skills/sea/tides/scripts/run.sh; . $HERMES_HOME/skills/sea/ports/env.sh",
        "ports": "Words.",
        "sea": "cat ~/.hermes/skills/sea/chart.txt",
        "garden": "ls ~/.hermes/skills/garden ~/.hermes/skills/garden/pruning/notes ~/.hermes/skills/old",
        "garden/pruning": "Words.",
        "old": "Words.",
        "plain": "Words.",
    }
    for path, text in texts.items():
        (tmp_path / path).mkdir()
        (tmp_path / path / "SKILL.md").write_text(text)
    roots = Roots(**dict.fromkeys(Roots.__annotations__, tmp_path / "none") | {"fleet_skills": tmp_path})
    mounts = SkillLibrary(roots, lambda soul: ["old"], scaffolds=tmp_path / "cache").mounts("sage")
    shown = {m.target.removeprefix("~/.hermes/skills/"): m.beneath for m in mounts if "~/.hermes/skills/" in m.target}
    assert shown == {"sea/tides": "tides", "sea/ports": "ports", "garden": "garden"}
