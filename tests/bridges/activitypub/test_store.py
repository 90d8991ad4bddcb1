from bridges.activitypub.store import Store
from zoolib.database import Database


def test_a_post_is_refused_only_once_every_inbox_has_refused_it(tmp_path):
    store = Store(db := Database(tmp_path / "zoo.db"))
    db.insert("ap_posts", id="p", soul="herald", run=1, published=0, text="Hello.")
    assert store.verdict("p").state == "done"  # It is served, and has no follower to go to.
    store.owe("herald", ["a", "b"], "{}", "p")
    states = []
    for delivery in store.next_deliveries(2):
        store.settle(delivery, "HTTP 403")
        states.append(store.verdict("p").state)
    assert states == ["queued", "refused"] and "HTTP 403" in store.verdict("p").reason
    db.close()
