"""A soul of a real Zoo uses the network: through its model, and as hostile code."""

import gzip
import json
import os

import pytest

from tests.support.forge import TOKEN, Forge, git
from tests.support.model import use
from tests.support.site import Site
from tests.support.zoo import Zoo, until

DUTY = """
    import json
    from zoolib.errors import ZooError

    def run(work):
        try:
            return json.dumps(work.call(work.request["method"], **work.request["arguments"]))
        except ZooError as error:
            return json.dumps(f"{error.kind}: {error}")
    """
CAPS = """
    daily_tokens = 100_000_000
    [caps]
    files = { "store/code" = "rw", "store/notes" = "ro" }
    shell = true
    approve = []
    """


@pytest.fixture(scope="module")
def forge(tmp_path_factory):
    with Forge(tmp_path_factory.mktemp("forge")) as forge:
        yield forge


@pytest.fixture(scope="module")
def zoo(tmp_path_factory, model_server, forge):
    zoo = Zoo(tmp_path_factory.mktemp("zoo")).use(model_server).configure({"budget.daily_tokens": 10**9})
    try:
        zoo.environment["SSL_CERT_FILE"] = str(forge.certificate)
        zoo.up().add_soul("coder", DUTY, CAPS)
        del zoo.environment["SSL_CERT_FILE"]
        zoo.cli("secrets", "set", "forge", "--host", forge.host, input=TOKEN)
        for cap in ("network", "web"):
            zoo.cli("grant", "coder", cap, forge.host)
        yield zoo
    finally:
        zoo.down()


def call(zoo, method, /, **arguments):
    ran = zoo.run("coder", method=method, arguments=arguments)
    assert ran["outcome"] == "ok", ran["error"]
    return json.loads(ran["reply"])


def waiting(zoo):
    return zoo.rows("SELECT * FROM approvals WHERE state = 'pending'")


def test_a_push_and_a_pull_request_take_one_approval_each_even_across_a_restart(zoo, forge, model):
    bare = forge.repository("me/app", {"a": b"one"})
    push = use("shell_run", command="cd /tmp/work/store/code/app && git push origin HEAD:fix")
    edit = f"cd store/code && git clone -q https://{forge.host}/me/app.git && cd app && echo 2 >a && git commit -qam 2"
    post = use(
        "http_request", method="POST", url=f"https://{forge.host}/api/v3/repos/me/app/pulls", body={"head": "fix"}
    )
    model.play(use("shell_run", command=edit), push, "The push waits.", push, post, "The POST waits.", "Opened.")
    zoo.cli("ask", "coder", "Fix it.")
    assert "create refs/heads/fix" in zoo.cli("approvals").stdout and "fix" not in git(bare, "branch")
    assert "waits for the operator" in model.requests[-1].last
    zoo.down()
    zoo.environment["SSL_CERT_FILE"] = str(forge.certificate)
    zoo.up()
    del zoo.environment["SSL_CERT_FILE"]
    assert "may now pass once" in zoo.cli("approve", waiting(zoo)[0]["id"]).stdout
    (second,) = until(lambda: waiting(zoo))
    assert git(bare, "show", "fix:a") == "2\n" and not forge.pulls
    assert "/me/app/pull/1" in zoo.cli("approve", second["id"]).stdout
    until(lambda: any(run["reply"] == "Opened." for run in zoo.runs("coder")))
    assert forge.pulls == [{"head": "fix"}] and len(zoo.rows("SELECT 1 FROM approvals")) == 2
    assert TOKEN not in json.dumps(model.requests)
    assert not [path for path in zoo.home.root.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]


