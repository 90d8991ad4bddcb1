"""Dropped files run once, whoever else uses the folder."""

import json

import pytest

from prime.home.claims import Claim
from prime.home.setup import initialise
from tests.support.backups import write
from tests.support.zoo import Zoo, until
from zoolib.errors import UsageError


def drop(zoo, soul, name):
    return write(zoo.shared / f"inbox/{soul}/{name}.json", json.dumps({"signal": "store_update", "text": str(name)}))


@pytest.mark.parametrize("root", ["shared_rw", "private"])
def test_a_second_home_on_a_root_of_a_running_zoo_is_refused(zoo, tmp_path, root):
    (tmp_path / "link").symlink_to(getattr(zoo.roots, root))
    second = Zoo(tmp_path).configure({f"paths.{root}": str(tmp_path / "link")})
    try:
        assert f"paths.{root} of its own" in second.cli("up", status=2).stderr
    finally:
        second.down()
    assert not second.roots.kapnet.exists()


def test_a_zoo_takes_nothing_from_a_folder_that_another_got_first(new_zoo, tmp_path):
    zoo = new_zoo.configure({"paths.shared_rw": str(shared := tmp_path / "disk")})
    initialise(zoo.home, print)
    file = drop(zoo, "sage", "late")
    with pytest.raises(UsageError, match="another running Zoo"):
        (other := Claim(zoo.roots, "shared_rw")).take(), Claim(zoo.roots, "shared_rw").take()
    shared.rename(tmp_path / "away")
    zoo.up()
    (tmp_path / "away").rename(shared)
    until(lambda: "another running Zoo" in zoo.alerts().get("shared-folder", ""))
    assert file.exists()
    other.close()
    until(lambda: not file.exists() and "shared-folder" not in zoo.alerts())


def test_a_flooded_inbox_holds_up_no_other(new_zoo):
    initialise(new_zoo.home, print)
    for number in range(500):
        drop(new_zoo, "archivist", number)
    last = drop(new_zoo, "warden", "one")
    new_zoo.up()
    until(lambda: not last.exists())
    assert "warden" in [signal["to"] for signal in new_zoo.signals(type="store_update")[:100]]
