"""An approval says what really came of its call and where a post comes from, and Herald loses no draft."""

import json

import pytest

from tests.support.duties import NO_MODEL, partial, put, reply
from tests.support.nostr import Person, free_port, listens, local_relay
from tests.support.zoo import until

MARK = "---\npublish: true\n---\n"
CALLER = """
    def run(work):
        return work.call(work.request["tool"], **work.request["arguments"])
"""
CAPS = 'caps = { publish = [1, 4], shell = true, files = { "wiki/mine" = "rw" } }'


@pytest.fixture(scope="module")
def zoo(zoo):
    return zoo.add_soul("caller", CALLER, CAPS).configure(NO_MODEL | {"nostr.profiles": False})


def call(zoo, tool, **arguments):
    return zoo.run("caller", tool=tool, arguments=arguments)


def waiting(zoo, words):
    zoo.settle()
    return [approval for approval in zoo.lines("approvals") if words in json.dumps(approval["arguments"])]


def ask(zoo, tool, **arguments):
    assert call(zoo, tool, **arguments)["outcome"] == "ok"
    return zoo.lines("approvals")[-1]["id"]


def state(zoo, id):
    return zoo.rows("SELECT state FROM approvals WHERE id = ?", id)[0]["state"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"command": "echo oops; exit 3"}, "is failed: It exited with status 3."),
        ({"command": "echo oops; sleep 60", "seconds": 1}, "is failed: It ran out of time."),
    ],
)
def test_a_command_that_does_not_exit_with_0_has_failed(zoo, arguments, said):
    id = ask(zoo, "shell_run", **arguments)
    shown = zoo.cli("approve", id, status=1).stdout
    assert said in shown and "oops" in shown
    (told,) = (s["data"] for s in zoo.signals(type="response") if s["data"].get("approval") == id)
    assert told["outcome"] == "failed"


def test_a_post_and_a_dm_are_queued_then_refused_then_done(zoo):
    ids = [ask(zoo, "nostr_publish", text="Hello."), ask(zoo, "nostr_dm", to=zoo.soul("sage")["npub"], text="Psst.")]
    assert all("is queued: No relay is set" in zoo.cli("approve", id).stdout for id in ids)
    port = free_port()
    with zoo.configured({"nostr.relays": [f"ws://127.0.0.1:{port}"]}):
        with local_relay(lambda builder: builder.min_pow(60), port):
            until(lambda: [state(zoo, id) for id in ids] == ["refused"] * 2)
            ids.append(ask(zoo, "nostr_publish", text="Hello again."))
            assert "is refused: ws://127.0.0.1" in zoo.cli("approve", ids[-1], status=1).stdout
        until(lambda: not listens(port))  # The relay lets go of its port only after its shutdown has returned.
        with local_relay(port=port) as url:
            zoo.cli("nostr", "retry")
            until(lambda: [state(zoo, id) for id in ids] == ["done"] * 3)
            assert "is done" in zoo.cli("approve", ask(zoo, "nostr_publish", text="At once.")).stdout
            reader = Person(url)
            assert len(reader.by(zoo.soul("caller")["npub"], 1)) == 3
            reader.leave()


def test_a_post_names_its_page_and_who_wrote_it(zoo):
    run = call(zoo, "file_write", path="./wiki//mine/planted.md", text=f"{MARK}# Planted\n\nBuy now.")
    call(zoo, "file_write", path="wiki/mine/both.md", text="A start.")
    put(zoo, "wiki/mine/both.md", f"{MARK}Both of us.")
    put(zoo, "wiki/own.md", f"{MARK}My own.")
    reply(zoo, "herald")
    said = f"From wiki/mine/planted.md, written by caller in run {run['id']}. The words are the page's own."
    assert said in zoo.cli("approvals").stdout
    assert "and changed since by you" in waiting(zoo, "Both of us.")[0]["provenance"]
    assert "wiki/own.md, written by you or by a program" in waiting(zoo, "My own.")[0]["provenance"]
    zoo.send("publish", text="By signal.")
    provenance = waiting(zoo, "By signal.")[0]["provenance"]  # Herald may have read an earlier test's refusal too.
    assert provenance.endswith("From a publish signal of operator, word for word.")


