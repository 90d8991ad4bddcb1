"""A real Zoo on nostr-sdk's relay, with nostr-sdk as everybody else's client."""

import json
import time

import nostr_sdk as sdk
import pytest

from bridges.authority.wording import unlinked
from identities.secrets import MASK
from tests.support.duties import sql
from tests.support.inbox import crash
from tests.support.model import Say
from tests.support.nostr import Person, free_port, local_relay, until
from tests.support.shipped_relays import Strfry

UNJUDGED = "SELECT id FROM outbox WHERE id NOT IN (SELECT id FROM outbox_verdicts WHERE relay = ?)"
POSTER = """
    def run(work):
        return str(work.call(work.request["tool"], **work.request["arguments"]))
"""


@pytest.fixture(scope="module")
def url():
    with local_relay() as url:
        yield url


@pytest.fixture(scope="module")
def operator(url):
    person = Person(url)
    yield person
    person.leave()


@pytest.fixture
def stranger(url):
    person = Person(url)
    yield person
    person.leave()


@pytest.fixture(scope="module")
def zoo(zoo, url, operator):
    zoo.add_soul("poster", POSTER, "[caps]\npublish = [0, 1, 4, 14, 30078]\napprove = []")
    zoo.add_soul("asker", POSTER, "[caps]\npublish = [1]")
    zoo.configure({"nostr.relays": [url], "nostr.operator": operator.npub})
    zoo.npub = zoo.status()["prime"]["npub"]
    return zoo


def post(zoo, soul="poster", tool="nostr_publish", **arguments):
    return zoo.run(soul, tool=tool, arguments=arguments)


def notes(zoo, person, soul, text):
    return [event for event in person.by(zoo.soul(soul)["npub"], 1) if event["content"] == text]


def profile(person, npub):
    return [json.loads(event["content"]) for event in person.by(npub, 0)]


def approve(zoo, words):
    pending = "SELECT id FROM approvals WHERE state = 'pending' AND instr(arguments, ?)"
    zoo.call("approve", id=until(lambda: zoo.rows(pending, words))[0]["id"])


def test_each_soul_appears_with_a_profile_and_takes_dms_and_the_default_can_be_changed(zoo, stranger, url):
    assert until(lambda: stranger.by(zoo.npub, 10002))[0]["tags"][0] == ["r", url]
    for soul in zoo.status()["souls"]:
        until(lambda soul=soul: stranger.by(soul["npub"], 10050) and stranger.by(soul["npub"], 10002))
        assert profile(stranger, soul["npub"])[0]["name"] == soul["name"].capitalize()
    post(zoo, text="I post.", kind=0)
    until(lambda: profile(stranger, zoo.soul("poster")["npub"])[0]["about"] == "I post.")
    assert "has a profile" in post(zoo, text="Again.", kind=0)["error"]


def test_a_note_appears_under_the_souls_own_key(zoo, stranger):
    text = 'Grüße 🦓 "quoted" \\ \n second line'
    reply = post(zoo, text=text)["reply"]
    (note,) = until(lambda: notes(zoo, stranger, "poster", text))
    assert sdk.EventId.parse(note["id"]).to_bech32() in reply


def test_app_data_from_one_second_replaces_in_order(zoo, stranger):
    for number in range(4):
        post(zoo, text=f'{{"n": {number}}}', kind=30078, topic="trail")
    until(lambda: [e["content"] for e in stranger.by(zoo.soul("poster")["npub"], 30078)] == ['{"n": 3}'])


def test_a_kind_outside_the_grant_is_denied_and_a_secret_is_masked(zoo, stranger):
    assert "may not publish kind 30078" in post(zoo, "asker", text="{}", kind=30078)["error"]
    assert "holds no capability" in post(zoo, "asker", "nostr_dm", to=zoo.npub, text="Hi.")["error"]
    secret = (zoo.roots.kapnet / "identities/poster/nsec").read_text().strip()
    post(zoo, text=f"Mine is {secret}")
    until(lambda: notes(zoo, stranger, "poster", f"Mine is {MASK}"))


