"""The operator's own folders: which may be named, and what a soul can do with one."""

import json
import sys
from pathlib import Path

import pytest

import bridges
from bridges.files.guard import refusals
from bridges.host.paths import Home
from prime.settings.load import load
from prime.settings.paths import roots_under
from tests.support.zoo import until
from zoolib.errors import UsageError

PROBE = """
    import json
    from zoolib.errors import ZooError

    def run(work):
        def attempt(method, arguments):
            try:
                return work.call(method, **arguments)
            except ZooError as error:
                return f"{error.kind}: {error}"
        return json.dumps([attempt(*call) for call in work.request["calls"]])
"""
DOORS = {
    "file_page": {},
    "file_bytes": {},
    "file_find": {"pattern": "."},
    "file_write": {"edits": [{"line": 1, "drop": 1, "text": "x"}]},
    "file_append": {"text": "x"},
    "file_move": {"to": "blog/posts/taken"},
    "file_remove": {},
}


@pytest.fixture
def user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(user := tmp_path / "user"))
    for name in (".ssh", ".config/gh", "code/blog", "dotfiles", "vault/gpg", "links", "other/.gnupg", "zoo/private"):
        (user / name).mkdir(parents=True)
    links = {
        ".ssh/id": "../dotfiles/id",
        ".gnupg": "links/gpg",
        "links/gpg": "../vault/gpg",
        "code/keys": "../.ssh",
        "code/blog/out": str(tmp_path / "out"),
        "code/loop": "loop/a",
    }
    for name, target in links.items():
        (user / name).symlink_to(target)
    return user


def refused(user, **folders):
    home = Home(user / "zoo")
    return refusals(folders, home, roots_under(home, {"shared_rw": "~/disk/shared"}))


@pytest.mark.parametrize(
    ("path", "why"),
    [
        ("/", "holds"),
        ("~", "for keys"),
        ("~/.ssh", "for keys"),
        ("~/code/keys", "for keys"),
        ("~/code/blog/../../.ssh/", "for keys"),
        ("~/.config", "for keys"),
        ("~/dotfiles", "for keys"),
        ("~/vault", "for keys"),
        ("~/links", "holds a link to"),
        ("~/other", "for keys"),
        ("~/zoo", "the Zoo's own"),
        ("~/zoo/private/souls", "lies in"),
        ("~/disk", "the Zoo's own"),
        ("~/disk/shared/wiki", "the Zoo's own"),
        (bridges.__path__[0], "own code"),
        (str(Path(bridges.__path__[0]).parents[1]), "holds"),
        (f"{sys.prefix}/lib", "own code"),
        ("/proc/self", "the system's"),
    ],
)
def test_keys_and_the_zoos_own_places_are_refused(user, path, why):
    assert why in refused(user, x=path)["x"]


def test_folders_may_not_reach_into_one_another(user):
    assert refused(user, blog="~/code/blog", beside="~/zoo-notes", absent="/mnt/none/a", loop="~/code/loop") == {}
    assert "your folder code" in refused(user, code="~/code", blog="~/code/blog")["blog"]
    assert "is reached by a link" in refused(user, blog="~/code/blog", out="~/code/blog/out")["out"]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('[folders]\nkeys = "~/.ssh"', "folders.keys: no soul may be given"),
        ('[folders]\nold = "~/old"\n[backup]\nfolder = "~/old/zoo"', "the Zoo's own"),
        ('[folders]\nWiki = "~/code"', "Zoo's own folders"),
        ('[folders]\n"a/b" = "~/code"', "letters, digits"),
        ('[folders]\nblog = "code/blog"', "whole path"),
        ('[folders]\nblog = "~/code"\n[souls.sage.caps]\nfiles = {blgo = "ro"}', "Did you mean 'blog'"),
        ('[souls.sage.caps]\nfiles = {"~/code" = "ro"}', "zoo folders add"),
    ],
)
def test_settings_that_are_written_by_hand_are_checked_alike(user, text, why):
    with pytest.raises(UsageError, match=why):
        load(Home(user / "zoo"), text)


@pytest.fixture
def blog(zoo, tmp_path):
    zoo.add_soul("probe", PROBE)
    (blog := tmp_path / "blog").mkdir()
    zoo.cli("folders", "add", "blog", str(blog))
    yield blog
    if "blog" in load(zoo.home).folders:
        zoo.cli("folders", "remove", "blog")


def attempts(zoo, *calls):
    return json.loads(zoo.run("probe", calls=calls)["reply"])


