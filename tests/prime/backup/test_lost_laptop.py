"""Backs up a busy Zoo, destroys it, and brings it back elsewhere."""

import json
import shutil
import threading
from contextlib import contextmanager
from itertools import count

import pytest

from bridges.authority.credentials import store_pool
from bridges.model.keys import model_credential
from identities.secrets import SecretStore
from prime.home.setup import initialise
from tests.support.backups import IDENTITY, KEPT, RECIPIENT, bare_repository, fill, git, tree, write
from tests.support.zoo import Zoo, until


@contextmanager
def under_load(zoo):
    """Gives the texts of the signals handed in so far, by the socket and as files. They wait for Sage."""
    handed_in, stop = [], threading.Event()

    def work():
        for number in count():
            zoo.send("store_update", to="sage", text=f"sent {number}")
            signal = {"signal": "store_update", "from": "script", "data": {"text": f"dropped {number}"}}
            write(zoo.shared / "inbox/sage/.next", json.dumps(signal)).rename(zoo.shared / f"inbox/sage/{number}.json")
            handed_in.extend([f"sent {number}", f"dropped {number}"])
            if number % 100 == 0:
                zoo.ask("scribe")
            if stop.wait(0.02) or number == 400:
                return

    (worker := threading.Thread(target=work)).start()
    try:
        yield handed_in
    finally:
        stop.set()
        worker.join()


def npubs(status):
    return {soul["name"]: soul["npub"] for soul in status["souls"]} | {"prime": status["prime"]["npub"]}


@pytest.mark.slow
def test_nothing_is_missing_after_a_lost_laptop(new_zoo, model, tmp_path):
    old, file, key = new_zoo.use(model), tmp_path / "zoo.age", write(tmp_path / "key.txt", f"{IDENTITY}\n")
    initialise(old.home, print)
    store_pool(SecretStore(old.roots.private, old.roots.kapnet), model_credential(model.url), "made-up-model-key")
    fill(old.home.root)
    old.add_soul("clerk", toml='about = "Mine."').up()
    old.call("stop", soul="sage")
    old.call("grant", soul="clerk", cap="web", value=["example.org"], uses=3)
    old.call("grant", soul="courier", cap="web", value=["example.org"], uses=3)
    old.call("revoke", soul="courier", cap="web")
    kept = old.call("correct", soul="scribe", text="Write release dates as YYYY-MM-DD.")["id"]
    old.call("retract_lesson", id=old.call("correct", soul="scribe", text="Never mention the weather.")["id"])
    old.call("kapnet_submit", type="note", data={"text": "In the braid."})
    before, caps = old.status(), old.call("caps")
    with under_load(old) as handed_in:
        until(lambda: len(handed_in) >= 20)
        promised = list(handed_in)
        old.cli("backup", "--to", file, "--recipient", RECIPIENT)
        assert len(handed_in) > len(promised)
    assert "is running" in old.cli("restore", file, "--identity", key, status=2).stderr
    old.down()
    files = tree(old.home.root)
    shutil.rmtree(old.home.root)

    new = Zoo(tmp_path, "another/place")
    new.cli("restore", file, "--identity", key)
    restored = tree(new.home.root)
    assert all(restored[name] == files[name] for name in files if name in KEPT or name.startswith("kapnet/"))
    try:
        after = new.up().status()
        assert after["paused"]
        assert [soul["pid"] for soul in after["souls"]] == [None] * 11
        assert npubs(after) == npubs(before)
        assert new.call("caps") == caps
        assert [lesson["id"] for lesson in new.call("lessons")] == [kept]
        new.cli("audit", "--verify")

        until(lambda: not list(new.shared.glob("inbox/sage/[0-9]*.json")))
        texts = [signal["data"]["text"] for signal in new.signals(type="store_update") if signal["to"] == "sage"]
        assert set(promised) <= set(texts)
        assert len(texts) == len(set(texts)) <= new.soul("sage")["queued"]

        new.call("resume")
        assert "In the braid." in str(new.call("kapnet_query"))
        assert new.ask("scribe")["outcome"] == "ok"
        assert "made-up-model-key" in model.requests[-1].key
        check_that_backups_go_on_by_themselves(new, tmp_path)
    finally:
        new.down()


def check_that_backups_go_on_by_themselves(zoo, tmp_path):
    remote = tmp_path / "remote.git"
    zoo.configure({"backup.recipients": [RECIPIENT], "backup.folder": "backups", "backup.git": str(remote)})
    assert "does not exist" in until(lambda: zoo.alerts().get("backup:git"))
    assert not zoo.status()["healthy"]
    assert len(list(zoo.home.root.glob("backups/zoo-*.age"))) == 1

    bare_repository(remote)
    zoo.call("reload_settings")
    until(lambda: zoo.status()["backups"]["git"] and "backup:git" not in zoo.alerts())
    assert git(remote, "log", "--format=%s").startswith("Back up ")

    zoo.call("backup_ended", kind="git", error="the remote is gone")
    assert zoo.rows("SELECT expires FROM alerts WHERE cause = 'backup:git' AND cleared IS NULL")[0]["expires"]
    zoo.configure({"backup.git": None})
    assert "backup:git" not in zoo.alerts()