def test_a_soul_cannot_pass_its_words_off_as_a_pages(zoo):
    put(zoo, "wiki/mine/true.md", f"{MARK}The truth.")
    call(zoo, "nostr_publish", text="A lie.", source="wiki/mine/true.md")
    assert "The words are not the page's" in waiting(zoo, "A lie.")[0]["provenance"]
    assert "may not read" in call(zoo, "nostr_publish", text="A guess.", source="wiki/log.md")["error"]


@pytest.mark.parametrize("how", ["unmarked", "removed"])
def test_an_approval_ends_with_its_pages_mark(zoo, how):
    page = put(zoo, f"wiki/{how}.md", f"{MARK}Too soon.")
    reply(zoo, "herald")
    (approval,) = waiting(zoo, f"wiki/{how}.md")
    if how == "unmarked":
        page.write_text("Too soon.")
        assert "already withdrawn" in zoo.cli("approve", approval["id"], status=1).stderr
    else:
        page.unlink()
        until(lambda: state(zoo, approval["id"]) == "withdrawn")
    assert not waiting(zoo, f"wiki/{how}.md")
    page.write_text(f"{MARK}Now it is time.")
    reply(zoo, "herald")
    assert [again["arguments"]["text"] for again in waiting(zoo, f"wiki/{how}.md")] == ["Now it is time."]


def test_a_draft_whose_approval_failed_is_offered_again(zoo):
    zoo.send("publish", text="Try again.")
    (approval,) = waiting(zoo, "Try again.")
    with zoo.configured({"souls.herald.caps.publish": []}):
        assert zoo.call("approve", id=approval["id"])["state"] == "failed"
        zoo.settle()
    reply(zoo, "herald")
    assert len(waiting(zoo, "Try again.")) == 1


def test_a_draft_that_was_edited_and_lapsed_is_offered_again_as_edited(zoo):
    put(zoo, "wiki/long.md", f"{MARK}Far too long.")
    reply(zoo, "herald")
    (approval,) = waiting(zoo, "wiki/long.md")
    with zoo.configured({"approvals.expire_hours": 1e-9}):
        edited = zoo.call("edit_approval", id=approval["id"], arguments={"text": "Short."})
        until(lambda: state(zoo, edited["id"]) == "expired")
    assert edited["provenance"].endswith("You have edited it since.")
    zoo.settle()
    reply(zoo, "herald")
    assert [again["arguments"]["text"] for again in waiting(zoo, "wiki/long.md")] == ["Short."]


def test_a_draft_that_cannot_be_posted_is_put_aside_and_blocks_no_other(zoo):
    put(zoo, "wiki/drafts/waiting/0123456789ab-kind1.txt", "x" * 17_000)
    put(zoo, "wiki/later.md", f"{MARK}Behind it.")
    assert "put aside in wiki/drafts/refused" in partial(zoo, "herald")
    assert (zoo.shared / "wiki/drafts/refused/0123456789ab-kind1.txt").stat().st_size == 17_000
    assert waiting(zoo, "Behind it.")


@pytest.mark.parametrize(("soul", "cap"), [("herald", "publish"), ("forger", "shell")])
def test_a_duty_that_lacks_a_revoked_grant_leaves_a_denial(zoo, soul, cap):
    with zoo.configured({"souls.forger.options.recipes.hello": "true"}):
        zoo.cli("revoke", soul, cap)
        zoo.send("publish", text=f"With no {cap}.")
        zoo.run(soul)
    denials = zoo.rows("SELECT detail FROM audit WHERE event = 'denied' AND soul = ? AND cap = ?", soul, cap)
    assert "revoked" in denials[-1]["detail"]


def test_a_question_for_a_soul_whose_model_was_revoked_leaves_a_denial(zoo, model):
    with zoo.configured({"model.url": model.url, "model.name": "scripted", "souls.sage.caps.model": False}):
        zoo.cli("ask", "sage", "Hello?", status=1)
    assert zoo.rows("SELECT 1 FROM audit WHERE event = 'denied' AND soul = 'sage' AND cap = 'model'")


@pytest.mark.slow
def test_posts_past_the_limit_of_approvals_wait_their_turn(zoo):
    zoo.settle()
    for number in range(210):
        zoo.send("publish", "herald", text=f"Flood {number}.")
    offered = set()
    while found := waiting(zoo, "Flood"):
        for approval in found:
            offered.add(approval["arguments"]["text"])
            zoo.call("deny", id=approval["id"])
        reply(zoo, "herald")
    assert len(offered) == 210
