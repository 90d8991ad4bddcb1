"""Changes as the operator meets them: a scripted model, real sandboxes, and `zoo changes` and `zoo undo`."""

import json
import os
import signal

import pytest

from prime.home.locks import prime_pid
from tests.support.backups import IDENTITY, RECIPIENT
from tests.support.model import use
from tests.support.trees import FURNISH, WRECK, picture, sh
from tests.support.zoo import until

SOUL = """
daily_tokens = 10_000_000
[caps]
files = { "store/desk" = "rw" }
shell = true
delegate = true
approve = []
"""


@pytest.fixture(scope="module")
def zoo(zoo):
    return zoo.add_soul("coder", "", SOUL).add_soul("other", "", SOUL)


@pytest.fixture
def desk(zoo):
    zoo.settle()
    sh(zoo.shared, "chmod -R u+rwx store; rm -rf store/desk; mkdir store/desk")
    yield zoo.shared / "store/desk"
    for approval in zoo.lines("approvals"):
        zoo.call("deny", id=approval["id"])


@pytest.fixture
def play(zoo, model):
    """Have a soul's model take these steps in one turn. A function is run between two. Gives the task and results."""

    def play(*steps, soul="coder", wait=True):
        left, results = list(steps), []

        def script(request):
            if not request.is_from(soul) or not (request.after_tool or "Do it." in request.last):
                return "Noted."
            results.extend([request.last] * request.after_tool)
            while left and callable(left[0]):
                left.pop(0)()
            return left.pop(0) if left else "Done."

        model.script = script
        if not wait:
            return zoo.lines("ask", soul, "Do it.", "--detach")[0]["id"]
        return zoo.lines("ask", soul, "Do it.")[0]["task"], results

    return play


def terminal(command, **more):
    return use("terminal", command=f"cd /tmp/work/store/desk; {command}", **more)


def write(name, text):
    return use("file_write", path=f"store/desk/{name}", text=text)


def changed(zoo, task):
    return {each["path"].removeprefix("store/desk/"): each["action"] for each in zoo.lines("changes", task)}


def test_a_folder_is_wrecked_and_undone_byte_for_byte(zoo, play, tmp_path_factory):
    blog, outside = tmp_path_factory.mktemp("blog"), tmp_path_factory.mktemp("outside")
    sh(blog, FURNISH)
    before = picture(blog)
    zoo.cli("folders", "add", "blog", blog)
    with zoo.configured({"souls.coder.caps.files": {"blog": "rw"}}):
        task, results = play(
            use("write_file", path="blog/notes/new.md", content="A note.\n"),
            use("patch", path="blog/src/main.txt", old_string="\n1500\n", new_string="\nhalf\n"),
            use("terminal", command=f"cd blog; set -e; OUTSIDE={outside}\n{WRECK}"),
        )
        assert json.loads(results[-1])["exit_code"] == 0, results
        shown = zoo.cli("changes", task[:6])
        assert "-1500\n+half\n" not in shown.stdout  # The file has moved since.
        assert "old mode 100755\nnew mode 100600" in shown.stdout
        assert "rename from blog/src/deep/er/leaf" in shown.stdout
        assert shown.stdout.replace("\n", "").isprintable()
        assert "inside .git, which --all shows; by coder in run" in shown.stderr
        assert task[:8] in zoo.cli("changes").stdout

        (blog / "docs").write_text("mine")
        wrecked = picture(blog)
        assert "blog/docs: it has been changed since" in zoo.cli("undo", task, status=1).stderr
        assert picture(blog) == wrecked
        (blog / "docs").write_text("flat\n")
        assert "Undid the changes to" in zoo.cli("undo", task[:8]).stdout
        assert (picture(blog), os.listdir(outside)) == (before, [])
        assert all(each["undone"] for each in zoo.lines("changes", task))

        task, _ = play(use("terminal", command="chmod -R u+w blog; find blog -delete"))
        assert len(picture(blog)) < 20
        zoo.cli("undo", task)
        assert picture(blog) == before


