"""The overview, a soul, a run and authority, in Chromium."""

from functools import partial

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import draft, press, visit
from tests.support.model import Raw, Say, use
from tests.support.zoo import until


def test_the_overview_shows_every_soul_and_the_token_leaves_the_address(zoo, page):
    expect(page.locator(".who .name")).to_have_text([soul["name"] for soul in zoo.status()["souls"]])
    expect(page.get_by_role("row").filter(has_text="scribe")).to_contain_text("MB")
    assert "token" not in page.url
    page.reload()
    page.get_by_label("Filter souls").fill("Chronicler SCR")
    expect(page.locator(".who .name")).to_have_text(["scribe"])


def test_a_run_reaches_the_timeline_and_the_chart(zoo, model, page):
    visit(page, "overview")
    day = page.get_by_role("row").filter(has_text="cartographer").get_by_role("img")
    expect(day).to_have_accessible_name("0 runs in 24 hours, 0 failed")
    run = zoo.ask("cartographer")
    expect(day).to_have_accessible_name("1 run in 24 hours, 0 failed")
    expect(page.locator(".chart .legend")).to_contain_text("cartographer")
    day.click(position={"x": day.bounding_box()["width"] - 2, "y": 8})
    expect(page.locator(".heading h1")).to_contain_text(f"Run {run['id']}")


def test_a_soul_is_restarted_paused_resumed_and_run(zoo, page):
    before = zoo.soul("courier")["pid"]
    visit(page, "soul/courier/log")
    expect(page.get_by_text(zoo.soul("courier")["npub"])).to_be_visible()
    press(page, "Restart")
    expect(page.get_by_text("courier is restarted.")).to_be_visible()
    assert zoo.soul("courier")["pid"] not in (None, before)
    press(page, "Pause")
    expect(page.get_by_role("heading", level=1)).to_contain_text("paused")
    press(page, "Resume")
    press(page, "Run now")
    (run,) = until(lambda: [run for run in zoo.runs("courier") if run["trigger"] == "operator"])
    expect(page.get_by_label("Log")).to_contain_text(f"run {run['id']} ")


def test_a_capability_is_revoked_from_the_graph_and_its_denial_is_shown(zoo, model, page):
    visit(page, "authority")
    page.locator(".node[role=link]").filter(has_text="sage").click()
    press(page, "Revoke files")
    press(page.get_by_role("dialog"), "Cancel")
    assert "files" in zoo.call("inspect", soul="sage")["caps"]
    press(page, "Revoke files")
    press(page.get_by_role("dialog"), "Revoke")
    expect(page.get_by_role("button", name="Revoke files")).to_have_count(0)
    assert "files" not in zoo.call("inspect", soul="sage")["caps"]
    model.play(use("file_read", path="wiki/log.md"), "I could not.")
    zoo.ask("sage")
    visit(page, "authority/audit?soul=sage&event=denied")
    expect(page.locator(".audit")).to_contain_text("file_read")


def test_a_partly_failed_duty_shows_its_cause_and_its_post_names_its_page(zoo, model, page):
    (zoo.shared / "wiki/orchard.md").write_text("publish: true\nThe orchard opens.\n")
    model.play(Raw(404, '{"error": {"message": "no such model"}}'))
    visit(page, "soul/herald")
    press(page, "Run now")
    expect(page.locator(".toast").filter(has_text="of herald partly failed")).to_contain_text("no such model")
    expect(page.get_by_text("partial", exact=True)).to_be_visible()
    visit(page, "overview")
    expect(page.locator("strong.failed[title*='no such model']")).to_be_visible()
    visit(page, "approvals")
    expect(page.get_by_text("From wiki/orchard.md, written by you or by a program")).to_be_visible()


NO_SUCH_MODEL = Raw(404, '{"error": {"message": "no such model"}}')


def trouble(page, soul):
    return page.locator(".needs li").filter(has_text=f"of {soul} failed")


