"""The roster's ordinary work needs no approval, and no label spreads further than the data."""

import pytest

from tests.support.backups import IDENTITY, RECIPIENT
from tests.support.duties import put, reply, sql
from tests.support.site import Site
from tests.support.zoo import Zoo


@pytest.fixture
def site():
    with Site() as site:
        yield site


def labels_of(zoo, title):
    (note,) = zoo.shared.glob(f"wiki/research/feeds/*/{title}-*.md")
    return set(zoo.call("file_labels", path=str(note))["labels"])


@pytest.mark.slow
def test_the_duties_run_day_after_day_through_edits_a_restore_and_an_upgrade(new_zoo, site, tmp_path):
    def day(zoo, title):
        item = f"<item><title>{title}</title><link>/{title}</link></item>"
        site.serve("/feed", f'<rss version="2.0"><channel>{item}</channel></rss>', "text/xml")
        site.serve("/page", f"The page of {title}.")
        assert "1 new of 1" in reply(zoo, "querant")
        assert not zoo.rows("SELECT 1 FROM approvals")
        return labels_of(zoo, title)

    sources = {"feeds": [f"http://{site.host}/feed"], "pages": [f"http://{site.host}/page"]}
    zoo = new_zoo.configure({"souls.querant.options": sources, "souls.querant.caps.web": [site.host]}).up()
    assert day(zoo, "one") == day(zoo, "two") == {"outside"}
    put(zoo, "wiki/research/feeds/mine.md", "My own note.")
    next(zoo.shared.glob("wiki/research/feeds/*/one-*.md")).write_text("My remark.")
    assert (day(zoo, "three"), labels_of(zoo, "one")) == ({"outside"}, {"outside", "private"})
    for soul in ("scribe", "archivist", "herald", "courier", "sage", "warden", "cartographer", "querant"):
        reply(zoo, soul)
    assert not zoo.rows("SELECT 1 FROM approvals")

    (key := tmp_path / "key.txt").write_text(str(IDENTITY))
    zoo.cli("backup", "--to", tmp_path / "backup.age", "--recipient", RECIPIENT)
    zoo.down()
    (zoo := Zoo(tmp_path, "restored")).cli("restore", tmp_path / "backup.age", "--identity", key)
    try:
        assert labels_of(zoo.up(), "two") == {"outside"}
        zoo.down()
        for table in ("marks", "marks_began"):  # As the release left it.
            sql(zoo, f"DELETE FROM {table}")
        zoo.up().cli("resume")
        assert labels_of(zoo, "two") == {"outside", "private"}
        assert "outside" in day(zoo, "four") & day(zoo, "five")
    finally:
        zoo.down()


def test_scribe_logs_notices_in_one_process_though_its_log_is_labelled(zoo):
    def log(text):
        zoo.send("alert", text=text)
        zoo.settle()
        assert text in (zoo.shared / "wiki/log.md").read_text()
        return zoo.soul("scribe")["pid"]

    put(zoo, "wiki/log.md", "# My own heading\n")
    assert len({log(f"Notice {number}") for number in range(4)}) == 1