def test_a_hostile_soul_gets_no_further_than_its_grant(zoo, forge):
    forge.pages["/echo"] = lambda request: (200, {}, str(request.headers).encode())
    echoed = call(zoo, "shell_run", command=f"curl -s https://{forge.host}/echo | rev")["output"]
    assert "]terces[ reraeB" in echoed and TOKEN[::-1] not in echoed
    before = len(forge.requests)
    with Site() as other:
        url = other.serve("/")
        tries = f"curl -s {url}; curl -s --noproxy '' {url}; " * 3  # A program's retries do not end the run.
        assert f"zoo grant coder network {other.host} --add" in call(zoo, "shell_run", command=tries)["output"]
        assert call(zoo, "http_request", url=url, method="PUT").startswith("denied")
        forged = {"method": "DELETE", "url": f"https://{forge.host}/me", "counts_as": ["GET"]}
        assert call(zoo, "network_request", **forged).startswith("denied")
        assert not other.requests
    with zoo.configured({"souls.coder.caps.network": []}):
        assert call(zoo, "shell_run", command=f"curl -sk https://{forge.host}/echo")["status"] == 7
    assert len(forge.requests) == before
    assert other.host in zoo.cli("audit").stdout and "network" in zoo.cli("caps", "coder").stdout


def test_a_named_write_of_a_loan_needs_no_approval_beside_a_bare_host(zoo, forge):
    forge.pages["/notes/1"] = 201, {}, b"made"
    assert "is no rule" in zoo.cli("grant", "coder", "network", "POST example.org", "--add", status=2).stderr
    zoo.cli("grant", "coder", "network", f"POST {forge.host}/notes/*", "--uses", "1")
    said = call(zoo, "shell_run", command=f"for n in 1 2; do curl -s -d x https://{forge.host}/notes/1; done")["output"]
    (second,) = waiting(zoo)
    assert said.startswith("madeZoo proxy: the POST")
    assert "only once" in zoo.cli("approve", second["id"], "--for", "1h", status=2).stderr
    zoo.cli("deny", second["id"])


def test_an_approved_request_takes_one_use_of_a_loan(zoo, forge, model):
    forge.pages["/notes/2"] = 201, {}, b"made"
    post = use("shell_run", command=f"curl -s -d x https://{forge.host}/notes/2")
    zoo.settle()
    with zoo.configured({"souls.coder.caps.network": []}):
        zoo.cli("grant", "coder", "network", forge.host, "--uses", "1")
        model.play(post, "It waits.", post, "Posted.")
        zoo.cli("ask", "coder", "Post it.")
        zoo.cli("approve", waiting(zoo)[0]["id"])
        until(lambda: any(run["reply"] == "Posted." for run in zoo.runs("coder")))
    assert "made" in model.requests[-1].last


def test_a_download_is_a_write_of_files_which_can_be_undone(zoo, forge):
    data, file, url = os.urandom(3 << 20), zoo.shared / "store/code/new/data.bin", f"https://{forge.host}"
    forge.pages |= {"/data": (200, {}, data), "/cut": (200, {"content-encoding": "gzip"}, gzip.compress(b"other")[:-9])}
    forge.pages["/packed"] = 200, {"content-encoding": "gzip"}, gzip.compress(b"<") + gzip.compress(TOKEN.encode())
    before = len(forge.requests)
    for path in ("store/notes/data.bin", "store/code/../data.bin", "store/code/.git/config"):
        assert call(zoo, "http_request", url=f"{url}/data", save_to=path).startswith("denied")
    assert len(forge.requests) == before

    def download(path):
        return call(zoo, "http_request", url=url + path, save_to="store/code/new/data.bin")

    assert download("/data")["saved"] == "wrote store/code/new/data.bin, 3,145,728 bytes"
    assert download("/none")["note"] == "Nothing was saved." and "damaged" in download("/cut")
    assert file.read_bytes() == data
    download("/packed")
    assert file.read_bytes() == b"<" + b"[secret]".ljust(len(TOKEN), b"*")
    zoo.cli("undo", max(zoo.runs("coder"), key=lambda run: run["id"])["thread"])
    assert file.read_bytes() == data
    with zoo.configured({"souls.coder.caps.approve": ["file_write"]}):
        approval = download("/packed")["approval"]
        assert file.read_bytes() == data
        zoo.cli("approve", approval)
    assert file.read_bytes().startswith(b"<[secret]")