def test_a_published_profile_is_replaced_only_at_the_operators_word(zoo, url):
    elder, old = Person(url), {"name": "Old", "lud16": "a@example.org"}
    elder.publish(0, json.dumps(old), created_at=time.time() - 60)
    (folder := zoo.roots.kapnet / "identities/elder").mkdir()
    (folder / "nsec").write_text(elder.keys.secret_key().to_bech32())
    zoo.add_soul("elder").add_soul("younger")
    until(lambda: elder.by(zoo.soul("younger")["npub"], 10050))  # Introductions go by name, so they are over.
    assert zoo.rows("SELECT kind FROM outbox WHERE author = 'elder'") == []
    assert "--replace" in zoo.cli("nostr", "profile", "elder", status=1).stderr
    assert profile(elder, elder.npub) == [old]
    zoo.call("nostr_profile", soul="elder", fields={"about": "Wise."}, replace=True)
    until(lambda: profile(elder, elder.npub) == [old | {"about": "Wise.", "bot": True}])
    elder.leave()


def test_a_relay_that_is_added_later_keeps_the_profile_and_the_list_that_it_has(zoo, url):
    keys = sdk.Keys.parse((zoo.roots.kapnet / "identities/sage/nsec").read_text().strip())
    until(lambda: zoo.rows("SELECT 1 FROM outbox WHERE author = 'sage' AND kind = 10050"))
    with local_relay() as later:
        sage = Person(later, keys)
        old = [sage.publish(kind, "{}", created_at=time.time() - 3600).id().to_hex() for kind in (0, 10050)]
        with zoo.configured({"nostr.relays": [url, later]}):
            until(lambda: not zoo.rows(UNJUDGED, later))
        assert [event["id"] for kind in (0, 10050) for event in sage.by(sage.npub, kind)] == old
        assert profile(sage, zoo.soul("scribe")["npub"])
        sage.leave()


def test_a_souls_dm_goes_by_nip17_only_to_those_who_take_it(zoo, stranger, url):
    poster = zoo.soul("poster")["npub"]
    post(zoo, tool="nostr_dm", to=stranger.npub, text="The old way.")
    assert stranger.hears("old way") == (4, poster, "The old way.")
    stranger.publish(10050, "", [["relay", url]])
    post(zoo, tool="nostr_dm", to=stranger.npub, text="The new way.")
    assert stranger.hears("new way") == (14, poster, "The new way.")


@pytest.mark.parametrize("kind", [4, 14])
def test_the_operator_asks_by_either_kind_and_is_answered_in_it(zoo, operator, model, kind):
    model.play(f"An answer by {kind}.")
    operator.dm(zoo.npub, f"Ask Scribe: what is kind {kind}?", kind)
    assert operator.hears(f"answer by {kind}")[:2] == (kind, zoo.npub)
    assert model.requests[0].last.endswith(f"what is kind {kind}?")


def test_a_dm_to_a_sleeping_souls_own_npub_is_answered_from_it(zoo, operator, model):
    model.play("Long. " * 1000 + "The end.")
    operator.dm(npub := zoo.soul("sage")["npub"], "status")
    assert operator.hears("The end.")[1] == npub
    assert operator.hears("(1/2) Long.")


def test_status_and_alerts_come_as_dms(zoo, operator):
    until(lambda: operator.by(zoo.npub, 10050))
    operator.dm(zoo.npub, "status")
    assert "scribe:" in operator.hears("The Zoo is")[2]
    zoo.add_soul("worrier", 'def run(work):\n    work.alert("tide", "The tide is high.")').run("worrier")
    assert operator.hears("The tide is high.")[1] == zoo.npub
    until(lambda: "dm-list:none" in zoo.alerts())
    assert not any(text.startswith("Alert: DMs may not reach you") for _, _, text in operator.inbox())


