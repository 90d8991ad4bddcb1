import os
import subprocess

import pytest

from bridges.skills.directory import SkillDirectory, named
from bridges.skills.install import install, remove
from bridges.skills.own import Manage, plan
from zoolib.errors import UsageError, ZooError
from zoolib.folder import Folder

HERMES_SKILL = """\
---
name: arxiv
description: Search papers: by keyword or author.
version: 1.0.0
metadata:
  hermes:
    tags: [Research]
---
# arXiv
"""


@pytest.fixture
def fleet(tmp_path):
    (tmp_path / "fleet").mkdir()
    return tmp_path / "fleet"


def make(folder, text="Just words."):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text(text)
    return folder


def test_a_shelf_sees_each_change_and_passes_over_a_broken_skill(fleet):
    directory = SkillDirectory(fleet).refresh()
    make(fleet / "research/papers", HERMES_SKILL), make(fleet / "plain"), make(fleet / ".archive/old")
    make(fleet / "broken", "---\ncapabilities: [shel]\n---\n")
    assert directory.refresh().skills["arxiv"].description == "Search papers: by keyword or author."
    assert set(directory.skills) == {"arxiv", "plain"} and "Did you mean 'shell'" in str(directory.faults)
    make(fleet / "broken", "---\ncapabilities: shell, web\n---\n")
    assert directory.refresh().skills["broken"].needs == {"shell": True, "web": True}


def test_installing_from_git_copies_regular_files_only(tmp_path, fleet):
    source = make(tmp_path / "tides")
    (source / "scripts").mkdir()
    (source / "scripts/run.sh").touch(0o755)
    (source / "link").symlink_to(tmp_path)
    for arguments in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@t", "commit", "-qm", "x"],
    ):
        subprocess.run(["git", "-C", source, *arguments], check=True)
    assert [skill.name for skill in install(source.as_uri(), fleet, replace=False)] == ["tides"]
    found = sorted(str(path.relative_to(fleet)) for path in fleet.rglob("*"))
    assert found == ["tides", "tides/SKILL.md", "tides/scripts", "tides/scripts/run.sh"]
    assert (fleet / "tides/scripts/run.sh").stat().st_mode & 0o100
    with pytest.raises(ZooError, match="could not clone"):
        install((tmp_path / "none").as_uri(), fleet, replace=False)


def test_a_skill_is_replaced_only_on_request(tmp_path, fleet):
    install(str(make(tmp_path / "tides", "Old.")), fleet, replace=False)
    with pytest.raises(UsageError, match="--replace"):
        install(str(make(tmp_path / "tides", "New.")), fleet, replace=False)
    install(str(tmp_path / "tides/SKILL.md"), fleet, replace=True)
    assert (fleet / "tides/SKILL.md").read_text() == "New."
    remove("tides", fleet)
    assert not list(fleet.iterdir())


@pytest.mark.parametrize("front", ["name: ../up", "capabilities: 3", "capabilities: [", "capabilities: &a {web: *a}"])
def test_a_bad_skill_is_refused(tmp_path, fleet, front):
    with pytest.raises(UsageError):
        install(str(make(tmp_path / "bad", f"---\n{front}\n---\n")), fleet, replace=False)
    assert not list(fleet.iterdir())


def test_replacing_a_skill_never_deletes_another(fleet, tmp_path):
    make(fleet / "research/arxiv", HERMES_SKILL)
    make(tmp_path / "research")
    with pytest.raises(UsageError, match="holds the skill arxiv"):
        install(str(tmp_path / "research"), fleet, replace=True)
    assert list(SkillDirectory(fleet).refresh().skills) == ["arxiv"]


@pytest.mark.parametrize("closing", ["---", "...", "--- \u00a0"])
def test_front_matter_reads_the_same_however_it_is_typed(fleet, closing):
    make(fleet / "game", f"\n---\nName: 2048\nDescription: Tiles.\nCAPABILITIES: [Shell]\n{closing}\nPlay.")
    skill = SkillDirectory(fleet).refresh().skills["2048"]
    assert (skill.description, skill.needs) == ("Tiles.", {"shell": True})


