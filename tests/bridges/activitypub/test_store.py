from bridges.activitypub.store import FediverseStore
from zoolib.database import Database


def test_a_post_is_refused_only_once_every_inbox_has_refused_it(tmp_path):
    store = FediverseStore(db := Database(tmp_path / "zoo.db"))
    store.add_post("p", "herald", 1, "Hello.", 0)
    assert store.verdict("p").state == "done"  # It is served, and has no follower to go to.
    store.enqueue("herald", ["a", "b"], "{}", "p")
    states = []
    for delivery in store.next_deliveries(2):
        store.settle(delivery, "HTTP 403")
        states.append(store.verdict("p").state)
    assert states == ["queued", "refused"] and "HTTP 403" in store.verdict("p").reason
    db.close()