def test_a_post_waits_for_approval_by_dm(zoo, operator):
    post(zoo, "asker", text="May I?")
    id = operator.hears("May I?")[2].split()[1].rstrip(":")
    assert not notes(zoo, operator, "asker", "May I?")
    operator.dm(zoo.npub, f"approve {id}")
    operator.hears(f"Approval {id} is done")
    until(lambda: notes(zoo, operator, "asker", "May I?"))


def test_herald_publishes_an_approved_post_the_weekly_summary_and_its_trail(zoo, stranger):
    zoo.send("publish", "herald", text="News.")
    approve(zoo, "News.")
    until(lambda: notes(zoo, stranger, "herald", "News."))
    summary = zoo.run("sage", weekly=True)["reply"].splitlines()[-1].partition(" See ")[0]
    approve(zoo, "week to")
    until(lambda: notes(zoo, stranger, "herald", summary))
    with zoo.configured({"souls.herald.caps.fleet": True, "souls.herald.caps.publish": [1, 30078]}):
        zoo.run("herald", trail=True)
        approve(zoo, "30078")
    (trail,) = until(lambda: stranger.by(zoo.soul("herald")["npub"], 30078))
    assert json.loads(trail["content"])["souls"]["sage"]["runs"] > 0


def test_the_morning_message_comes_as_a_dm_when_no_chat_is_paired(zoo, operator):
    sql(zoo, "UPDATE morning SET day = '', until = until - 86400")
    with zoo.configured({"morning.at": "00:00"}):
        assert "sentry" in operator.hears("Runs and cost")[2]


def test_strangers_and_old_commands_reach_no_model(zoo, operator, stranger, model):
    for kind in (4, 14):
        stranger.dm(zoo.npub, "ask scribe Hello?", kind)
        stranger.dm(zoo.soul("scribe")["npub"], "Hello?", kind)
    operator.wrap(zoo.npub, operator.rumor(zoo.npub, "ask scribe From before.", created_at=time.time() - 3600))
    operator.dm(zoo.npub, "grant scribe shell true")
    assert "is no command" in operator.hears("grant scribe")[2]
    assert model.requests == stranger.inbox() == []


def test_a_command_from_more_than_a_day_ago_is_refused(zoo, operator, model):
    sql(zoo, "UPDATE dm_operator SET since = since - 2 * 86400")
    try:
        operator.wrap(zoo.npub, operator.rumor(zoo.npub, "ask scribe Stale.", created_at=time.time() - 25 * 3600))
        assert "more than a day old" in operator.hears("ask scribe Stale.")[2]
    finally:
        sql(zoo, "UPDATE dm_operator SET since = since + 2 * 86400")
    assert model.requests == []


def test_a_crash_and_a_gap_lose_nothing_and_repeat_nothing(zoo, operator, model, url):
    model.script = lambda request: Say(then="stall") if len(model.requests) == 2 else f"Echo {request.last[-6:]}"
    rumor = operator.rumor(zoo.npub, "ask scribe first.")
    operator.wrap(zoo.npub, rumor)
    operator.hears("Echo first.")
    operator.dm(zoo.npub, "ask scribe stall.")
    until(lambda: len(model.requests) == 2)
    with zoo.configured({"nostr.relays": []}):
        post(zoo, text="Across a crash.")
        (waiting,) = [entry for entry in zoo.lines("nostr", "outbox") if (entry["kind"], entry["sent"]) == (1, None)]
        operator.wrap(zoo.npub, rumor)
        operator.dm(zoo.npub, "ask scribe missed")
        crash(zoo)
    operator.hears("Echo missed")
    assert [note["id"] for note in until(lambda: notes(zoo, operator, "poster", "Across a crash."))] == [waiting["id"]]
    operator.hears("Echo stall.")
    zoo.settle()
    until(
        lambda: not zoo.rows("SELECT 1 FROM dms_unsealed UNION SELECT 1 FROM outbox WHERE sent IS NULL AND kind = 1059")
    )
    assert [text for _, _, text in operator.inbox() if "stall." in text] == ["Echo stall."]
    asked = [s["data"].get("text") for s in zoo.signals(type="request") if s["from"] == "operator"]
    assert [asked.count(text) for text in ("first.", "stall.", "missed")] == [1, 1, 1]