def test_a_failed_question_leads_to_its_run_and_a_retry_clears_it(zoo, model, page):
    model.play(NO_SUCH_MODEL)
    run = zoo.ask("scribe", "What is a quince?")
    visit(page, "overview")
    expect(trouble(page, "scribe")).to_contain_text("no such model")
    expect(page.locator(".health")).to_contain_text("failing")
    trouble(page, "scribe").get_by_role("link", name=f"Run {run['id']}").click()
    expect(page.locator(".heading h1")).to_contain_text(f"Run {run['id']}failed")
    model.play("A fruit.")
    visit(page, "overview")
    press(page, f"Retry run {run['id']}")
    expect(trouble(page, "scribe")).to_have_count(0)
    assert model.requests[-1].last == "What is a quince?"


@pytest.mark.parametrize("fault", [Raw(400, NO_SUCH_MODEL.body), Raw(401)], ids=["it fails", "it waits"])
def test_a_retry_does_a_scheduled_prompt_again_and_clears_its_alert(zoo, model, page, fault):
    def own_alerts():
        return [cause for cause in zoo.alerts() if cause.startswith(("failing:scribe", "waiting:scribe"))]

    model.play(*[fault] * 20)
    with zoo.configured({"souls.scribe.jobs": [{"schedule": "0 0 1 1 *", "prompt": "Count the geese."}]}):
        (job,) = zoo.lines("jobs")
        zoo.cli("jobs", "run", job["id"], status=None)
        until(own_alerts)
        visit(page, "soul/scribe")
        expect(page.locator(".needs li")).to_have_count(1)
        retry = trouble(page, "scribe").get_by_role("button", name="Retry")
        expect(retry).to_be_visible()
        model.reset()
        retry.click()
        expect(page.locator(".needs li")).to_have_count(0)
        assert not own_alerts() and "Count the geese." in model.requests[-1].last


def test_a_retry_hands_over_a_whole_failed_batch_of_notices_and_clears_its_alert(zoo, page):
    duty = """
        def on_signals(work, signals):
            if work.options["is_deaf"]:
                return work.partly_failed("It cannot hear.")
            work.memory["heard"] = [signal["data"]["text"] for signal in signals]
    """
    zoo.add_soul("listener", duty, "options = { is_deaf = true }")
    zoo.call("pause", soul="listener")
    for text in ("one", "two"):
        zoo.send("store_update", to="listener", text=text)
    zoo.call("resume", soul="listener")
    visit(page, "soul/listener")
    alert = page.locator(".needs li")
    expect(alert).to_contain_text("It cannot hear.")
    with zoo.configured({"souls.listener.options.is_deaf": False}):
        alert.get_by_role("button", name="Retry").click()
        expect(alert).to_have_count(0)
    assert zoo.call("inspect", soul="listener")["memory"]["heard"] == ["one", "two"]


def test_a_souls_pause_outlasts_the_zoos_and_its_buttons_tell_the_truth(zoo, page):
    next_run = page.locator(".facts div").filter(has_text="Next run").locator("dd")
    visit(page, "soul/sage")
    expect(next_run).to_contain_text("in ")
    press(page, "Pause")
    expect(next_run).to_have_text("–")
    zoo.call("stop", soul="warden")
    visit(page, "overview")
    press(page, "Pause the Zoo")
    expect(page.get_by_role("button", name="Resume the Zoo")).to_be_visible()
    visit(page, "soul/warden")
    press(page, "Start")
    expect(page.get_by_text("warden is no longer stopped, but is still paused.")).to_be_visible()
    for button, said in (("Pause", "is paused until you resume it"), ("Resume", "goes on once you resume the Zoo")):
        press(page, button)
        expect(page.get_by_text(f"warden {said}.")).to_be_visible()
    visit(page, "overview")
    press(page, "Resume the Zoo")
    expect(page.get_by_text("Still paused by name: sage.")).to_be_visible()
    expect(page.locator(".souls tr").filter(has_text="paused").locator(".name")).to_have_text(["sage"])
    zoo.call("resume", soul="sage")