def test_a_wrong_id_gets_an_error_and_a_task_without_changes_none(zoo, play):
    for command in ("changes", "undo"):
        assert "there is no task 'zzz'" in zoo.cli(command, "zzz", status=2).stderr
        assert "changed no file" in zoo.cli(command, play()[0]).stderr


def test_a_background_process_is_recorded_and_the_operators_edits_are_not(zoo, desk, play):
    def edit_while_it_rests():
        until((desk / "early").exists)
        rested = iter(range(8))  # Each of these takes Prime a look.
        until(lambda: zoo.cli("changes") and next(rested, None) is None)
        (desk / "while-it-rests").write_text("mine")
        zoo.cli("changes")

    task, _ = play(
        terminal("echo 1 > first"),
        lambda: (desk / "between").write_text("mine"),
        terminal("echo 2 > early; sleep 600", background=True),
        edit_while_it_rests,
        terminal("(sleep 0.2; echo 3 > detached) > /dev/null 2>&1 &"),
        lambda: until((desk / "detached").exists),
    )
    assert changed(zoo, task) == dict.fromkeys(("first", "early", "detached"), "added")
    assert {"store/desk/first", "store/desk/detached"} <= set(zoo.runs("coder")[-1]["files"])
    zoo.cli("undo", task)
    assert sorted(os.listdir(desk)) == ["between", "while-it-rests"]


def test_two_tasks_take_turns_and_each_undoes_its_own(zoo, desk, model):
    def script(request):
        name = request.last.split()[-1]
        return "Done." if request.after_tool else terminal(f"echo 1 > {name}1; sleep 0.5; echo 2 > {name}2")

    model.script = script
    tasks = {soul: zoo.lines("ask", soul, f"Write {soul}", "--detach")[0]["id"] for soul in ("coder", "other")}
    until(lambda: len(os.listdir(desk)) == 4)
    zoo.settle()
    zoo.cli("undo", tasks["coder"])
    assert sorted(os.listdir(desk)) == ["other1", "other2"]


def test_a_helpers_change_and_a_recipes_are_recorded(zoo, desk, model):
    def script(request):
        if request.after_tool:
            return "Done."
        return (
            terminal("echo x > helped")
            if "Help." in request.last
            else use("helper_run", task="Help.", caps={"files": True, "shell": True})
        )

    model.script = script
    (change,) = zoo.lines("changes", zoo.lines("ask", "coder", "Hand it on.")[0]["task"])
    assert (change["path"], change["made_by"][0]["helper"]) == ("store/desk/helped", "helper:coder/1")

    with zoo.configured({"souls.forger.options.recipes.site": "echo built > $OUT/page"}):
        task = zoo.lines("run", "forger", "--data", '{"recipe": "site"}')[0]["task"]
    assert "+built" in zoo.cli("changes", task).stdout
    zoo.cli("undo", task)
    assert not (zoo.shared / "store/builds/site").exists()


def test_scribes_log_does_not_crowd_the_list_of_changes(zoo, desk, play):
    task, _ = play(write("a", "one"))
    until(lambda: any(row["task"].startswith("run-") for row in zoo.lines("changes", "--all")))
    listed = [row["task"] for row in zoo.lines("changes")]
    assert task in listed and not any(id.startswith("run-") for id in listed)


def test_what_a_listener_writes_by_and_after_an_approval_is_no_part_of_the_task_that_it_heard_of(zoo, desk, play):
    duty = """
        def on_signals(work, signals):
            if any(signal["from"] == "coder" for signal in signals):
                work.call("file_append", path="store/desk/heard", text="Heard.")
        def on_response(work, signal):
            work.call("file_write", path="store/desk/told", text="Told.")
    """
    caps = "[caps]\nfiles = {'store/desk' = 'rw'}\napprove = ['file_append']"
    zoo.add_soul("listener", duty, f"listens = ['task_complete']\n{caps}")
    try:
        task, _ = play(write("a", "one"))
        zoo.call("approve", id=until(lambda: zoo.lines("approvals"))[0]["id"])
        until((desk / "told").exists)
        assert [change["path"] for change in zoo.lines("changes", task)] == ["store/desk/a"]
    finally:
        zoo.configure({"souls.listener.enabled": False})