@pytest.mark.parametrize("kind", [4, 14])
def test_a_dm_to_a_soul_is_answered_from_it_after_the_zoo_was_down(zoo, operator, model, kind):
    model.play(Say(then="stall"), answer := f"Back, in kind {kind}.")
    operator.dm(npub := zoo.soul("scribe")["npub"], "Still there?", kind)
    until(lambda: model.requests)
    zoo.down()
    zoo.up()
    assert operator.hears(answer) == (kind, npub, answer)
    assert not [text for _, _, text in operator.inbox() if "Still there?" in text]


def test_an_approval_by_dm_that_a_crash_cuts_is_told_and_not_repeated(zoo, operator):
    with zoo.configured({"souls.asker.caps.shell": True}):
        post(zoo, "asker", "shell_run", command="sleep 600")
        operator.dm(zoo.npub, words := f"approve {zoo.lines('approvals')[-1]['id']}")
        until(lambda: zoo.rows("SELECT 1 FROM approvals WHERE state = 'running'"))
        crash(zoo)
        assert "It is not repeated" in operator.hears(f"Approval {words.split()[1]} is unknown")[2]


def test_the_answer_to_a_former_operator_goes_to_nobody(zoo, operator, stranger, model):
    model.play(Say(then="stall"), "For the former one.")
    operator.dm(zoo.npub, "ask scribe Who is there?")
    until(lambda: model.requests)
    with zoo.configured({"nostr.operator": stranger.npub}):
        crash(zoo)
        until(lambda: not zoo.rows("SELECT 1 FROM reply_routes"))
        stranger.dm(zoo.npub, "status")
        stranger.hears("The Zoo is")
    assert "For the former one." in [run["reply"] for run in zoo.runs("scribe")]
    assert not [dm for dm in operator.inbox() + stranger.inbox() if "former one" in dm[2]]


def test_a_run_that_is_tried_again_posts_once(zoo, stranger):
    duty = """
        import os

        def run(work):
            work.call("nostr_publish", text="Once only.")
            os._exit(1)
    """
    zoo.add_soul("crasher", duty, "[caps]\npublish = [1]\napprove = []").run("crasher")
    assert len(zoo.runs("crasher")) == 3
    assert len(zoo.rows("SELECT id FROM outbox WHERE author = 'crasher' AND kind = 1")) == 1
    (copy,) = until(lambda: list(zoo.shared.glob("outbox/crasher/*-publish.json")))
    assert json.loads(copy.read_text())["data"]["text"] == "Once only."


def test_commands_work_on_a_relay_that_guards_dms(zoo, operator):
    with local_relay(lambda b: b.auth_dm(True)) as guarded:
        visitor = Person(guarded, operator.keys)
        visitor.dm(zoo.npub, "help")
        with zoo.configured({"nostr.relays": [guarded]}):
            until(lambda: zoo.rows("SELECT 1 FROM audit WHERE detail = 'by DM: help'"))
            visitor.dm(zoo.npub, "approvals")
            visitor.hears("Nothing waits")
        visitor.leave()


