"""Tasks and their changes, the inbox and jobs, in Chromium."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import MARKUP, press, visit
from tests.support.model import Say, use
from tests.support.zoo import until
from zoolib.errors import UsageError


@pytest.mark.slow
def test_a_task_grows_as_a_tree_and_is_cancelled_and_retried(zoo, model, page):
    model.play(use("file_list", path="wiki"), Say("Let me think about that for a while", then="stall"), "**Yes.**")
    task = zoo.call("detach", soul="courier", text="sage: is it wise?")["id"]
    visit(page, "tasks")
    expect(page.get_by_role("row").filter(has_text="is it wise?")).to_contain_text("running")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    handed_on = page.locator(".tree > li > ol > li")
    expect(handed_on).to_contain_text("sage")
    expect(handed_on).to_contain_text("running")
    until(lambda: len(model.requests) == 2)
    press(page, "Cancel")
    expect(page.get_by_role("heading", level=1)).to_contain_text("cancelled")
    expect(handed_on).to_contain_text("cancelled")
    press(page, "Retry")
    expect(page.locator(".card", has_text="Result").locator("strong")).to_have_text("Yes.")
    found = zoo.call("task", id=task)
    expect(page.locator(".run")).to_have_count(len(found["runs"]))
    expect(page.locator(".run .clamp").last).to_have_text("Yes.")
    expect(page.locator(".facts")).to_contain_text(f"Tokens{found['tokens']:,}")
    visit(page, "tasks?state=failed")
    expect(page.get_by_text("No such task has finished")).to_be_visible()
    page.get_by_label("Any ending").select_option("Done")
    for words, rows in (("WIS cour", 1), ("unwise", 0)):
        page.get_by_label("Search tasks").fill(words)
        expect(page.get_by_role("link", name="is it wise?")).to_have_count(rows)


def test_a_task_shows_its_cost_and_labels(zoo, model, page):
    (zoo.shared / "wiki/diary.md").write_text("Dear diary")
    model.play(use("file_read", path="wiki/diary.md"), "I have read it.")
    with zoo.configured({"model.input_price": 1000, "model.output_price": 1000}):
        run = zoo.ask("scribe")
    visit(page, f"task/{run['task'][:8]}")
    expect(page.locator(".facts")).to_contain_text("Cost$0.84")
    expect(page.locator(".run")).to_contain_text("$0.84")
    expect(page.locator(".facts")).to_contain_text("It has read private data: wiki/diary.md")


def test_changes_show_as_a_diff_and_are_undone_around_a_later_edit(zoo, model, page):
    files = {name: zoo.shared / f"wiki/{name}.md" for name in ("apples", "pears", "plums")}
    for file in files.values():
        file.write_text("Fruit\nis green\n")
    writes = [use("file_write", path=f"wiki/{name}.md", text=f"Fruit\nis ripe {MARKUP}\n") for name in files]
    model.play(*writes, "Written.")
    visit(page, f"task/{zoo.ask('scribe')['task']}")
    signed = page.get_by_label("Changes to wiki/apples.md").locator(".good, .bad")
    expect(signed).to_have_text(["-is green", f"+is ripe {MARKUP}"])
    files["pears"].write_text("Mine")
    page.get_by_label("Keep wiki/plums.md").check()
    press(page, "Undo")
    press(page.get_by_role("dialog"), "Undo")
    expect(page.get_by_role("alert")).to_contain_text("wiki/pears.md")
    assert "ripe" in files["apples"].read_text()
    press(page, "Go on without these")
    expect(page.locator(".change", has_text="undone")).to_contain_text(["wiki/apples.md"])
    assert [file.read_text()[:13] for file in files.values()] == ["Fruit\nis gree", "Mine", "Fruit\nis ripe"]
    press(page, "Redo")
    expect(page.locator(".change", has_text="undone")).to_have_count(0)
    assert "ripe" in files["apples"].read_text()
    press(page, "Undo")
    press(page.get_by_role("dialog"), "Undo")
    expect(page.get_by_role("alert")).to_contain_text("wiki/pears.md")
    files["apples"].write_text("Mine too")
    press(page, "Overwrite them")
    expect(page.get_by_role("alert")).to_contain_text("wiki/apples.md")  # It was not named, so it is asked about.
    expect(page.get_by_role("button", name="Overwrite them")).not_to_have_attribute("aria-busy", "true")
    page.get_by_label("Keep wiki/apples.md").check()
    page.evaluate("new Promise(requestAnimationFrame)")
    press(page, "Overwrite them")
    expect(page.locator(".change", has_text="undone")).to_have_count(2)
    assert [file.read_text() for file in files.values()] == ["Mine too", "Fruit\nis green\n", "Fruit\nis green\n"]


def test_a_message_is_read_and_its_file_is_saved(zoo, model, page):
    zoo.call("mark_read", ids=[row["id"] for row in zoo.rows("SELECT id FROM inbox")])
    (zoo.shared / "wiki/chart.html").write_bytes(content := b"<script>alert(1)</script>\xff\x00")
    model.play(use("message_operator", text=f"A *chart*. {MARKUP}", files=["wiki/chart.html"]), "Sent.")
    zoo.ask("scribe")
    visit(page, "inbox")
    message = page.get_by_role("article")
    expect(message.locator("em")).to_have_text("chart")
    expect(message).to_contain_text("Message from scribe")
    expect(page.get_by_role("link", name="Inbox")).to_contain_text("1")
    with page.expect_download() as saving:
        press(message, "Save chart.html")
    assert (saving.value.suggested_filename, Path(saving.value.path()).read_bytes()) == ("chart.html", content)
    press(message, "Mark as read")
    expect(message.get_by_role("button", name="Read", exact=True)).to_be_disabled()
    page.reload()
    expect(page.get_by_text("Nothing is unread")).to_be_visible()
    page.get_by_role("link", name="All", exact=True).click()
    expect(message.first).to_contain_text(MARKUP)


def test_a_question_is_answered_in_the_inbox_and_only_once(zoo, model, page):
    model.play(use("clarify", question="Which colour?", choices=["red", "teal"]), "I have asked.", "Teal it is.")
    task = zoo.ask("scribe")["task"]
    visit(page, "inbox")
    press(page, "teal")
    page.get_by_label("Answer to question").press("Enter")
    expect(page.get_by_role("article").first).to_contain_text("closed")
    expect(page.get_by_role("article").last).to_contain_text("Teal it is.")
    assert "teal" in model.requests[-1].last
    (question,) = zoo.rows("SELECT id FROM inbox WHERE task = ? AND kind = 'question'", task)
    with pytest.raises(UsageError, match="is not open"):
        zoo.call("answer_question", id=question["id"], text="red")


def test_an_unsent_answer_outlasts_its_question(zoo, model, page):
    model.play(use("clarify", question="Which day?"), "I have asked.")
    task = zoo.ask("scribe")["task"]
    visit(page, "inbox")
    page.get_by_label("Answer to question").fill("Friday, since")
    zoo.call("cancel_task", id=task)
    question = page.get_by_role("article").filter(has_text="Which day?")
    expect(question).to_contain_text("closed")
    expect(question.get_by_label("Answer to question")).to_have_value("Friday, since")


def test_older_tasks_are_a_page_away(zoo, page):
    with closing(sqlite3.connect(zoo.roots.database, timeout=60)) as db, db:
        rows = [(f"{number:064x}", f"Errand {number}", time.time() - number) for number in range(130)]
        db.executemany("INSERT INTO tasks VALUES (?1, 'sage', 'operator', ?2, '', ?3, ?3, 'done', '', NULL)", rows)
    visit(page, "tasks?find=errand")
    errands = page.locator(".tasks a.plain")
    expect(errands).to_have_text([f"Errand {number}" for number in range(100)])
    page.get_by_role("link", name="Older").click()
    expect(errands).to_have_text([f"Errand {number}" for number in range(100, 130)])
    expect(page.get_by_role("link", name="Older")).to_have_count(0)
    page.get_by_role("link", name="Newest").click()
    expect(errands).to_have_count(100)


def test_a_job_is_run_now_and_a_reminder_is_removed(zoo, model, page):
    model.play(use("cronjob", action="create", schedule="5h", prompt="Say: call the dentist."), "It is set.")
    zoo.ask("courier", "Remind me.")
    model.play("No frost.")
    zoo.configure({"souls.sage.jobs": [{"at": "2099-01-05 09:00", "prompt": "Is frost due?"}]})
    visit(page, "jobs")
    job, reminder = (page.get_by_role("row").filter(has_text=words) for words in ("frost", "dentist"))
    expect(reminder).to_contain_text("in 5h")
    press(job, "Run now")
    expect(job).to_contain_text("done")
    zoo.call("pause", soul="courier")
    expect(reminder).to_contain_text("courier is paused")
    zoo.call("resume", soul="courier")
    press(reminder, "Remove")
    press(page.get_by_role("dialog"), "Remove")
    expect(page.get_by_text("No reminders")).to_be_visible()
    assert [its["prompt"] for its in zoo.call("jobs")] == ["Is frost due?"]
    job.get_by_role("link", name="done").click()
    expect(page.locator(".card", has_text="Result")).to_contain_text("No frost.")
