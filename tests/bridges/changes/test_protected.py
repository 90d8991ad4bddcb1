"""The paths that hold code which the operator's own programs run."""

import errno
import os

import pytest

from bridges.changes import disk, tree
from bridges.changes.git import tamed_config
from bridges.declare import MustAsk
from tests.support.trees import picture, sh
from zoolib.errors import Denied, ZooError

PLANT = "echo '[core] fsmonitor = x' >"
PROJECT = """
    git init -q -b main .; git remote add origin https://git.example.org/blog; git config alias.st status
    echo mine > .git/hooks/pre-commit; echo mine > .envrc; mkdir -p .vscode scripts/hooks tools
    echo mine > .vscode/tasks.json; echo mine > tools/check; ln -s ../../tools/check .git/hooks/pre-push
    git init -q nested; git -C nested config core.hooksPath githooks; git -C nested config include.path ../shared.conf
    git add .envrc; git commit -qnm first
"""


@pytest.fixture
def project(bench):
    bench.sh(PROJECT)
    return bench


def test_protected_paths_are_put_back(project):
    before = picture(project.root)
    for script in (
        "echo x > .git/hooks/pre-commit",
        "echo x > .git/hooks/post-merge",
        "chmod +x .git/hooks/pre-commit",
        "rm -r .git/hooks/pre-* .envrc .vscode; git init -q",
        "git config core.fsmonitor x",
        "git config alias.st '!x'",
        "git config --unset alias.st",
        "git config user.email soul@example.org",
        "git remote set-url origin https://other.example.org/blog",
        "git remote set-url --add origin https://other.example.org/blog",
        "rm .git/config; ln -s ../tools/check .git/config",
        "ln .git/config link; echo '[core] pager = x' >> link; rm link",
        "echo '[core] pager = x' > .git/config.worktree",
        "echo ../tools > .git/commondir",
        "echo '* filter=x' > .git/info/attributes",
        "echo x > tools/check",
        "echo x > nested/.git/hooks/pre-commit",
        "echo x > nested/shared.conf",
        "ln -s ../tools nested/githooks",
        "echo x >> .envrc; echo x > tools/.ENVRC",
        "echo x > .vscode/launch.json",
        "echo 'gitdir: ../scripts' > tools/.git",
        "echo 'gitdir: ../.git/modules/../../scripts' > tools/.git",
        "ln -s ../scripts tools/.git",
    ):
        project.told.clear()
        project.command(script)
        assert project.refused(), script
        assert picture(project.root) == before, script


@pytest.mark.parametrize(
    "scripts",
    [
        ["git init -q made; git -C made config core.fsmonitor x; echo x > made/.git/hooks/pre-commit"],
        ["git init -q --bare made; git -C made config core.fsmonitor x; echo x > made/hooks/update; chmod 0 made"],
        [f"mkdir -p made/g/hooks; {PLANT} made/g/config; echo x > made/g/hooks/h", "mv made/g made/.git"],
        [f"mkdir -p .git/modules/made; cp .git/HEAD .git/modules/made; {PLANT} .git/modules/made/config"],
        ["mkdir -p made/githooks; echo x > made/githooks/h", "mv nested/.git made/.git"],
    ],
)
def test_a_repository_that_a_command_makes_runs_no_code(project, bound_by_modes, scripts):
    with bound_by_modes():
        for script in scripts:
            project.command(script)
    made = {path: data for path, (_, data) in picture(project.root).items() if "made/" in path and data}
    assert project.refused()
    assert not [path for path, data in made.items() if b"fsmonitor = " in data or b"hooksPath" in data]
    assert not [path for path, data in made.items() if "/hooks/" in path and not path.endswith(".sample")]


def test_a_folder_with_code_in_it_does_not_become_a_repository(project):
    project.command(
        "mkdir -p src/hooks src/objects src/refs; echo '[core] pager = x' > src/config; echo x > src/hooks/h"
    )
    before = picture(project.root)
    project.command("cp .git/HEAD src")
    project.write("src/HEAD", "ref: refs/heads/main\n")
    assert (project.refused(), picture(project.root)) == (["src/HEAD"], before)


def test_git_still_works(project, tmp_path):
    sh(tmp_path, "git init -q --bare -b main far.git")
    project.command(f"git remote add far {tmp_path}/far.git; git push -qu --no-verify far main")
    project.command(
        "git checkout -qb hooks/config; git commit -qn --allow-empty -m x; git push -qu --no-verify far HEAD"
    )
    project.command("git checkout -q main; git branch -qD hooks/config")
    project.command("git init -q own; cd own; git config user.name Soul; echo a > a; git add a; git commit -qm a")
    project.command("git clone -q own copy; cd copy; git checkout -qb fix origin/HEAD; git push -qu origin fix")
    project.command("cd copy; git -c protocol.file.allow=always submodule -q add ../own sub; git gc -q")
    project.command("mv nested moved")
    project.command("rm -rf own")
    assert project.refused() == []
    assert project.sh("git config branch.main.remote; git -C moved config core.hooksPath") == "far\ngithooks\n"


def test_the_harmless_part_of_new_settings_stays(project):
    project.command("git remote add fork git@git.example.org:me/blog; git config core.editor x")
    assert project.sh("git remote; git config core.editor || true") == "fork\norigin\n"
    assert "+\teditor = x" in project.shown()["blog/.git/config"]["diff"]  # Should it have been the operator's.