def test_a_soul_on_strfry_answers_at_the_operators_own_relay_and_doctor_proves_the_way(zoo, model):
    def doctor(status):
        return [(f["state"], f["text"]) for f in zoo.lines("doctor", status=status) if f["check"] == "relays"]

    with Strfry().running() as ours, local_relay(lambda b: b.auth_dm(True)) as theirs:
        writer, npub = Person(ours.url), zoo.soul("scribe")["npub"]
        reader = Person(theirs, writer.keys)
        writer.publish(10050, "", [["relay", theirs]])
        with zoo.configured({"nostr.relays": [ours.url], "nostr.operator": writer.npub}):
            assert unlinked("relay.auth.serviceUrl") in reader.hears(unlinked(f"Alert: The relay {ours.url} "))[2]
            assert [(state, "serviceUrl" in text) for state, text in doctor(1)] == [("fault", True)]
            ours.address = "own"
            ours.restart()
            model.play("From afar.")
            asker = Person(ours.url, writer.keys)
            asker.dm(npub, "Are you there?")
            assert reader.hears("From afar.") == (14, npub, "From afar.")
            until(lambda: f"relay:{ours.url}" not in zoo.alerts())
            assert doctor(None) == [
                ("ok", f"{ours.url} takes a DM and hands it over"),
                ("ok", f"{theirs} answers; as one of your own DM relays, it got no test DM"),
            ]
            assert not reader.fetch(kinds=[0, 1, 10002, 10050])
            hints = sdk.Nip19Profile.from_bech32(zoo.lines("nostr", "status", "scribe")[0]["nprofile"])
            assert (hints.public_key().to_bech32(), list(map(str, hints.relays()))) == (npub, [ours.url])
        for person in (writer, reader, asker):
            person.leave()


def test_a_strangers_list_makes_the_zoo_dial_no_private_address(zoo, stranger):
    with Strfry().running() as private:
        stranger.publish(10050, "", [["relay", private.url]])
        post(zoo, tool="nostr_dm", to=stranger.npub, text="Not there.")
        assert f"{private.url}: its address is not public" in until(
            lambda: zoo.alerts().get(f"dm-list:{stranger.npub}")
        )
        assert stranger.hears("Not there.") and not private.events


def test_the_zoos_own_npub_as_the_operators_is_reported_and_commands_nothing(new_zoo):
    new_zoo.configure({"nostr.operator": new_zoo.cli("peers", "id").stdout.strip()}).up()
    assert "own npub" in new_zoo.alerts()["nostr-operator:own"]
    assert not new_zoo.rows("SELECT public FROM dm_operator WHERE public != ''")
    assert "own npub" in new_zoo.cli("doctor", status=1).stdout
    new_zoo.configure({"nostr.operator": None})
    assert "nostr-operator:own" not in new_zoo.alerts()


def test_a_file_is_refused_as_a_profiles_picture(zoo):
    assert "is a URL" in zoo.cli("nostr", "profile", "poster", "--picture", "me.png", "--replace", status=2).stderr


def test_a_paused_zoo_uses_no_relay(zoo):
    zoo.call("pause")
    try:
        until(lambda: zoo.status()["nostr"]["relays"] == [])
    finally:
        zoo.call("resume")
    until(lambda: [relay["connected"] for relay in zoo.status()["nostr"]["relays"]] == [True])


def test_refusals_and_dead_relays_are_reported_while_the_good_one_serves(zoo, url, stranger):
    dead = f"ws://127.0.0.1:{free_port()}"
    with local_relay(lambda b: b.min_pow(30)) as picky, zoo.configured({"nostr.relays": [dead, picky, url]}):
        post(zoo, text="Not for everyone.")
        until(lambda: notes(zoo, stranger, "poster", "Not for everyone."))
        assert "pow:" in until(lambda: zoo.alerts().get(f"refused:{picky}"))
        findings = {f["text"].split()[0]: f["state"] for f in zoo.lines("doctor", status=1) if f["check"] == "relays"}
        assert [findings[relay] for relay in (dead, picky, url)] == ["fault", "fault", "ok"]


def test_a_refused_event_is_offered_again_under_its_id(zoo):
    port = free_port()
    with zoo.configured({"nostr.relays": [url := f"ws://127.0.0.1:{port}"], "nostr.profiles": False}):
        with local_relay(lambda b: b.min_pow(30), port):
            reply = post(zoo, text="At the second try.")["reply"]
            until(lambda: not zoo.rows(UNJUDGED, url))
        with local_relay(port=port):
            reader = Person(url)
            assert f"refused:{url}" in zoo.alerts() and not notes(zoo, reader, "poster", "At the second try.")
            zoo.cli("nostr", "retry")
            (note,) = until(lambda: notes(zoo, reader, "poster", "At the second try."))
            assert note["id"] in reply and f"refused:{url}" not in zoo.alerts()
            reader.leave()
