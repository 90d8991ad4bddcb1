"""Corrections that are spotted in a conversation, through one real Zoo."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.learning import holding, prompt_of
from tests.support.model import Raw
from tests.support.zoo import until


@pytest.fixture(autouse=True)
def _forget(zoo):
    yield
    for lesson in zoo.call("lessons"):
        zoo.call("forget_lesson", id=lesson["id"])


def test_an_everyday_answer_is_no_lesson(zoo, model):
    model.script = lambda request: "Shall I book Friday?"
    said = zoo.cli("chat", "sage", input="Plan a trip\nNo, I am at the clinic on Friday.\nYou forgot the changelog\n")
    assert zoo.call("lessons") == [] and "lesson" not in said.stdout


def test_a_spotted_instruction_is_announced_and_stays_with_its_soul_until_it_is_shared(zoo, model):
    text, related = "No, that's wrong: distances go in kilometres.", "What distance is it, in kilometres?"
    model.script = lambda request: "Noted."
    shown = zoo.cli("ask", "scribe", text).stdout
    (lesson,) = zoo.lines("lessons", "list")
    assert shown.count("Noted.") == 1 and f"zoo lessons share {lesson['id']}" in shown and lesson["only"] == "scribe"
    assert text in prompt_of(zoo, model, "scribe", related)
    assert "given this correction 2 times" in prompt_of(zoo, model, "scribe", text)
    zoo.ask("scribe", text)
    assert text in prompt_of(zoo, model, "scribe", "Hot by now.") and text not in prompt_of(zoo, model, "sage", related)
    assert holding(zoo.roots.learnings, "kilometres") == []
    assert not [cause for cause in zoo.alerts() if cause.startswith(("unfiled", "lesson"))]

    zoo.cli("lessons", "share", lesson["id"])
    assert text in prompt_of(zoo, model, "sage", related)
    assert [(x["id"], x["only"], x["strikes"]) for x in zoo.call("lessons")] == [(lesson["id"], None, 3)]


def test_a_lesson_whose_run_failed_is_announced_by_an_alert(zoo, model):
    model.play(Raw(400))
    assert zoo.ask("sage", "From now on sign your posts.")["outcome"] == "failed"
    (lesson,) = zoo.call("lessons")
    assert f"zoo lessons forget {lesson['id']}" in zoo.alerts()[f"lesson:{lesson['id']}"]


def test_a_forgotten_lesson_is_in_no_file_of_the_home(zoo, model):
    id = zoo.call("correct", soul="scribe", text='Call the "xylitol" ward before each visit — café first.')["id"]
    run = zoo.ask("sage", "Plan a visit to the ward.")
    unrelated = zoo.ask("sage", "Hello.")
    assert "xylitol" in model.requests[-2].last and holding(zoo.roots.private, "xylitol")
    zoo.cli("lessons", "forget", id)
    assert holding(zoo.home.root, "xylitol") == []
    assert zoo.rows(f"SELECT run FROM tapes WHERE run IN ({run['id']}, {unrelated['id']})") == [
        {"run": unrelated["id"]}
    ]
    assert "Plan a visit" in prompt_of(zoo, model, "sage", "Go on.", thread=run["thread"])


def test_a_run_at_work_leaves_no_trace_of_a_lesson_that_is_forgotten_meanwhile(zoo, model):
    id, forgotten = zoo.call("correct", soul="scribe", text="Water the yarrow in the garden.")["id"], threading.Event()
    model.script = lambda request: forgotten.wait(60) and "Done."
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(zoo.ask, "sage", "Water the garden.")
        until(lambda: any("yarrow" in request.last for request in model.requests))
        zoo.call("forget_lesson", id=id)
        forgotten.set()
    assert asked.result()["outcome"] == "ok"
    until(lambda: holding(zoo.home.root, "yarrow") == [])


def test_an_unknown_lesson_is_refused_and_the_zoo_runs_on(zoo):
    prime = zoo.status()["prime"]["pid"]
    assert "zoo lessons list" in zoo.cli("lessons", "forget", "p-none", status=2).stderr
    assert zoo.status()["prime"]["pid"] == prime
