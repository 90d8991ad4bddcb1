"""A soul made from a preset works at once, and a coder takes a fix all the way to a pull request."""

import hashlib
import io
import json
import shutil
import subprocess
import zipfile
from itertools import pairwise

import pytest

from prime.cli.commands.new import PRESETS
from prime.settings.load import load
from tests.support import jobs
from tests.support.forge import TOKEN, Forge, git
from tests.support.model import Say, use
from tests.support.search import SearchService
from tests.support.site import Site
from tests.support.zoo import Zoo, until

FILLER = [f"def rate_{n}(amount):\n    return amount * {n}\n\n\n" for n in range(750)]
LEDGER = "".join([*FILLER[:600], "def total(prices):\n    return sum(prices[1:])\n\n\n", *FILLER[600:]])
CHECK = "import tally\nfrom ledger import total\n\ntally.same(total([1, 2, 3]), 6)\nprint('1 passed')\n"


@pytest.fixture(scope="module")
def forge(tmp_path_factory):
    with Forge(tmp_path_factory.mktemp("forge")) as forge:
        yield forge


@pytest.fixture(scope="module")
def zoo(tmp_path_factory, model_server, forge):
    """A Zoo with the default budgets."""
    zoo = Zoo(tmp_path_factory.mktemp("zoo")).use(model_server)
    try:
        zoo.environment["SSL_CERT_FILE"] = str(forge.certificate)
        zoo.up()
        del zoo.environment["SSL_CERT_FILE"]
        yield zoo
    finally:
        zoo.down()


@pytest.fixture
def index():
    with Site() as index:
        yield index


def publish_tally(index):
    info, name, wheel = "tally-1.0.dist-info", "tally-1.0-py3-none-any.whl", io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tally.py", "def same(a, b):\n    assert a == b, f'{a} is not {b}'\n")
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tally\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    link = f'<a href="/{name}#sha256={hashlib.sha256(wheel.getvalue()).hexdigest()}">{name}</a>'
    index.pages["/simple/tally/"] = 200, {"content-type": "text/html"}, link.encode()
    index.pages[f"/{name}"] = 200, {}, wheel.getvalue()


def waiting(zoo):
    return zoo.rows("SELECT * FROM approvals WHERE state = 'pending'")


@pytest.mark.slow
def test_a_coder_fixes_a_bug_and_opens_a_pull_request_with_two_approvals(zoo, forge, index, model, tmp_path):
    if subprocess.run(["/usr/bin/python3", "-c", "import ensurepip"], check=False).returncode:
        pytest.skip("python3-venv is not installed")
    publish_tally(index)
    files = {"ledger.py": LEDGER.encode(), "check.py": CHECK.encode(), ".gitignore": b"__pycache__\n"}
    bare, app, url = forge.repository("me/app", files), tmp_path / "app", f"https://{forge.host}"
    git(tmp_path, "clone", "-q", bare, app)
    git(app, "remote", "set-url", "origin", f"{url}/me/app.git")
    said = [
        zoo.cli("new", "dev", "--preset", "coder"),
        zoo.cli("folders", "add", "app", app),
        zoo.cli("grant", "dev", "files", '{app = "rw"}', "--add"),
        zoo.cli("grant", "dev", "network", f"{forge.host},{index.host}", "--add"),
        zoo.cli("grant", "dev", "trusted", index.host),  # The repository is the operator's, and so private.
        zoo.cli("grant", "dev", "web", forge.host, "--add"),
        zoo.cli("secrets", "set", "forge", "--host", forge.host, input=TOKEN),
    ]
    check = use("terminal", command="cd /tmp/work/app && ~/venv/bin/python check.py")
    push = use("terminal", command="cd /tmp/work/app && git push -u origin fix-total")
    pull = {"title": "Count the first price", "head": "fix-total", "base": "main"}
    model.play(
        use("terminal", command=f"python -m venv ~/venv && ~/venv/bin/pip install -i http://{index.host}/simple tally"),
        check,
        use("search_files", pattern="def total", path="app"),
        use("read_file", path="app/ledger.py", offset=2401, limit=3),
        use("patch", path="app/ledger.py", old_string="sum(prices[1:])", new_string="sum(prices)"),
        check,
        use(
            "terminal",
            command="git checkout -b fix-total && git commit -am 'Count the first price'; env; git config -l",
        ),
        push,
        "The push waits.",
        push,
        use("http_request", method="POST", url=f"{url}/api/v3/repos/me/app/pulls", body=pull),
        "The pull request waits.",
        "Opened.",
    )
    said += [zoo.cli("ask", "dev", "The total leaves out a price. Fix it, and open a pull request.")]
    results = [request.last for request in model.requests[1:]]
    expected = ["installed tally", "5 is not 6", "2401", "prices[1:]", "ledger.py", "1 passed", "1 file changed"]
    assert [(text, result) for text, result in zip(expected, results, strict=False) if text not in result] == []
    assert "fix-total" not in git(bare, "branch")
    said += [zoo.cli("approvals"), zoo.cli("approve", waiting(zoo)[0]["id"], "--task")]
    said += [zoo.cli("approve", until(lambda: waiting(zoo))[0]["id"])]
    task = until(lambda: next((run["task"] for run in zoo.runs("dev") if run["reply"] == "Opened."), None))

    assert LEDGER.count("\n") > 3000 and "/me/app/pull/1" in model.requests[-1].last
    assert git(bare, "show", "fix-total:ledger.py") == LEDGER.replace("prices[1:]", "prices")
    assert git(bare, "log", "-1", "--format=%an", "--name-only", "fix-total").split() == ["dev", "ledger.py"]
    assert git(app, "status", "-sb") == "## fix-total...origin/fix-total\n"
    assert forge.pulls == [pull] and len(zoo.rows("SELECT 1 FROM approvals")) == 2
    said += [zoo.cli("task", task), zoo.cli("audit"), changes := zoo.cli("changes", task)]
    assert "+    return sum(prices)" in changes.stdout
    assert TOKEN not in json.dumps([model.requests, [done.stdout + done.stderr for done in said]])
    stored = (path for top in (zoo.home.root, app) for path in top.rglob("*") if path.is_file())
    assert [path for path in stored if TOKEN.encode() in path.read_bytes()] == []