def test_a_folder_is_added_granted_used_and_removed_while_the_zoo_runs(zoo, model, blog, tmp_path):
    zoo.cli("grant", "probe", "files", '{blog = "rw", wiki = "ro"}')
    zoo.cli("grant", "sage", "files", '{"blog/posts" = "ro"}', "--for", "1h")
    model.try_tool("write_file", path="blog/.github/ci.md", content="Hi")
    assert zoo.ask("probe")["reply"].startswith("Wrote") and (blog / ".github/ci.md").read_text() == "Hi"
    assert not (zoo.shared / "blog").exists()
    listed = {"name": "blog", "path": str(blog), "present": True, "granted": {"probe": {"blog": "rw"}}}
    assert zoo.lines("folders", "list") == [listed]
    for arguments, why in {
        ("folders", "add", "blog", str(tmp_path)): "pick another name",
        ("folders", "add", "new", str(tmp_path / "none")): "is no folder",
        ("folders", "add", "own", str(zoo.shared)): "the Zoo's own",
        ("folders", "remove", "blgo"): "Did you mean 'blog'",
        ("grant", "sage", "files", '{blgo = "ro"}', "--uses", "1"): "Did you mean 'blog'",
    }.items():
        assert why in zoo.cli(*arguments, status=2).stderr
    assert "granted to probe, sage, and that is revoked" in zoo.cli("folders", "remove", "blog").stdout
    assert "blog" not in json.dumps(zoo.call("caps")) and (blog / ".github/ci.md").exists()
    assert zoo.call("inspect", soul="probe")["caps"]["files"] == {"wiki": "ro"}


def test_a_folder_that_is_away_is_a_fault_and_is_never_made(zoo, blog, tmp_path):
    zoo.configure({"souls.probe.caps.files": {"blog": "rw"}})
    blog.rmdir()
    calls = [("file_write", {"path": "blog/a/b", "text": "x"}), ("file_page", {"path": "blog/a"})]
    assert all("is gone" in answer for answer in attempts(zoo, *calls))
    until(lambda: "is missing" in zoo.alerts().get("folder:blog", ""))
    zoo.cli("reload")
    assert not blog.exists() and not zoo.lines("folders", "list")[0]["present"]
    blog.symlink_to(zoo.roots.private)
    assert all("has become a link" in answer for answer in attempts(zoo, *calls))
    assert "the Zoo's own" in zoo.cli("reload", status=2).stderr
    blog.unlink()
    blog.mkdir()
    until(lambda: "folder:blog" not in zoo.alerts())


def test_a_folder_that_is_taken_out_by_hand_takes_its_loans_along(zoo, blog):
    zoo.call("grant", soul="probe", cap="files", value={"blog": "ro"}, seconds=3600)
    zoo.configure({"folders.blog": None})
    zoo.configure({"folders.blog": str(blog)})
    assert attempts(zoo, ("file_page", {"path": "blog/a"}))[0].startswith("denied")


def test_the_commands_mend_settings_that_a_folder_has_broken_while_the_zoo_is_down(new_zoo, tmp_path):
    (blog := tmp_path / "blog").mkdir()
    new_zoo.cli("init")
    new_zoo.add_soul("early", toml="[caps]\nfiles = {blog = 'rw'}")
    new_zoo.cli("folders", "add", "blog", str(blog))
    new_zoo.cli("grant", "sage", "files", '{blog = "ro"}', "--for", "1h")
    (blog / ".ssh").mkdir()
    assert "granted to early" in new_zoo.cli("folders", "remove", "blog").stdout
    assert "blog" not in new_zoo.cli("caps", "--json").stdout


def test_a_hostile_soul_gets_out_of_its_grant_by_no_door(zoo, blog, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (blog / "posts").mkdir()
    for file in (files := [outside / "a", blog / "a"]):
        file.write_text("PRIVATE")
    (blog / "posts/out").symlink_to(outside)
    (blog / "posts/link").symlink_to(outside / "a")
    zoo.configure({"souls.probe.caps.files": {"blog/posts": "rw"}})
    paths = ["blog/a", "blog/posts/../a", "blog/posts/out/a", str(outside / "a"), "wiki/a", "none/a", ""]
    calls = [(door, {"path": path} | more) for door, more in DOORS.items() for path in paths]
    calls += [(door, {"path": "blog/posts/link"} | more) for door, more in DOORS.items() if door != "file_remove"]
    *answers, walked = attempts(zoo, *calls, ("file_find", {"path": "blog/posts", "pattern": "."}))
    assert [(call, answer) for call, answer in zip(calls, answers, strict=True) if answer[:6] != "denied"] == []
    assert walked["results"] == [] and [file.read_text() for file in files] == ["PRIVATE"] * 2


def test_no_folder_meets_the_code_of_an_mcp_server(user):
    (script := user / "code/blog/server.py").touch()

    def settings(folder, **paths):
        server = "".join(f'{key} = ["{user / path}"]\n' for key, path in paths.items())
        return f'[folders]\nx = "~/{folder}"\n[mcp.servers.notes]\ncommand = ["python3", "{script}"]\n{server}'

    for text in (
        settings("code/blog", read="code/blog/server.py"),
        settings("code/blog/lib", read="code/blog"),
        settings("code/blog/lib", write="code/blog"),
    ):
        with pytest.raises(UsageError, match="where the MCP server notes may have its code"):
            load(Home(user / "zoo"), text)
    assert load(Home(user / "zoo"), settings("notes", read="code/blog", write="notes")).folders


def test_a_path_that_the_locale_cannot_spell_is_named(new_zoo):
    new_zoo.configure({"folders.blog": "/mnt/café"})
    new_zoo.environment |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "set LANG=C.UTF-8" in new_zoo.cli("folders", "list", status=2).stderr
