"""Skills as a soul meets them, in one real Zoo."""

import pytest

from tests.support.model import use


@pytest.fixture
def tool(zoo, model):
    def call(name, /, soul="sage", **arguments):
        model.play(use(name, **arguments), "Noted.")
        assert zoo.ask(soul)["outcome"] == "ok"
        return model.requests[-1].last

    return call


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_a_skill_is_turned_off_for_one_soul_and_on_again(zoo, model, tool):
    put(zoo.roots.fleet_skills / "sea/tides/skill.md", "---\ndescription: Reads tide tables.\n---\nLook at the moon.")
    zoo.cli("skills", "off", "Tides", "--soul", "sage")
    assert "moon" not in tool("skill_view", name="tides") and "tide tables" not in model.requests[-1].system
    assert "moon" in tool("skill_view", soul="scribe", name="tides")
    zoo.cli("skills", "on", "tides")
    assert "moon" in tool("skill_view", name="sea/tides") and "tide tables" in model.requests[-1].system
