from bridges.nostr.outbox import SPREAD_SECONDS, Outbox
from identities.keys import Key
from identities.nostr.events import sign_event
from zoolib.clock import Clock
from zoolib.database import Database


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
    assert [event["id"] for _, event in outbox.due("b")] == [refused, unseen]
    outbox.prune(later)
    assert [entry["id"] for entry in outbox.recent()] == [refused, unseen]


def test_the_same_post_from_two_runs_in_one_second_is_one_event(tmp_path):
    outbox, key = Outbox(Database(tmp_path / "db"), Clock()), Key.generate()
    ids = {outbox.add("herald", sign_event(key, 1, "Twice.", [], 1), once=run) for run in ("first", "second")}
    assert [entry["id"] for entry in outbox.recent()] == list(ids)
