from contextlib import closing

import pytest

from bridges.memory.capability import Memory, readable
from bridges.memory.changes import ChangeLog
from bridges.memory.edits import Change, Editing, Operation, entries_of
from bridges.memory.known import MAX_KNOWN_CHARS, known_text
from bridges.memory.store import Memories
from zoolib.database import Database


@pytest.fixture
def memories(tmp_path):
    (tmp_path / "memories").mkdir()
    return Memories(tmp_path)


def texts(memories, query, **options):
    return [found["text"] for found in memories.search(query, 5, **options)]


def test_the_store_follows_the_markdown(memories, tmp_path):
    file = tmp_path / "memories/house.md"
    file.write_bytes("# Garden\r\n\r\n- Tulips want sun.\r\n- Ferns want shade.\r\n§\r\nCafé at noon.".encode("utf-16"))
    (tmp_path / "memories/broken.md").write_bytes(b"tulip \xff")
    assert texts(memories, "a tulip") == ["Garden: - Tulips want sun."]
    assert texts(memories, "cafe") == ["Garden: Café at noon."]
    file.write_text("Roses want rain.")
    assert texts(memories, "tulips or roses") == ["Roses want rain."]
    file.unlink()
    assert texts(memories, "roses") == []


def test_saving_adds_to_a_memory_and_lists_it_once(memories, tmp_path):
    for text in ("Owls hunt.", "Owls hoot.", "Owls hunt."):
        memories.save("owls", text)
    assert (tmp_path / "memories/owls.md").read_text() == "Owls hunt.\n\nOwls hoot.\n"
    assert (tmp_path / "MEMORY.md").read_text().count("memories/owls.md") == 1
    assert texts(memories, "owls", only=["bats"]) == []


def test_saving_does_not_spoil_files_in_utf16(memories, tmp_path):
    for name in ("MEMORY.md", "memories/owls.md"):
        (tmp_path / name).write_bytes("Mine.\n".encode("utf-16"))
    memories.save("owls", "Owls hunt."), memories.save("bats", "Bats flit.")
    assert texts(memories, "hunt") == ["Owls hunt."]
    assert (tmp_path / "MEMORY.md").read_text("utf-16") == "Mine.\n\n- [bats](memories/bats.md)"


def test_a_link_is_no_memory(memories, tmp_path):
    (tmp_path / "outside.txt").write_text("walrus")
    (tmp_path / "memories/link.md").symlink_to(tmp_path / "outside.txt")
    assert texts(memories, "walrus") == []


def test_shares_only_narrow():
    assert readable("a", ["b/x", "b/y.md", "c", "c/z"]) == {"a": None, "b": ["x", "y"], "c": None}
    assert Memory.narrows(["b/x"], ["b"]) and Memory.narrows(True, ["b"])
    assert not Memory.narrows(["b"], ["b/x"]) and not Memory.narrows(["b"], True)


@pytest.mark.parametrize("gap", ["\n§\n", "\n\n", "\n\n§ \n\n"])
@pytest.mark.parametrize("action", ["remove", "replace"])
@pytest.mark.parametrize("words", ["Ash", "Birch", "Cedar"])
def test_an_undone_change_leaves_the_entries_as_they_were(gap, action, words):
    entries = ["Ash.", "Birch,\nin two lines.", "Cedar."]
    editing = Editing({"trees": gap.join(entries)})
    editing.apply("USER", [Operation(action=action, old_text=words, content="Oak.")])
    assert words not in editing.texts["trees"]
    editing.undo(editing.changes[0])
    assert entries_of(editing.texts["trees"]) == entries


@pytest.mark.parametrize(
    "text", ["Ash.\n§\nBirch.\n§\n", "§\nAsh.\n§\nBirch.", "Ash.\n§\n\n§\nBirch.", "Ash.\n § \nBirch."]
)
def test_a_stray_separator_is_part_of_no_entry(text):
    editing = Editing({"USER": text})
    editing.apply("USER", [Operation(action="add", content="Oak.")])
    assert entries_of(editing.texts["USER"]) == ["Ash.", "Birch.", "Oak."]


def test_each_item_of_a_numbered_list_is_an_entry():
    editing = Editing({"USER": "1. Tea\n2. Peanuts\n10) Max\n"})
    editing.apply("USER", [Operation(action="remove", old_text="Peanuts")])
    editing.apply("USER", [Operation(action="replace", old_text="Max", content="Moritz")])
    assert editing.texts["USER"] == "1. Tea\n10) Moritz\n"
    assert entries_of("Deploy:\n1. Build\n2. Push\n§\nTea") == ["Deploy:\n1. Build\n2. Push", "Tea"]


def test_what_is_always_shown_is_bounded_even_in_one_paragraph():
    shown = known_text({"USER": "a" * 100_000, "MEMORY": "\n§\n".join(map(str, range(10_000))), "other": "Hidden."})
    assert "aaa…" in shown and "\n0\n1\n" in shown and "Hidden" not in shown
    assert len(shown) < 2 * MAX_KNOWN_CHARS + 100
    assert known_text({"USER": " \n"}) == ""


def test_old_changes_are_forgotten(tmp_path):
    with closing(Database(tmp_path / "zoo.db")) as db:
        log = ChangeLog(db)
        for time in (1, 3):
            log.record("sage", None, time, [Change("USER", 0, "", "Tea.")])
        log.prune(2)
        assert [change["time"] for change in log.latest("", 9)] == [3]
