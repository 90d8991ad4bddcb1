"""What the operator says, and what follows from it, stays out of the shared folder."""

import json

import pytest

from tests.support.learning import append, holding
from tests.support.model import Raw, use
from tests.support.site import Site
from tests.support.zoo import until

DIARY = """
    def on_request(work, signal):
        text = work.memory["last"] = signal["data"]["text"]
        if "fail" in text:
            raise ValueError(text)
        work.send("alert", "scribe", text=text)
        work.send("request", "sage", text=text)
        return text
    """


@pytest.fixture
def leaks(zoo):
    """The shared files that hold a word, once the souls that write reports have run and the copies have caught up."""

    def leaks(word):
        zoo.settle()
        for soul, data in (("sage", {"weekly": True}), ("warden", {}), ("courier", {}), ("sentry", {}), ("scribe", {})):
            zoo.run(soul, **data)
        last = zoo.send("heartbeat")["id"]
        until(lambda: holding(zoo.shared / "signals", last))
        zoo.call("ready")
        return holding(zoo.shared, word)

    return leaks


def test_a_conversation_and_the_signals_that_follow_from_it(zoo, model, leaks):
    model.script = lambda request: "About quince." if "quince" in request.last else "Fine."
    zoo.add_soul("diary", DIARY, 'caps.ask = ["scribe", "sage"]')
    assert zoo.ask("diary", "My quince letter.")["outcome"] == "ok"
    assert leaks("quince") == []
    assert sum("quince" in json.dumps(signal["data"]) for signal in zoo.lines("signals", "-n", 500)) == 5
    assert "**alert** from diary: (in a private conversation)" in (zoo.shared / "wiki/log.md").read_text()
    assert zoo.call("inspect", soul="diary")["memory"] == {"last": "My quince letter."}


def test_errors_alerts_and_denials_that_quote_a_conversation(zoo, model, leaks):
    zoo.add_soul("diary", DIARY)
    assert "medlar" in zoo.ask("diary", "fail on medlar")["error"]
    model.play(use("file_read", path="store/medlar.md"), "Done.", Raw(400, "cannot parse medlar"))
    zoo.ask("sage"), zoo.ask("herald")
    model.reset()
    assert "medlar" in json.dumps(zoo.lines("audit"))
    with zoo.configured({"souls.diary.jobs": [{"schedule": "every 1s", "prompt": "fail on my medlar job"}]}):
        until(lambda: "medlar" in json.dumps(zoo.alerts()))
        zoo.call("pause", soul="diary")
        assert leaks("medlar") == []
        assert "failing:diary" in (zoo.shared / "state/dashboard.json").read_text()
    zoo.call("resume", soul="diary")


def test_querant_files_the_operators_question_only_if_told_to(zoo, model, leaks):
    with Site() as site, zoo.configured({"souls.querant.caps.web": [site.host]}):
        url = site.serve("/", "<p>Fruit.")
        model.script = lambda r: use("web_get", url=url) if r.last == "Is sloe safe?" else "It is."
        assert url in zoo.ask("querant", "Is sloe safe?")["reply"] and leaks("sloe") == []
        with zoo.configured({"souls.querant.options.file_private_answers": True}):
            zoo.ask("querant", "Is sloe safe?")
    assert holding(zoo.shared / "wiki/research/answers", "sloe")


def test_a_script_still_finds_the_answer_to_its_file(zoo, model):
    model.script = lambda request: "About damson."
    append(zoo.shared / "inbox/sage/x.json", {"signal": "request", "from": "cron", "data": {"text": "Plums?"}})
    until(lambda: holding(zoo.shared / "inbox/cron", "damson"))


def test_a_dropped_file_cannot_join_a_conversation(zoo):
    zoo.ask("sage", "Hello.", thread="c" * 64)
    append(zoo.shared / "inbox/sage/y.json", {"signal": "request", "id": "c" * 64, "data": {"text": "And?"}})
    until(lambda: holding(zoo.shared / "inbox/sage/rejected", "belongs to a conversation"))


def test_private_signals_are_copied_while_the_operator_wants_that(zoo, model):
    with zoo.configured({"oversight.copy_private_signals": True}):
        zoo.ask("sage", "My rowan letter.")
        until(lambda: holding(zoo.shared / "inbox/sage", "rowan"))
    until(lambda: not holding(zoo.shared, "rowan"))