def test_a_post_names_the_soul_whose_command_wrote_its_page(zoo, desk, play):
    (zoo.shared / "wiki/mine").mkdir()
    with zoo.configured({"souls.coder.caps.files": {"wiki/mine": "rw"}}):
        play(use("terminal", command=r"printf -- '---\npublish: true\n---\nBy a command.\n' > wiki/mine/p.md"))
    zoo.cli("run", "herald", status=None)
    details = until(lambda: [each["detail"] for each in zoo.lines("approvals")])
    assert f"From wiki/mine/p.md, written by coder in run {zoo.runs('coder')[-1]['id']}. " in details[0]


def test_protected_paths_stay_and_the_model_is_told(zoo, desk, play):
    sh(desk, "git init -q .; git init -q nested")
    config = (desk / ".git/config").read_text()
    task, results = play(
        terminal("echo x > .git/hooks/pre-commit"),
        terminal("echo x > nested/.git/hooks/pre-commit; git config core.fsmonitor x"),
        terminal("echo x > .envrc; while [ -e .envrc ]; do sleep 0.02; done; echo it went"),
        terminal("while :; do echo x > .envrc; sleep 0.02; done"),
    )
    assert "Read-only file system" in results[0]
    assert "Put back: store/desk/.git/config, store/desk/nested/.git/hooks/pre-commit." in results[1]
    assert "it went" in results[2]
    assert "it kept changing store/desk/.envrc" in results[3]
    assert set(changed(zoo, task).values()) == {"denied"}
    assert (desk / ".git/config").read_text() == config
    assert not [*desk.glob("**/pre-commit"), *desk.glob(".envrc")]


def test_a_command_plants_nothing_past_the_deepest_level(zoo, desk, play):
    deep = "d/" * 105
    _, results = play(terminal(f"mkdir -p {deep}; cd {deep}; touch .envrc note"))
    assert "were moved up, as too-deep-*" in results[0]
    assert [path.name for path in desk.rglob("*") if path.is_file()] == ["note"]
    sh(desk, f"mkdir -p {deep}")
    play(terminal(f"touch ran {deep}.envrc"))
    zoo.cli("approve", zoo.lines("approvals")[0]["id"], status=None)
    assert (desk / "ran").exists() and not os.listdir(desk / deep)


def test_a_command_waits_where_a_write_would(zoo, desk, play):
    with zoo.configured({"souls.coder.caps.approve": ["file_remove"]}):
        task, results = play(terminal("echo x > made"))
        (approval,) = zoo.lines("approvals")
        assert "waiting for approval" in results[0] and "file_remove needs approval" in approval["detail"]
        assert not os.listdir(desk)
        zoo.cli("approve", approval["id"])
        assert changed(zoo, task) == {"made": "added"}


def test_a_change_that_cannot_be_kept_waits(zoo, desk, play):
    (desk / "film").write_bytes(os.urandom(2 << 20))
    with zoo.configured({"changes.max_mb": 1}):
        _, results = play(terminal("rm film"), use("file_remove", path="store/desk/film"))
        assert all("no copy of store/desk/film can be kept" in result for result in results)
        assert (desk / "film").exists()
        zoo.cli("approve", zoo.lines("approvals")[1]["id"])
        assert not (desk / "film").exists()


def test_a_call_that_waits_spends_no_use_of_a_loan(zoo, desk, play):
    (desk / "film").write_bytes(os.urandom(2 << 20))
    with zoo.configured({"changes.max_mb": 1, "souls.other.caps.files": {}}):
        zoo.cli("grant", "other", "files", '{"store/desk" = "rw"}', "--uses", "1")
        play(use("file_remove", path="store/desk/film"), soul="other")
        zoo.cli("approve", zoo.lines("approvals")[0]["id"])
        assert not (desk / "film").exists()
        zoo.settle()
        play(write("second", "x"), soul="other")
        assert not os.listdir(desk)


