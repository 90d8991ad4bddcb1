import json
from pathlib import Path

import pytest
import yaml

from bridges.manuals.catalog import BRIDGES
from bridges.manuals.render import folder_of, manual_of, render
from tests.support.zoo import until
from zoolib.text import to_json

ROOT = Path(__file__).parents[3]
CALLER = """
    import json

    def run(work):
        return json.dumps(work.call(work.request["method"], **work.request["arguments"]), separators=(",", ":"))
    """


def each(bridges):
    return pytest.mark.parametrize("bridge", bridges, ids=lambda bridge: bridge.name)


@each(BRIDGES)
def test_the_shipped_skill_matches_the_declaration(bridge):
    expected, shipped = render(bridge), (folder_of(bridge) / "SKILL.md").read_text()
    assert shipped == expected, "run `python -m bridges.manuals`"
    assert yaml.safe_load(shipped.split("---\n")[1])["name"] == f"hermes-{bridge.name}"


@each(BRIDGES)
def test_the_tests_that_it_names_exist(bridge):
    for name in (manual_of(bridge).round_trip, manual_of(bridge).denial):
        file, function = name.split("::")
        assert f"def {function}(" in (ROOT / file).read_text()


@each(BRIDGES)
def test_the_code_that_it_names_exists(bridge):
    paths = manual_of(bridge).code
    assert paths and [path for path in paths if not (ROOT / path).exists()] == []


def test_no_manual_is_left_without_a_bridge():
    assert set(ROOT.glob("bridges/manuals/hermes-*")) == set(map(folder_of, BRIDGES))


@pytest.fixture(scope="module")
def caller(zoo, model_server):
    model_server.reset()
    for soul in ("scribe", "sage"):
        zoo.ask(soul)
        until(lambda soul=soul: zoo.call("facts", pattern={"kind": "session", "soul": soul}))
    return zoo.add_soul("caller", CALLER)


def attempt(zoo, method, /, **arguments):
    run = zoo.run("caller", method=method, arguments=arguments)
    return run["error"] or run["reply"]


def test_a_memory_is_out_of_reach_once_revoked_and_its_fact_holds_no_text(caller):
    caller.call("grant", soul="caller", cap="memory", value=True)
    assert attempt(caller, "memory_save", name="owls", text="Owls hunt at dusk.") == '"saved in owls"'
    assert "dusk" in attempt(caller, "memory_search", query="owls")
    caller.call("revoke", soul="caller", cap="memory")
    assert "holds no capability" in attempt(caller, "memory_search", query="owls")
    (fact,) = until(lambda: caller.call("facts", pattern={"kind": "memory", "soul": "caller"}))
    assert "owls" in to_json(fact) and "dusk" not in to_json(fact)


@pytest.mark.parametrize("kind", ["session", "context", "schedule"])
def test_an_observer_sees_only_what_its_grant_names_and_cannot_change_it(caller, kind):
    standing = caller.call("facts", pattern={"kind": kind})
    assert {"scribe", "sage"} <= {fact["soul"] for fact in standing}
    scribes = next(fact for fact in standing if fact["soul"] == "scribe")
    scope = {"observe": [{"kind": kind, "soul": "scribe"}], "assert": [{"kind": kind, "soul": "scribe"}]}
    caller.call("grant", soul="caller", cap="dataspace", value=scope)
    assert {(fact["kind"], fact["soul"]) for fact in json.loads(attempt(caller, "fact_query"))} == {(kind, "scribe")}
    assert "may not assert" in attempt(caller, "fact_assert", fact=scribes | {"soul": "sage"})
    assert "no such fact" in attempt(caller, "fact_retract", fact=scribes)
    assert caller.call("facts", pattern=scribes) == [scribes]


@each([bridge for bridge in BRIDGES if manual_of(bridge).example])
def test_the_example_works_until_its_grant_is_revoked(caller, bridge):
    cap, example = manual_of(bridge).capability, manual_of(bridge).example
    caller.call("grant", soul="caller", cap=cap, value=example.scope)
    assert example.answer in attempt(caller, example.method, **example.arguments)
    caller.call("revoke", soul="caller", cap=cap)
    assert "holds no capability" in attempt(caller, example.method, **example.arguments)
