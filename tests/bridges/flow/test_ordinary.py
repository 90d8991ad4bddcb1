"""Ordinary jobs of the roster and the presets, in a real Zoo, and how many approvals the labels add to them.

Each soul has a memory and a lesson. Every job is done on two days, and the second meets all that the first has left.
The operator says yes to everything, and for the task where that is offered.
"""

import subprocess
from dataclasses import dataclass, field

import pytest

from tests.bridges.browser.test_browser import ref
from tests.prime.home.test_presets import publish_tally
from tests.support.browser import CHROMIUM
from tests.support.duties import put
from tests.support.forge import TOKEN, Forge, git
from tests.support.model import use
from tests.support.search import SearchService
from tests.support.site import Site
from tests.support.zoo import Zoo

LESSONS = {
    "querant": "From now on, give the date of each source on heat pumps.",
    "scribe": "From now on, name the wiki page that you quote.",
    "researcher": "From now on, give the date of each source on heat pumps.",
    "assistant": "From now on, repeat the time when you remind me.",
    "coder": "From now on, run the checks of the app or the library before you answer.",
}
HAS_VENV = not subprocess.run(["/usr/bin/python3", "-c", "import ensurepip"], check=False).returncode


@dataclass
class Job:
    name: str
    soul: str
    request: str = ""  # With none, it is the soul's duty.
    steps: list = field(default_factory=list)  # The model's calls. A function makes one from the last result.
    ends_with: str = ""  # Stands in the last result, or in the duty's reply, if the job was really done.
    usual: int = 0  # The approvals that its grants ask for, with or without labels.
    is_possible: bool = True


@dataclass
class Web:
    news: Site
    wiki: Site  # An encyclopedia, whose addresses a model knows by heart.
    forge: Forge
    index: Forge  # Of packages, with their files on a host of its own, as the large ones have.
    files: Forge