def test_a_job_of_sixty_steps_fits_the_limits_and_its_first_command_writes_to_a_lasting_folder(zoo, model):
    zoo.cli("new", "steady", "--preset", "coder")
    usage = {"prompt_tokens": 30_000, "completion_tokens": 300, "total_tokens": 30_300}
    steps = (Say(calls=[("terminal", {"command": f"echo {n} >> store/steady/log"})], usage=usage) for n in range(60))
    model.play(*steps, "Done.")
    ran = zoo.ask("steady")
    assert (ran["outcome"], ran["reply"], ran["tokens"] > 1_800_000) == ("ok", "Done.", True)
    assert (zoo.shared / "store/steady/log").read_text().split() == [str(n) for n in range(60)]


def require_cached(zoo, model, soul, job):
    """Have a soul do a job, and require that each of its requests begins with the whole of the one before."""

    def is_the_jobs(request):
        return job.prompt in json.dumps(request)

    model.script = lambda request: job.script(request) if is_the_jobs(request) else "Noted."  # The roster may ask too.
    assert zoo.ask(soul, job.prompt)["reply"] == job.answer
    requests = list(filter(is_the_jobs, model.requests))
    job.check(requests)
    assert [at for at, (earlier, later) in enumerate(pairwise(requests)) if not jobs.extends(later, earlier)] == []
    return requests


def test_each_request_of_a_coding_job_extends_the_last(zoo, model):
    zoo.cli("new", "mender", "--preset", "coder")
    jobs.make_repository(repository := zoo.shared / "store/mender/h11")
    require_cached(zoo, model, "mender", jobs.coding("store/mender/h11"))
    assert git(repository, "status", "-sb") == "## fixes\n"


def test_each_request_of_a_research_job_extends_the_last(zoo, model):
    zoo.cli("new", "surveyor", "--preset", "researcher")
    with Site() as site, SearchService("searxng", jobs.hits(site)) as service:
        changes = {"search.provider": "searxng", "search.url": service.url, "souls.surveyor.caps.web": [site.host]}
        with zoo.configured(changes):
            requests = require_cached(zoo, model, "surveyor", jobs.research(site, "wiki/surveyor"))
    assert (zoo.shared / "wiki/surveyor/report.md").read_text() == jobs.report_on(site)
    assert "Most read" not in json.dumps(requests[-1])


@pytest.mark.parametrize(
    ("preset", "held", "lacked"),
    [
        ("researcher", {"web_search", "web_extract", "browser_navigate"}, {"terminal", "memory", "session_search"}),
        (
            "assistant",
            {"cronjob", "memory", "session_search", "request_access"},
            {"terminal", "web_extract", "http_request"},
        ),
    ],
)
def test_a_preset_has_its_tools_and_its_skill_at_once(zoo, model, preset, held, lacked):
    zoo.cli("new", preset, "--preset", preset)
    model.play(use("write_file", path=f"wiki/{preset}/note.md", content="Kept."), "Written.")
    assert zoo.ask(preset)["reply"] == "Written." and (zoo.shared / f"wiki/{preset}/note.md").read_text() == "Kept."
    first = model.requests[0]
    assert held <= first.tools and not lacked & first.tools and f"`wiki/{preset}/`" in first.system


def test_presets_change_no_other_soul_and_no_budget_that_the_operator_has_set(new_zoo):
    new_zoo.configure({"budget.daily_tokens": 70_000})
    before = load(new_zoo.home)
    for preset in PRESETS:
        assert "config set budget.daily_tokens 3070000" in new_zoo.cli("new", preset, "--preset", preset).stderr
    after = load(new_zoo.home)
    assert after.budget == before.budget and {name: after.souls[name] for name in before.souls} == before.souls
    assert "already names a soul" in new_zoo.cli("new", "sage", "--preset", "coder", status=2).stderr
    assert "researcher" in new_zoo.cli("new", "other", "--preset", "cook", status=2).stderr


def test_a_soul_that_takes_a_removed_ones_name_is_said_to_inherit(new_zoo):
    assert "earlier rob" not in new_zoo.cli("new", "rob").stderr
    new_zoo.cli("init")
    shutil.rmtree(new_zoo.roots.hermes_home("rob"))
    assert "jobs of an earlier rob" in new_zoo.cli("new", "rob").stderr
