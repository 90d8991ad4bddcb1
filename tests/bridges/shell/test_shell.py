import asyncio
import hashlib
import subprocess

import pytest

from bridges.changes.marks.service import Marks
from bridges.changes.marks.store import MarkStore
from bridges.changes.service import Changes
from bridges.changes.settings import ChangeSettings
from bridges.declare import Call
from bridges.run import Run
from bridges.shell.capability import Shell
from bridges.shell.settings import ShellSettings
from bridges.shell.terminals import Terminals
from bridges.shell.workbench import Workbench
from bus.log import SignalLog
from identities.secrets import Mask
from prime.sandbox.programs import Programs
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import Denied, ZooError
from zoolib.folder import Folder

BUILDER = {"store/builds": "rw", "reference": "ro"}


@pytest.fixture
def use(tmp_path):
    for name in ("wiki/mine", "store", "reference/site"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "wiki/page.md").write_text("a page")
    (tmp_path / "reference/site/index.txt").write_text("hello")

    db = Database(tmp_path / "zoo.db")

    def use(method, files, recipe=None, enforced=True, **arguments):
        folders = {name: Folder(tmp_path / name) for name in ("wiki", "store", "reference")}
        options = {"recipes": {"site": recipe}}
        workbench = Workbench(ShellSettings, folders, lambda soul: [], list)
        marks = Marks(MarkStore(db), folders)
        changes = Changes(ChangeSettings, tmp_path / "changes.db", folders, SignalLog(db), None, None, marks)
        terminals = Terminals(Programs(enforced=enforced), workbench, None, changes, Mask())
        shell = Shell(terminals, None, Clock(), Mask(), lambda soul: options)
        call, args = (
            Call(Run(1, "forger", "t"), True, scope_of={"files": files}.get),
            shell.methods()[method].parse(arguments),
        )
        shell.permit(call, method, args)
        return asyncio.run(getattr(shell, method)(call, args))

    return use


def test_a_command_sees_only_the_granted_folders(use):
    found = use("shell_run", {"wiki/mine": "rw", "reference": "ro", "store/none": "ro"}, command="find . | sort")
    assert found["output"].split() == [
        ".",
        *(f"./reference{p}" for p in ("", "/site", "/site/index.txt")),
        "./wiki",
        "./wiki/mine",
    ]


def test_a_command_writes_only_where_the_soul_may(use, tmp_path):
    found = use("shell_run", {"wiki/mine": "rw", "wiki": "ro"}, command="cp wiki/page.md wiki/mine; rm wiki/page.md")
    assert found["status"] == 1 and "Read-only" in found["output"]
    assert (tmp_path / "wiki/mine/page.md").read_text() == (tmp_path / "wiki/page.md").read_text()


def test_a_granted_folder_that_is_a_link_shows_nothing(use, tmp_path):
    (tmp_path / "store/builds").symlink_to(tmp_path / "wiki")
    assert use("shell_run", {"store/builds": "rw", "store/builds/mine": "rw"}, command="find .")["output"] == ".\n"


def test_a_slow_command_is_killed(use):
    found = use("shell_run", {}, command="sleep 600", seconds=1)
    assert found["status"] is None and "timed out after 1 s" in found["output"]


def test_nothing_runs_without_the_sandbox(use):
    with pytest.raises(Denied, match="--no-sandbox"):
        use("shell_recipe", BUILDER, "true", enforced=False, name="site")


def test_a_recipe_builds_in_a_copy_of_its_source(use, tmp_path):
    recipe = {"source": "reference/site", "command": "tr a-z A-Z < index.txt > 'a b.out'", "artifact": "a *.out"}
    found = use("shell_recipe", BUILDER, recipe, name="site")
    assert found["artifacts"] == {"a b.out": hashlib.sha256(b"HELLO").hexdigest()}
    subprocess.run(["sha256sum", "--check", "SHA256SUMS"], cwd=tmp_path / found["folder"], check=True)
    assert (tmp_path / found["folder"] / "build.log").read_text().endswith("[exit status 0]\n")
    assert [path.name for path in (tmp_path / "reference/site").iterdir()] == ["index.txt"]


def test_old_builds_go_but_the_last_good_one_stays(use, tmp_path):
    (tmp_path / "store/builds/site/20250101/mine").mkdir(parents=True)
    for command in ("touch $OUT/a", "touch $OUT/b", "false", "touch $OUT/half; rm -r store/builds/site/000002"):
        found = use("shell_recipe", BUILDER, {"command": command, "keep": 1}, name="site")
    builds = tmp_path / "store/builds/site"
    assert found["status"] == 1 and found["artifacts"] == {}
    kept = sorted(str(path.relative_to(builds)) for path in builds.glob("*/*"))
    assert kept == ["000002/SHA256SUMS", "000002/b", "000002/build.log", "000004/build.log", "20250101/mine"]


@pytest.mark.parametrize(
    ("recipe", "name", "why"),
    [
        ("true", "sit", "no recipe 'sit'. Did you mean 'site'"),
        ({"comand": "true"}, "site", "recipes.site.comand: no such setting. Did you mean 'command'"),
        ({"command": "true", "keep": 0}, "site", "recipes.site.keep: Input should be greater"),
        ({"command": "true", "source": "wiki"}, "site", "needs wiki, which forger does not hold. Run: zoo config set"),
        ({"command": "true", "source": "reference/../.."}, "site", "leaves its folder"),
    ],
)
def test_a_wrong_recipe_names_its_key(use, recipe, name, why):
    with pytest.raises(ZooError, match=why):
        use("shell_recipe", BUILDER, recipe, name=name)
