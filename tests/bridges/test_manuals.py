from pathlib import Path

import pytest
import yaml

from bridges.declare import built_bridges
from bridges.manuals.render import folder_of, manual_of, render
from identities.text import to_json
from tests.support.zoo import until

ROOT = Path(__file__).parents[2]
WRITTEN = [bridge for bridge in built_bridges() if (folder_of(bridge) / "manual.toml").exists()]
CALLER = """
    import json

    def run(work):
        return json.dumps(work.call(work.request["method"], **work.request["arguments"]), separators=(",", ":"))
    """


def each(bridges):
    return pytest.mark.parametrize("bridge", bridges, ids=lambda bridge: bridge.name)


@each(built_bridges())
def test_the_shipped_skill_matches_the_declaration(bridge):
    expected, shipped = render(bridge), (folder_of(bridge) / "SKILL.md").read_text()
    assert shipped == expected, "run `python -m bridges.manuals`"
    assert yaml.safe_load(shipped.split("---\n")[1])["name"] == f"hermes-{bridge.name}"


@each(WRITTEN)
def test_the_tests_that_it_names_exist(bridge):
    for name in (manual_of(bridge).round_trip, manual_of(bridge).denial):
        file, function = name.split("::")
        assert f"def {function}(" in (ROOT / file).read_text()


def test_no_manual_is_left_without_a_bridge():
    assert set(ROOT.glob("bridges/manuals/hermes-*")) == set(map(folder_of, WRITTEN))


@pytest.fixture(scope="module")
def caller(zoo, model_server):
    model_server.reset()
    zoo.ask("scribe")
    until(lambda: zoo.call("facts", pattern={"kind": "session"}))
    return zoo.add_soul("caller", CALLER)


@each([bridge for bridge in WRITTEN if manual_of(bridge).example])
def test_the_example_works_until_its_grant_is_revoked(caller, bridge):
    cap, example = manual_of(bridge).capability, manual_of(bridge).example
    caller.call("grant", soul="caller", cap=cap, value=example.scope)
    run = caller.run("caller", method=example.method, arguments=example.arguments)
    assert example.answer in run["reply"], to_json(run)
    caller.call("revoke", soul="caller", cap=cap)
    assert "holds no capability" in caller.run("caller", method=example.method, arguments=example.arguments)["error"]
