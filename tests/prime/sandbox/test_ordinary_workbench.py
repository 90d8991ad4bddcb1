"""The workbench in a Zoo that an ordinary user runs, who must heed modes and owns no other user's files."""

import json
import os
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import ordinary_user
from tests.support.browser import CHROMIUM
from tests.support.forge import TOKEN, Forge, git
from tests.support.model import use
from tests.support.site import Site
from tests.support.trees import FURNISH, WRECK, picture, sh
from tests.support.zoo import ZOO, Zoo, until

SOUL = """
daily_tokens = 10_000_000
[caps]
files = { blog = "rw" }
shell = true
browser = true
approve = []
"""


@pytest.fixture(scope="module")
def folder():
    with tempfile.TemporaryDirectory() as made:  # pytest's own folders are closed to other users.
        yield Path(made)


@pytest.fixture(scope="module")
def forge(tmp_path_factory):
    with Forge(tmp_path_factory.mktemp("forge")) as forge:
        yield forge


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        yield site


@pytest.fixture(scope="module")
def zoo(folder, model_server, forge, site):
    sh(folder, f"mkdir blog; cp {forge.certificate} forge.pem; cd blog\n{FURNISH}")
    zoo = Zoo(folder).use(model_server).configure({"folders.blog": str(folder / "blog"), "budget.daily_tokens": 10**9})
    zoo.add_soul("coder", "", SOUL)
    zoo.configure({"souls.coder.caps.network": [forge.host, site.host], "souls.coder.caps.web": [site.host]})
    zoo.configure({"souls.coder.caps.trusted": [forge.host]})
    zoo.environment["SSL_CERT_FILE"] = str(folder / "forge.pem")
    if os.geteuid() == 0:
        sh(folder, f"chown -hR {ordinary_user.NOBODY}:{ordinary_user.NOBODY} .")
        zoo.command = [sys.executable, ordinary_user.__file__, *ZOO]
    try:
        yield zoo.up()
    finally:
        zoo.down()


def play(zoo, model, *steps):
    """Give the task, and the result of each step."""
    model.play(*steps, "Done.")
    task = zoo.lines("ask", "coder", "Do it.")[0]["task"]
    return task, [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "tool"]


@pytest.mark.slow
def test_a_folder_is_wrecked_and_undone(zoo, model, folder):
    before = picture(folder / "blog")
    plant = "git init -q made; git -C made config core.fsmonitor x; chmod 0 made/.git made"
    task, results = play(
        zoo,
        model,
        use("patch", path="blog/src/main.txt", old_string="\n1500\n", new_string="\nhalf\n"),
        use("terminal", command=f"cd blog; set -e; OUTSIDE=/nowhere\n{WRECK}{plant}; chmod 0 ."),
    )
    assert json.loads(results[-1])["exit_code"] == 0 and "blog/made/.git/config" in results[-1], results
    zoo.cli("undo", task)
    assert picture(folder / "blog") == before and (folder / "blog").stat().st_mode & 0o777 == 0o755


def test_a_clone_is_changed_and_pushed(zoo, model, forge):
    bare = forge.repository("me/app", {"a": b"one", ".envrc": b"echo theirs"})
    zoo.cli("secrets", "set", "forge", "--host", forge.host, input=TOKEN)
    push = use("terminal", command="cd /tmp/work/blog/app && git push origin HEAD:fix")
    edit = f"cd blog; git clone -q https://{forge.host}/me/app.git; cd app; echo 2 >a"
    commit = use("terminal", command="git add -A; git commit -qm 2")
    model.play(use("terminal", command=edit), commit, push, "It waits.", push, "Pushed.")
    zoo.cli("ask", "coder", "Fix it.")
    zoo.cli("approve", zoo.lines("approvals")[0]["id"])
    until(lambda: any(task["result"] == "Pushed." for task in zoo.lines("tasks", "--all")))
    assert git(bare, "diff", "--name-status", "main", "fix") == "M\ta\n"
    assert TOKEN not in json.dumps(model.requests)


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_a_page_is_read_and_browsed(zoo, model, site):
    url = site.serve("/", "<h1>Sum</h1><p id=p></p><script>p.innerText = `It is ${6 * 7}`</script>")
    _, (text, snapshot) = play(zoo, model, use("web_extract", urls=[url]), use("browser_navigate", url=url))
    assert "# Sum" in text and "It is 42" in snapshot