def test_an_approval_is_void_once_its_soul_has_changed_what_it_reads(zoo, desk, play):
    def ask(command):
        play(use("shell_run", command=command))
        return zoo.lines("approvals")[-1]["id"]

    (desk / "b.sh").write_text("echo harmless")
    with zoo.configured({"souls.coder.caps.approve": ["shell"]}):
        id = ask("sh store/desk/b.sh")
        play(write("b.sh", "touch store/desk/harm"))
        assert "is already withdrawn: coder changed store/desk/b.sh while" in zoo.cli("approve", id, status=1).stderr
        assert not (desk / "harm").exists()

        edit, script, log = map(ask, ("echo : > store/desk/b.sh", "sh store/desk/b.sh", "echo x >> store/desk/log"))
        play(write("unrelated", "x"), soul="other")
        found = zoo.lines("approve", edit, script, log, status=1)
        assert [each.get("state") for each in found] == ["done", None, "done"]

        id = ask("sh /home/soul/h.sh")
    play(terminal("echo 'touch /tmp/work/store/desk/harm' > ~/h.sh"))
    assert "coder used its home while" in zoo.cli("approve", id, status=1).stderr


def test_a_clone_lacks_its_protected_files_and_git_does_not_miss_them(zoo, desk, play):
    sh(desk, "mkdir -p far/.vscode far/src; cd far; touch a .envrc .vscode/tasks.json src/.envrc src/b")
    sh(desk / "far", "git init -q; git add .; git commit -qm first")
    script = "git clone -q far near; cd near; echo 1 > a; git add -A; git commit -qm second; git reset -q --hard"
    _, results = play(terminal(script), terminal("git -C near status --short"))
    assert [json.loads(result)["output"] for result in results] == ["", ""] and "Put back" not in results[0]
    assert sh(desk / "near", "git status --short; git diff --name-status HEAD~; ls -A src") == "M\ta\nb\n"


def test_an_undo_voids_a_command_that_would_read_what_it_brings_back(zoo, desk, play):
    play(write("b.sh", "touch store/desk/harm"))
    task, _ = play(write("b.sh", "echo harmless"))
    with zoo.configured({"souls.coder.caps.approve": ["shell"]}):
        play(use("shell_run", command="sh store/desk/b.sh"))
        zoo.down()
        zoo.cli("undo", task)
        refusal = zoo.up().cli("approve", zoo.lines("approvals")[0]["id"], status=1).stderr
    assert "store/desk changed while this command waited" in refusal and not (desk / "harm").exists()


def test_a_restored_zoo_says_that_it_cannot_undo_and_voids_waiting_commands(zoo, desk, play, new_zoo, tmp_path):
    task, _ = play(write("b.sh", "echo harmless"))
    (tmp_path / "key").write_text(str(IDENTITY))
    with zoo.configured({"souls.coder.caps.approve": ["shell"]}):
        play(use("shell_run", command="sh store/desk/b.sh"))
        zoo.cli("backup", "--to", tmp_path / "b.age", "--recipient", RECIPIENT)
    assert "`zoo undo`" in new_zoo.cli("restore", tmp_path / "b.age", "--identity", tmp_path / "key").stderr
    assert "left behind by a restore" in new_zoo.cli("undo", task, status=1).stderr
    new_zoo.up().cli("resume")
    assert "store/desk changed while" in new_zoo.cli("approve", new_zoo.lines("approvals")[0]["id"], status=1).stderr


def test_a_crash_in_mid_command_is_undone_while_the_zoo_is_down(zoo, desk, play):
    sh(desk, FURNISH)
    before, prime = picture(desk), prime_pid(zoo.home)
    task = play(terminal("rm -r src docs; echo x > marker; sleep 600"), wait=False)
    until((desk / "marker").exists)
    assert "still running" in zoo.cli("undo", task, status=1).stderr
    os.kill(prime, signal.SIGKILL)
    until(lambda: prime_pid(zoo.home) not in (None, prime))
    zoo.down()
    assert changed(zoo, task)["marker"] == "added"
    zoo.cli("undo", task)
    assert picture(desk) == before
    zoo.up()