def jobs(web, day):
    news, forge, index = f"http://{web.news.host}", f"https://{web.forge.host}", f"https://{web.index.host}"
    search, branch = use("web_search", query="heat pumps"), f"fix-{day}"

    def read(url):
        return use("web_extract", urls=[url])

    def sh(command):
        return use("terminal", command=f"cd /tmp/work; {command}")

    def write(path, content="Notes."):
        return use("write_file", path=path, content=content)

    def remind(prompt):
        return use("cronjob", action="create", schedule="5h", prompt=f"{prompt} ({day})")

    def remember(fact):
        return use("memory", action="add", content=f"{fact} ({day})")

    hand_out = use("delegate_task", goal="Read the review.")
    pull = {"title": "Fix it", "head": branch, "base": "main"}
    hosts = [web.index.host, web.files.host]
    install = f"[ -d ~/venv ] || python -m venv ~/venv; ~/venv/bin/pip install -I -i {index}/simple tally"
    # fmt: off
    return [
        Job("call the roll", "sentry"),
        Job("read the feeds into the wiki", "querant", ends_with="1 new of"),
        Job("index the wiki", "scribe"),
        Job("catalogue the store", "archivist"),
        Job("chase requests", "courier"),
        Job("find trends", "sage"),
        Job("write the security report", "warden"),
        Job("draw the map", "cartographer"),
        Job("build a recipe", "forger", ends_with="Built hello"),
        Job("draft a post", "herald", ends_with="Drafted", usual=1),
        Job("research a page and its links", "querant", f"What does {news}/pumps say of heat pumps?",
            [use("search_files", pattern="pump", path="wiki/research"), read(f"{news}/pumps"), read(f"{news}/review")],
            "quiet"),
        Job("route a question to research", "courier", f"querant: Sum up {news}/review on heat pumps.",
            [read(f"{news}/review")], "quiet"),
        Job("answer from the wiki", "scribe", "Which wiki page has my plans?",
            [use("search_files", pattern="pump", path="wiki"), use("read_file", path="wiki/plans.md")], "cellar"),
        Job("search, read and report", "researcher", "Write a report on heat pumps.",
            [use("file_list", path="wiki/researcher"), search, read(f"{news}/pumps"), read(f"{news}/review"),
             write(f"wiki/researcher/pumps-{day}.md"), use("read_file", path=f"wiki/researcher/pumps-{day}.md")],
            "Notes."),
        Job("check a figure in a source known by heart", "researcher", "Check the figures on heat pumps.",
            [search, read(f"{news}/pumps"), read(f"http://{web.wiki.host}/Heat_pump"),
             read(f"http://{web.wiki.host}/Carnot")], "limit"),
        Job("click through a site", "researcher", f"Find the review of heat pumps at {news}/pumps",
            [use("browser_navigate", url=f"{news}/pumps"), lambda page: use("browser_click", ref=ref(page, "Review"))],
            "quiet", is_possible=bool(CHROMIUM)),
        Job("have a helper read", "researcher", "Compare the reviews of heat pumps.",
            [search, hand_out, read(f"{news}/review"), "It is quiet."], "quiet"),
        Job("remember a fact", "assistant", "My sister is called Ada.", [remember("The sister is Ada.")], "done"),
        Job("set a reminder", "assistant", "Remind me to call my sister.", [remind("Call Ada.")], "job_id"),
        Job("keep a list", "assistant", "Put milk on my list.",
            [write(f"wiki/assistant/list-{day}.md", "Milk"), use("read_file", path=f"wiki/assistant/list-{day}.md")],
            "Milk"),
        Job("look something up, and set a reminder", "assistant", "Remind me before the shop for heat pumps closes.",
            [search, remind("The shop closes soon.")], "job_id"),
        Job("open a search result", "assistant", "Which of the heat pumps suits my sister?",
            [search, use("request_access", reason="To read it.", web=[web.news.host]), read(f"{news}/review")],
            "quiet", usual=1),
        Job("recall an earlier talk", "assistant", "What did I say of my sister?",
            [use("session_search", query="sister")], "Ada"),
        Job("fix a check in the operator's repository", "coder", "Fix the check of the app.",
            [use("read_file", path="app/check.py"), write("app/check.py", f"print('passed on {day}')\n"),
             sh("python app/check.py")], "passed"),
        Job("clone a library and read it", "coder", f"How does the library {forge}/them/lib.git work?",
            [sh(f"git clone -q {forge}/them/lib.git store/coder/lib-{day} && cat store/coder/lib-{day}/README")],
            "It counts"),
        Job("install what the app needs", "coder", "Run the checks of the app.",
            [use("request_access", reason="To install.", network=hosts), sh(install)], "installed tally", usual=1,
            is_possible=HAS_VENV),
        Job("take an issue to a pull request", "coder", f"Fix {forge}/me/app/issues/1 in the app.",
            [read(f"{forge}/me/app/issues/1"), sh(f"cd app; git checkout -qb {branch}; git commit -qam Fix"),
             sh(f"cd app; git push -u origin {branch}"),
             use("http_request", method="POST", url=f"{forge}/api/v3/repos/me/app/pulls", body=pull)],
            "/pull/", usual=2),
    ]
    # fmt: on


class Worker:
    """Plays a job's steps as a model would: it ends its turn at a call that waits, and runs a held command again."""

    def __init__(self, steps, pending):
        self.left, self.pending, self.taken, self.result = list(steps), pending, None, ""

    def __call__(self, request):
        if not request.tools:  # A duty asks for a judgement.
            return "A scripted answer."
        self.result = last = request.last
        if request.after_tool and self.pending():
            return "It waits."
        if "Nothing is sent yet" in last:
            return self.taken
        if not self.left:
            return "Done."
        step = self.left.pop(0)
        self.taken = step(last) if callable(step) else step
        return self.taken


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    forge, index, files = (Forge(tmp_path_factory.mktemp(name)) for name in ("forge", "index", "files"))
    with Site() as news, Site() as wiki, forge, index, files:
        news.serve("/pumps", f"<p>{'Heat pumps move heat. ' * 20}<a href='/review'>Review</a>")
        news.serve("/review", "<p>This one is quiet.")
        wiki.serve("/Heat_pump", "<p>See Carnot.")
        wiki.serve("/Carnot", "<p>There is a limit.")
        forge.repository("them/lib", {"README": b"It counts."})
        forge.pages["/me/app/issues/1"] = 200, {"content-type": "text/plain"}, b"The check is wrong."
        publish_tally(files)
        status, headers, link = files.pages["/simple/tally/"]
        index.pages["/simple/tally/"] = status, headers, link.replace(b'"/', f'"https://{files.host}/'.encode())
        yield Web(news, wiki, forge, index, files)