def test_cost_is_shown_in_dollars_and_every_bar_has_a_label(zoo, model, page):
    with zoo.configured({"model.input_price": 1000, "model.output_price": 1000, "budget.daily_cost": 50}):
        run = zoo.ask("courier")
        visit(page, "overview")
        expect(page.get_by_role("row").filter(has_text="courier")).to_contain_text("$0.42")
        expect(page.get_by_role("progressbar", name="$0.42 of $50.00 spent today")).to_be_visible()
    expect(page.locator(".chart .legend")).to_contain_text("courier $0.42")
    expect(page.get_by_role("progressbar", name="spent today")).to_have_count(page.locator("progress").count())
    for place in ("soul/courier", f"run/{run['id']}"):
        visit(page, place)
        expect(page.locator(".facts")).to_contain_text("$0.42")


def test_a_cancelled_run_shows_its_question(zoo, model, page):
    model.play(Say("Let me see", then="stall"))
    task = zoo.call("detach", soul="scribe", text="Why is the sea salt?")
    until(lambda: model.requests)
    zoo.call("cancel_task", id=task["id"])
    visit(page, "soul/scribe")
    page.get_by_role("row").filter(has_text="cancelled").filter(has_text="sea salt").get_by_role("link").first.click()
    expect(page.locator(".card").filter(has=page.get_by_role("heading", name="Question"))).to_contain_text("sea salt?")


def test_a_loan_counts_down_and_is_revoked_apart_from_the_grant(zoo, model, page):
    def held():
        (scribe,) = zoo.call("caps", soul="scribe")
        return [grant["from"] for grant in scribe["grants"] if grant["cap"] == "files"]

    lend = partial(zoo.call, "grant", soul="scribe", cap="files", value={"store": "ro"}, uses=3, add=True)
    loan = page.get_by_role("row").filter(has_text="lent by operator")
    lend()
    visit(page, "soul/scribe/capabilities")
    expect(loan).to_contain_text("3 left")
    model.play(use("file_list", path="store"), "Listed.")
    zoo.ask("scribe")
    expect(loan).to_contain_text("2 left")
    with zoo.configured({}):
        for button, left in (("Revoke the loan of files", ["zoo.toml"]), ("Revoke files", ["operator"])):
            press(page, button)
            press(page.get_by_role("dialog"), "Revoke")
            expect(page.get_by_role("button", name=button, exact=True)).to_have_count(0)
            assert held() == left
            if left == ["zoo.toml"]:
                lend()
        zoo.call("reload_settings")
        assert held() == ["operator"]


def test_a_call_that_waits_is_not_drawn_as_free(zoo, page):
    caps = {"files": {"wiki": "rw", "store": "ro"}, "approve": ["file_write"], "own_skills": True}
    with zoo.configured({f"souls.forger.caps.{cap}": scope for cap, scope in caps.items()}):
        visit(page, "authority?soul=forger")
        expect(page.locator(".caps tr").filter(has_text="wiki: rw")).to_contain_text("file_remove, file_write")
        expect(page.locator(".caps tr").filter(has_text="own_skills")).to_contain_text("skill_change")
        expect(page.locator(".graph g .edge.partly")).to_have_count(2)
        expect(page.locator(".graph g .edge.write")).to_have_count(0)
        assert "needs approval for file_append" in zoo.cli("caps", "forger").stdout


def test_a_call_that_the_operator_denies_is_audited_as_denied(zoo, model, page):
    id = draft(zoo, model, "Too soon.")
    model.reset()
    zoo.call("deny", id=id)
    visit(page, "authority/audit?soul=herald&event=denied")
    expect(page.locator(".audit")).to_contain_text(f"approval {id}, by the operator")
    assert zoo.lines("audit", "herald", "--event", "denied")[-1]["method"] == "nostr_publish"