def test_deep_folders_beside_a_skill_do_not_keep_it_from_being_added(fleet, tmp_path):
    make(tmp_path / "repository/tides"), (tmp_path / "repository" / ("a/" * 17)).mkdir(parents=True)
    assert [skill.name for skill in install(str(tmp_path / "repository"), fleet, replace=False)] == ["tides"]


def test_a_skill_that_is_not_found_is_named(fleet):
    make(fleet / "open", "---\nname: open\ncapabilities: [shell]\n# Open")
    make(fleet / "colon", "---\ncapabilities: [web]\ndescription: a: b\n---\n")
    (make(fleet / "small") / "SKILL.md").rename(fleet / "small/skill.md.txt")
    make(fleet / ("a/" * 17))
    (fleet / "linked").symlink_to(make(fleet.parent / "elsewhere"))
    directory = SkillDirectory(fleet).refresh()
    says = {"open": "has no end", "colon": "line 3", "small": "rename skill.md.txt", "a/" * 16: "16 folders deep"}
    says["linked"] = "no link is followed"
    assert not directory.skills and all(fault in directory.faults[str(fleet / place)] for place, fault in says.items())


def test_skills_are_found_where_hermes_finds_them(fleet):
    from agent.skill_utils import iter_skill_index_files

    loaded = ["garden", "garden/pruning", "garden/beds/raised", "a/b/c/d/e/deep", ".system/quiet", "scripts/tidy"]
    for path in [*loaded, "garden/references/old", "garden/node_modules/x", ".hub/quarantine/y"]:
        make(fleet / path)
    directory = SkillDirectory(fleet).refresh()
    assert {skill.path for skill in directory.skills.values()} == set(loaded) and not directory.faults
    assert {fleet / s.file for s in directory.skills.values()} == set(iter_skill_index_files(fleet, "SKILL.md"))


@pytest.mark.parametrize("name", ["arxiv", "ArXiv", "Papers", "research/papers", "research:papers"])
def test_a_skill_is_found_by_each_name_and_in_any_letter_case(fleet, name):
    (make(fleet / "research/papers", HERMES_SKILL) / "SKILL.md").rename(fleet / "research/papers/skill.md")
    assert named(name, SkillDirectory(fleet).refresh().skills).file == "research/papers/skill.md"


def test_a_soul_mends_a_skill_in_the_file_that_it_has(fleet):
    (fleet / "tides").mkdir()
    (fleet / "tides/Skill.md").write_text("---\nname: tides\ndescription: Tides.\n---\nOld.")
    plan(SkillDirectory(fleet), [], Manage(action="patch", name="tides", old_string="Old", new_string="New")).apply()
    assert [file.read_text()[-4:] for file in (fleet / "tides").iterdir()] == ["New."]


def test_a_skill_within_another_is_added_with_it_and_never_deleted_with_it(fleet, tmp_path):
    make(tmp_path / "garden"), make(tmp_path / "garden/pruning")
    for _ in range(2):
        assert [s.name for s in install(str(tmp_path / "garden"), fleet, replace=True)] == ["garden", "pruning"]
    with pytest.raises(UsageError, match="holds the skill pruning"):
        remove("garden", fleet)
    with pytest.raises(ZooError, match="holds the skill pruning"):
        plan(SkillDirectory(fleet), [], Manage(action="delete", name="garden"))
    remove("pruning", fleet)
    assert list(SkillDirectory(fleet).refresh().skills) == ["garden"]


@pytest.mark.parametrize("shut", ["", "tides"])
def test_a_folder_that_cannot_be_read_is_named_as_such(tmp_path, monkeypatch, shut):
    for name in ("tides", "winds"):
        make(tmp_path / "source" / name, "Text.")
    folder, names = tmp_path / "source" / shut, Folder.names

    def listed(self, path=""):  # A mode would not stop root.
        if self.root / path == folder:
            raise ZooError("Permission denied")
        return names(self, path)

    monkeypatch.setattr(Folder, "names", listed)
    monkeypatch.setattr(os, "access", lambda path, _: path != str(folder))
    with pytest.raises(UsageError, match="cannot be read; check its owner"):
        install(str(tmp_path / "source"), tmp_path / "fleet", replace=False)