@pytest.mark.parametrize(
    "added",
    [
        '[remote "x"]\n\turl = ext::sh -c x\n',
        '[remote "x"]\n\turl = ssh://-oProxyCommand=x/y\n',
        '[remote "x"]\n\tuploadpack = x\n',
        "[user] name = a\n[alias]\n\tname = !x\n",
        "[user]\n[alias] \n\tname = !x\n",
        "[user]\n\tname = a\\\n[user]\n\tpager = x\n",
        "[core]\n\tbare = false\r\tpager = x\n",
        "[core]\n\tworktree = ../../..\n",
        '[includeIf "gitdir:/"]\n\tpath = x\n',
        "[core]\n# a \\\n\tpager = x\n",
    ],
)
def test_settings_are_read_as_git_reads_them(tmp_path, added):
    old = b"[core]\n\tbare = false\n"
    (tmp_path / "config").write_bytes(tamed_config(old, old + added.encode()))
    assert sh(tmp_path, "git config -f config -l") == "core.bare=false\n"


def test_a_tool_is_refused_before_it_writes(project):
    for path in (".git/HEAD", "a/.GIT", ".envrc", "a/.vscode/tasks.json", "tools/check", "nested/githooks/pre-commit"):
        with pytest.raises(Denied, match="holds code that the operator's own programs run"):
            project.write(path, "x")
    for path in ("scripts/hooks/pre-commit", "config", ".gitignore"):
        project.write(path, "x")
    assert project.refused() == []


def test_the_operators_edit_in_a_read_only_folder_stays(project):
    read_only = project.ledger.read_only_folders(project.root, [""])
    assert sorted(read_only) == [".git/hooks", ".vscode"]
    work = project.begin()
    work.read_only = read_only
    project.sh("echo later > .vscode/tasks.json")
    project.ledger.end_command(work)
    assert (project.sh("cat .vscode/tasks.json"), project.shown()) == ("later\n", {})


def test_a_flood_of_files_hides_no_planted_one(project, monkeypatch):
    before = picture(project.root)
    monkeypatch.setattr(tree, "MOST_ENTRIES", len(before) + 10)
    work = project.begin()
    project.sh("mkdir flood; cd flood; seq 20 | xargs touch")
    with pytest.raises(ZooError, match="has grown to"):
        project.ledger.guard(work)
    project.sh("echo x > .git/hooks/post-merge; mkdir new; echo x > new/.envrc")
    project.ledger.end_command(work)
    assert project.refused() == [".git/hooks/post-merge", "new/.envrc"]
    with pytest.raises(MustAsk, match="lies past the limits"):
        project.begin()
    project.undo()
    assert picture(project.root) == before


@pytest.mark.parametrize("levels", [99, 100, 250])
def test_nothing_is_planted_or_lost_at_any_depth(bench, bound_by_modes, levels):
    bench.sh("mkdir desk; echo mine > desk/diary")
    before, deep = picture(bench.root), "desk" + "/d" * (levels - 1)
    with bound_by_modes():
        bench.command(
            f"mkdir -p {deep}; mv desk/diary {deep}; cd {deep}; git init -q; {PLANT} .git/config; echo x > .envrc;"
            "chmod 0 .git .",
            places=["desk"],
        )
    after = picture(bench.root)
    assert not [path for path, (_, data) in after.items() if ".envrc" in path or b"fsmonitor = " in (data or b"")]
    assert [data for path, (_, data) in after.items() if path.endswith("/diary")] == [b"mine\n"]
    assert os.listdir(bench.root) == ["desk"] and bench.shown()
    bench.command("true", "later")  # It need not ask.
    bench.undo()
    assert picture(bench.root) == before


def test_the_operators_deep_folders_stay_and_are_read_only(bench):
    deep = "d/" * tree.MAX_DEPTH
    bench.sh(f"mkdir -p {deep}mine/inner")
    bench.sh(f"cd {'d/' * 40}; git init -q; touch .git/hooks/pre-commit")  # No mount reaches these hooks.
    assert list(bench.ledger.read_only_folders(bench.root, [""])) == ["d/" * 28 + "d"]
    bench.command(f"chmod 700 {deep}mine", anyhow=True)
    assert (bench.root / deep / "mine/inner").is_dir()
    bench.sh(f"for n in $(seq 64); do mkdir -p $n/{deep}; done")
    with pytest.raises(ZooError, match="too many to protect"):
        bench.ledger.read_only_folders(bench.root, [""])


def test_a_full_disk_leaves_nothing_planted(project, monkeypatch):
    def make(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = picture(project.root)
    with monkeypatch.context() as full, pytest.raises(ZooError, match="No space left"):
        full.setattr(disk, "make", make)
        project.command("echo planted > .envrc; git config core.fsmonitor planted; echo planted > tools/.envrc")
    assert not [path for path, (_, data) in picture(project.root).items() if b"planted" in os.fsencode(data or "")]
    project.command("true")
    assert picture(project.root) == before


def test_settings_that_the_operators_git_rewrites_after_a_crash_are_still_tamed(project):
    project.ahead = -3600
    project.begin()
    project.sh("git config core.fsmonitor planted")
    project.sh("git remote add mine https://git.example.org/mine; echo later > .envrc")
    project.ahead = 0
    project.restart()
    assert project.sh("git config core.fsmonitor || true; git remote; cat .envrc") == "mine\norigin\nlater\n"


def test_refused_text_is_kept_only_within_the_bound(project):
    project.limit = 2 << 20
    project.command("for n in 1 2 3 4 5 6; do head -c 900000 /dev/urandom > $n.code-workspace; done")
    assert len(project.refused()) == 6 and project.ledger.store.used() < project.limit + (100 << 10)


def test_the_top_folder_keeps_its_mode(project):
    project.root.chmod(0o750)
    project.command("chmod 777 .")
    assert project.root.stat().st_mode & 0o777 == 0o750
    assert project.shown()["blog"]["diff"] == "# denied folder blog (0750 -> 0777)\n"
