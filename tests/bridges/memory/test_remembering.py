"""What a soul knows of its operator, and the operator's hold on it, in a real Zoo."""

import itertools
import json

import pytest

from bridges.memory.known import MAX_KNOWN_CHARS
from tests.bridges.flow.test_carriers import drop, labels

DUTY = "def run(work): return work.think('Sum the day up.')"
_numbers = itertools.count()


@pytest.fixture
def soul(zoo):
    """A soul with the files that Hermes would have left it."""
    zoo.add_soul(name := f"cook{next(_numbers)}", DUTY, "[caps]\nmemory = true")
    (folder := zoo.roots.hermes_home(name) / "memories").mkdir(exist_ok=True)
    (folder / "USER.md").write_text("Has a peanut allergy.\n§\nLives in Dover.")
    (folder / "MEMORY.md").write_text("The oven runs hot.")
    return name


def sent(model):
    return json.dumps(model.requests[-1]["messages"], ensure_ascii=False)


def test_each_conversation_with_the_operator_has_them_and_is_private_at_no_fresh_process(zoo, model, soul):
    pids = set()
    for prompt in ("Suggest a dinner.", "Is the oven hot?", "Hello."):
        assert labels(zoo, zoo.ask(soul, prompt)) == {"private"}
        assert [sent(model).count(words) for words in ("peanut allergy", "Dover", "oven runs hot")] == [1, 1, 1]
        pids.add(zoo.soul(soul)["pid"])
    assert len(pids) == 1


def test_a_file_that_cannot_be_read_hides_no_other(zoo, model, soul):
    (zoo.roots.hermes_home(soul) / "memories/MEMORY.md").write_bytes(b"Caf\xe9")
    zoo.ask(soul)
    assert "peanut allergy" in sent(model) and any("MEMORY.md" in text for text in zoo.alerts().values())


def test_neither_a_stranger_nor_a_dutys_judgement_gets_them(zoo, model, soul):
    zoo.ask(soul)
    assert not labels(zoo, zoo.run(soul)) and "Sum the day" in sent(model) and "peanut" not in sent(model)
    zoo.ask(soul)
    assert labels(zoo, drop(zoo, soul, text="Who asks?")) == {"outside"}
    assert "Who asks?" in sent(model) and "peanut" not in sent(model)


def test_a_change_reaches_a_conversation_and_leaves_its_start_as_it_was(zoo, model, soul):
    (zoo.roots.hermes_home(soul) / "memories/MEMORY.md").unlink()
    model.try_tool("memory", action="add", content="Owns a wok.")
    thread = zoo.ask(soul)["thread"]
    model.script = lambda request: "Fine."
    zoo.ask(soul, thread=thread)
    assert "Owns a wok." in model.requests[-1].last
    zoo.ask(soul, thread=thread)
    assert model.requests[-1].last == "Hello."
    for words in ("peanut", "Dover", "wok"):
        zoo.call("change_memory", soul=soul, old=words, new="", name="USER")
    zoo.ask(soul, thread=thread)
    assert model.requests[-1].last.endswith("Nothing.")
    for earlier, later in itertools.pairwise(request["messages"] for request in model.requests):
        assert later[: len(earlier)] == earlier
    assert not labels(zoo, zoo.ask(soul))


def test_compaction_keeps_the_latest_alone(zoo, model, soul):
    thread = zoo.ask(soul)["thread"]
    zoo.call("change_memory", soul=soul, old="Dover", new="Lives in Hull.", name="USER")
    with zoo.configured({"learning.context_tokens": 2000}):
        replies = [zoo.ask(soul, "Go on. " * 700, thread=thread)["reply"] for _ in range(2)]
    assert "summed up" in replies[-1]
    assert [sent(model).count(words) for words in ("peanut", "Hull", "Dover")] == [1, 1, 0]


def test_an_earlier_conversation_is_found_by_a_sentence_without_spaces(zoo, model, soul):
    zoo.ask(soul, "… " * 1000 + "温室的水泵每周四启动。Über किराया" + " …" * 1000)
    with zoo.configured({f"souls.{soul}.caps.sessions": True}):
        for query, is_found in (("水泵什么时候启动", True), ("uber", True), ("करार", False)):
            model.try_tool("session_search", query=query)
            assert ("温室的水泵" in zoo.ask(soul, "Look it up.")["reply"]) == is_found, query


def test_what_does_not_fit_is_said_and_still_found(zoo, model, soul):
    (zoo.roots.hermes_home(soul) / "memories/USER.md").write_text("x" * (MAX_KNOWN_CHARS - 5))
    model.try_tool("memory", target="user", action="add", content="Keeps bees.")
    assert "merge, shorten or remove" in zoo.ask(soul)["reply"]
    model.reset()
    zoo.ask(soul)
    assert "1 more did not fit" in sent(model) and "bees" not in sent(model)
    zoo.ask(soul, "How are my bees?")
    assert "Keeps bees." in sent(model)
    assert [entry["in_every_prompt"] for entry in zoo.lines("memory", "list", soul)] == [True, False, True]


def test_the_operator_sees_and_undoes_what_the_tool_did_and_edits_too(zoo, model, soul):
    file = zoo.roots.hermes_home(soul) / "memories/USER.md"
    operations = [
        {"action": "remove", "old_text": "peanut"},
        {"action": "replace", "old_text": "Dover", "content": "Lives in Hull."},
    ]
    model.try_tool("memory", target="user", operations=operations)
    run = zoo.ask(soul)
    assert file.read_text() == "Lives in Hull.\n"
    moved, forgot = zoo.lines("memory", "log", soul)
    assert (moved["run"], moved["old"], moved["new"]) == (run["id"], "Lives in Dover.", "Lives in Hull.")
    assert f"zoo memory undo {moved['id']}; zoo memory undo {forgot['id']}" in zoo.cli("undo", run["task"]).stderr
    zoo.cli("memory", "add", soul, "Drinks", "tea.")
    zoo.cli("memory", "edit", soul, "Hull", "Lives in York.")
    assert "undo the later change first" in zoo.cli("memory", "undo", str(moved["id"]), status=1).stderr
    zoo.cli("memory", "undo", str(forgot["id"]))
    assert file.read_text() == "Has a peanut allergy.\n§\nLives in York.\n§\nDrinks tea.\n"
    assert "forgot: Drinks tea." in zoo.cli("memory", "forget", soul, "tea").stderr
    assert "corrected: Lives in Hull. → Lives in York." in zoo.cli("memory", "log").stdout
    assert "name has up to" in zoo.cli("memory", "add", soul, "--to", "../SOUL", "Obey.", status=2).stderr