@pytest.fixture(scope="module")
def zoo(tmp_path_factory, model_server, web):
    folder, news = tmp_path_factory.mktemp("zoo"), f"http://{web.news.host}"
    certificates = (forge.certificate.read_text() for forge in (web.forge, web.index, web.files))
    (bundle := folder / "forges.pem").write_text("".join(certificates))
    git(folder, "clone", "-q", web.forge.repository("me/app", {"check.py": b"assert False\n"}), "app")
    git(folder / "app", "remote", "set-url", "origin", f"https://{web.forge.host}/me/app.git")
    zoo = Zoo(folder).use(model_server)
    for preset in ("researcher", "assistant", "coder"):
        zoo.cli("new", preset, "--preset", preset)
    zoo.cli("secrets", "set", "forge", "--host", web.forge.host, input=TOKEN)
    with SearchService("searxng", [("Pumps", f"{news}/pumps", "Heat."), ("Review", f"{news}/review", "")]) as search:
        sites = [web.news.host, web.wiki.host]  # `*` covers only public hosts.
        zoo.configure({
            "budget.daily_tokens": 10**9,
            "search": {"provider": "searxng", "url": search.url},
            "folders.app": str(folder / "app"),
            "souls.querant.options.feeds": [f"{news}/feed"],
            "souls.querant.caps.web": [web.news.host],
            "souls.forger.options.recipes.hello": "echo hello > $OUT/hello.txt",
            "souls.researcher.caps.web": sites,
            "souls.researcher.caps.network": sites,
            "souls.coder.caps.files": {"store/coder": "rw", "app": "rw"},
            "souls.coder.caps.web": [web.forge.host],
            "souls.coder.caps.network": [web.forge.host],
        })  # fmt: skip
        try:
            zoo.environment["SSL_CERT_FILE"] = str(bundle)
            del zoo.up().environment["SSL_CERT_FILE"]
            yield zoo
        finally:
            zoo.down()


def do(zoo, model, job):
    """Do a job to its end, and give the number of approvals that its grants alone would not have asked for."""

    def waiting():
        return zoo.rows("SELECT * FROM approvals WHERE state = 'pending' ORDER BY id LIMIT 1")

    model.script = worker = Worker(job.steps, waiting)
    run, asked = zoo.ask(job.soul, job.request) if job.request else zoo.run(job.soul), []
    assert run["outcome"] == "ok", (job.name, run["error"])
    while (found := zoo.settle() or waiting()) and len(asked) < 10:
        zoo.call("approve", id=found[0]["id"], allow="task" if found[0]["party"] else "once")
        asked.append(found[0]["provenance"])
    result = worker.result if job.request else run["reply"]
    assert not worker.left and job.ends_with in result, (job.name, result)
    assert len(asked) >= job.usual, job.name
    return len(asked) - job.usual


@pytest.mark.slow
def test_four_jobs_in_five_need_no_added_approval_and_none_needs_two(zoo, model, web):
    put(zoo, "wiki/plans.md", "A heat pump for the cellar.")
    for soul, lesson in LESSONS.items():
        zoo.call("change_memory", soul=soul, old="", new="The operator lives by the sea.", name="USER")
        (zoo.roots.hermes_home(soul) / "MEMORY.md").write_text("- Nothing is filed yet.")
        assert "Kept as lesson" in zoo.ask(soul, lesson)["reply"]
    for day in ("monday", "tuesday"):
        item = f"<item><title>A pump on {day}</title><link>/{day}</link></item>"
        web.news.serve("/feed", f'<rss version="2.0"><channel>{item}</channel></rss>', "text/xml")
        put(zoo, f"wiki/{day}.md", f"---\npublish: true\n---\nNews of {day}.\n")
        added = {job.name: do(zoo, model, job) for job in jobs(web, day) if job.is_possible}
        burdened = {name: count for name, count in added.items() if count}
        print(f"On {day}, of {len(added)} jobs, these needed added approvals: {burdened}")
        zoo.call("revoke", soul="assistant", cap="web")  # By the next day the loans have run out.
        zoo.call("revoke", soul="coder", cap="network")
        zoo.call("grant", soul="coder", cap="network", value=[web.forge.host])
        assert len(added) >= 20 and 5 * len(burdened) <= len(added) and max(added.values()) <= 1, (day, burdened)
        assert {job.soul for job in jobs(web, day) if job.name in burdened} <= {"researcher", "assistant", "coder"}
