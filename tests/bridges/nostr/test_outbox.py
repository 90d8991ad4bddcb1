from bridges.nostr.outbox import SPREAD_SECONDS, Outbox
from identities.keys import Key
from identities.nostr.events import sign_event
from zoolib.clock import Clock
from zoolib.database import Database


def drain(outbox, relay, **options):
    ids = []
    while due := outbox.due(relay, **options):
        ids.append(due[1]["id"])
        outbox.settle(ids[-1], relay, False, "")
    return ids


def test_dms_go_before_posts_and_those_before_introductions_and_a_listed_relay_gets_only_its_owners_dms(tmp_path):
    outbox, key = Outbox(Database(tmp_path / "db"), Clock()), Key.generate()
    events = [(0, "a"), (10002, "a"), (10050, "a"), (1, "a"), (1059, "a"), (4, "b"), (4, "a")]
    ids = [outbox.add("herald", sign_event(key, kind, "", [["p", to]], 1)) for kind, to in events]
    assert [ids.index(id) for id in drain(outbox, "ours")] == [4, 5, 6, 3, 2, 0, 1]
    assert [ids.index(id) for id in drain(outbox, "limiting", introductions=False)] == [4, 5, 6, 3]
    assert [ids.index(id) for id in drain(outbox, "theirs", receiver="a")] == [4, 6]
    assert outbox.receivers().keys() == {"a", "b"}


def test_a_retry_counts_what_it_offers_and_pruning_keeps_what_no_relay_has_seen(tmp_path, monkeypatch):
    outbox, key = Outbox(Database(tmp_path / "db"), Clock()), Key.generate()
    spread, refused, unseen = (outbox.add("herald", sign_event(key, 1, text, [], 1)) for text in "abc")
    for id, relay, accepted in (
        (spread, "a", True),
        (spread, "b", False),
        (refused, "a", False),
        (refused, "b", False),
    ):
        outbox.settle(id, relay, accepted, "")
    later = Clock().now() + SPREAD_SECONDS + 1
    monkeypatch.setattr(Clock, "now", lambda _: later)
    assert outbox.retry_refused() == 1
    assert drain(outbox, "b") == [refused, unseen]
    outbox.retry_refused()
    outbox.prune(later)
    assert [entry["id"] for entry in outbox.recent()] == [refused, unseen]


def test_the_same_post_from_two_runs_in_one_second_is_one_event(tmp_path):
    outbox, key = Outbox(Database(tmp_path / "db"), Clock()), Key.generate()
    ids = {outbox.add("herald", sign_event(key, 1, "Twice.", [], 1), once=run) for run in ("first", "second")}
    assert [entry["id"] for entry in outbox.recent()] == list(ids)
