"""A day of real work, and what the operator then reads: the log, the digests, the advice and the reports."""

import json
import shlex
from types import SimpleNamespace

import pytest

from souls.roster.querant import news
from tests.bridges.gateway.test_gateway import ME, paired
from tests.support.chat_platforms import Telegram
from tests.support.duties import NO_MODEL, calls_of, partial, put, reply, sql, text_of
from tests.support.inbox import empty_inbox, inbox
from tests.support.model import use
from tests.support.site import Site
from tests.support.zoo import until
from zoolib.errors import Denied


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        yield site


@pytest.fixture(scope="module")
def app(zoo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    (folder / "page.txt").write_text("Hello.")
    zoo.cli("folders", "add", "app", folder)
    zoo.add_soul("dev", toml='caps.files = { app = "rw", "wiki/dev" = "rw" }')
    return folder


@pytest.fixture(autouse=True)
def _empty(zoo):
    empty_inbox(zoo)


def log(zoo):
    zoo.settle()
    return text_of(zoo, "wiki/log.md")


def follow(zoo, command):
    name, *words = shlex.split(command)
    assert name == "zoo"
    return zoo.cli(*words).stdout


def advised(zoo):
    return [line.strip() for line in reply(zoo, "sage").splitlines() if line.startswith("  zoo ")]


def run_job(zoo, id, times):
    for _ in range(times):
        zoo.call("run_job", id=id)
        zoo.settle()


def test_the_log_says_what_was_changed_and_no_word_of_a_conversation(zoo, model, app):
    writes = (use("file_write", path=path, text="quince") for path in ("app/quince.txt", "wiki/dev/plan.md"))
    model.play(*writes, "About quince.", use("file_write", path="wiki/tea.md", text="Tea."), "Noted.")
    zoo.ask("dev", "Note my quince.")
    zoo.ask("scribe", "Note my quince.")
    first, second = log(zoo).splitlines()[-2:]
    assert "**dev** finished your request. Wrote [wiki/dev/plan.md](dev/plan.md), 1 file in app. See `zoo" in first
    assert "**scribe** finished your request. Wrote [wiki/tea.md](tea.md)." in second
    assert "app/quince.txt" in follow(zoo, first.split("`")[1])
    assert "quince" not in log(zoo) + json.dumps(zoo.signals(type="task_complete"))
    assert zoo.rows("SELECT labels FROM signals WHERE type = 'task_complete'")[-1]["labels"].count("private") == 1


def test_the_log_passes_over_a_scheduled_run_that_did_nothing(zoo):
    before = log(zoo)
    assert "**sentry** finished its duty: Roll call: " in before
    with zoo.configured({"souls.courier.schedule": "every 1s"}):
        until(lambda: any(run["trigger"] == "schedule" for run in zoo.runs("courier")))
    assert "**courier**" not in log(zoo).removeprefix(before)


def test_forger_builds_from_a_folder_of_the_operators_and_leaves_it_as_it_was(zoo, app):
    recipe = {"source": "app", "command": "tr a-z A-Z < page.txt > loud.txt", "artifact": "loud.txt"}
    with zoo.configured({"souls.forger.options.recipes.site": recipe}):
        with zoo.configured({"souls.forger.options.recipes.site.source": str(app)}):
            assert "`zoo folders add NAME PATH`" in zoo.run("forger")["error"]
        follow(zoo, zoo.run("forger")["error"].partition("Run: ")[2])
        for _ in range(2):
            assert "Built site" in reply(zoo, "forger")
    assert text_of(zoo, "store/builds/site/000001/loud.txt") == "HELLO." and not (app / "loud.txt").exists()
    assert "**forger** finished its duty: Built site in store/builds/site/000002." in log(zoo)


def test_archivist_passes_over_litter(zoo):
    kept = ["code/Makefile", "code/main.c", "house/build/plan.txt"]
    litter = ["code/.git/HEAD", "code/build/a.out", "code/main.o", "code/node_modules/a/b.js", "env/pyvenv.cfg"]
    for path in kept + litter:
        put(zoo, f"store/{path}", path)
    said = reply(zoo, "archivist")
    (update,) = zoo.signals(type="store_update")
    added = [path.removeprefix("store/") for path in update["data"]["added"]]
    assert [path for path in added if not path.endswith("loud.txt")] == kept and "Duplicates" not in said
    assert "store/code/Makefile, store/code/main.c" in log(zoo)
    with zoo.configured({"souls.archivist.options.ignore": ["*.c", "*.o", "node_modules"]}):
        assert "0 added, 0 changed, 0 removed" in reply(zoo, "archivist")
        assert "main.c" not in text_of(zoo, "wiki/archive/catalogue.md")


def test_warden_finds_a_refused_path_but_no_fault_in_a_call_to_a_missing_tool(zoo, model, app):
    model.play(use("terminal", command="ls"), use("make_tea"), "No.", use("file_read", path="store/a"), "No.")
    zoo.ask("dev"), zoo.ask("sage")
    said = reply(zoo, "warden")
    assert "sage was denied 1 call" in said and "dev was denied" not in said
    assert "are no findings: dev 2." in text_of(zoo, "wiki/security/report.md")


def test_herald_drafts_no_link_embed_or_comment(zoo, model):
    page = "---\npublish: true\n---\n# Out\n\nSee [[notes/Tea|our tea]] and [[Cake]]. ![[diary]] %%ask Mum%%"
    put(zoo, "wiki/one.md", page)
    with zoo.configured(NO_MODEL):
        reply(zoo, "herald")
    put(zoo, "wiki/two.md", page)
    model.play("Try [[Cake]]!")
    reply(zoo, "herald")
    plain, worded = zoo.rows("SELECT * FROM approvals WHERE soul = 'herald'")
    assert [json.loads(row["arguments"])["text"] for row in (plain, worded)] == [
        "Out\n\nSee our tea and Cake.",
        "Try Cake!",
    ]
    assert "the page's own" in plain["provenance"] and "Mum" not in calls_of(model, "herald")[0].last


def test_querant_sends_one_digest_of_what_is_new_and_sage_drops_a_dead_feed(zoo, site, model):
    items = [{"id": number, "title": f"*Post* {number}", "url": f"/{number}"} for number in range(12)]
    feed = json.dumps({"version": "https://jsonfeed.org/version/1", "title": "Blog", "items": items})
    feeds = [site.serve("/feed.json", feed, "application/feed+json"), f"http://{site.host}/gone?a=1&b=2"]
    options = {"feeds": feeds, "pages": [site.serve("/page", "<title>Hours</title><p>Open.")]}
    with zoo.configured({"souls.querant.options": options, "souls.querant.caps.web": [site.host]}):
        partial(zoo, "querant"), partial(zoo, "querant")
        (digest,) = (message["text"] for message in inbox(zoo))
        assert digest.startswith(f"13 new from 2 sources.\n\n**Blog**\n- [\\*Post\\* 0](http://{site.host}/0)\n")
        assert "and 2 more" in digest and "1 source could not be read" in digest and advised(zoo) == []
        site.serve("/page", "<title>Hours</title><p>Open.<p>Shut on <a href='/x'>Friday</a>.")
        partial(zoo, "querant")
        assert "/page) has changed: Shut on Friday." in inbox(zoo)[-1]["text"]
        (command,) = advised(zoo)
        told = json.dumps([command, zoo.rows("SELECT text FROM alerts"), zoo.runs("querant"), zoo.lines("digest")])
        assert "/gone?" in told and "a=1" not in told
        follow(zoo, command)
        assert "gone" not in reply(zoo, "querant") and "feed.json" in reply(zoo, "querant") and advised(zoo) == []
        assert "holds" in zoo.cli(*shlex.split(command)[1:], status=2).stderr
    assert not model.requests and "**querant** partly failed at its duty: 13 new from 2 sources." in log(zoo)
    assert "/gone?…: answered HTTP 404" in log(zoo) and "a=1" not in log(zoo)


def test_querant_tells_what_a_run_that_was_cut_had_found(zoo, site):
    put(zoo, "wiki/research/untold.jsonl", '["Blog", 1, ["A post"]]\n' * 2 + '["Blo')
    feed = site.serve("/empty", '<rss version="2.0"><channel/></rss>', "text/xml")
    with zoo.configured({"souls.querant.options.feeds": [feed], "souls.querant.caps.web": [site.host]}):
        reply(zoo, "querant"), reply(zoo, "querant")
    assert [message["text"] for message in inbox(zoo)] == ["1 new from 1 source.\n\n**Blog**\n- A post"]


def test_querant_shows_no_key_of_a_source_that_fails_and_one_of_two_alike_can_be_dropped(zoo, site):
    gone = f"http://{site.host}/lost?key=sloe"
    feeds = [f"{gone}1", f"{gone} 2 sloe", f"http://me:sloe@{site.host}/", f"{site.host}/?key=sloe{'e' * 100}"]
    with zoo.configured({"souls.querant.options.feeds": feeds, "souls.querant.caps.web": [site.host]}):
        run = zoo.run("querant")
        assert "4 sources" in run["error"] and "sloe" not in run["error"] + run["reply"]
        zoo.cli("config", "unset", "souls.querant.options.feeds", run["reply"].partition(": ")[0])
        assert zoo.lines("config", "get", "souls.querant.options.feeds") == [feeds[1:]]


def test_querant_tells_with_its_next_digest_what_it_could_not_deliver():
    files, sent, problems = {news.UNTOLD: ""}, [], []

    def call(method, path="", text=""):
        if method == "message_operator" and not problems:
            raise Denied("too many messages")
        if method == "message_operator":
            sent.append(text)
        elif method == "file_remove":
            del files[path]
        elif method != "file_load":
            files[path] = files[path] + text if method == "file_append" else text
        return files.get(path)

    work = SimpleNamespace(call=call, holds=lambda method: True, partly_failed=problems.append)
    for number in range(news.MOST_UNTOLD + 1):
        news.add(work, f"Blog {number}", 2, ["A post", "Another"])
    news.deliver(work, "")
    assert "tries again: too many" in problems[0] and files[news.UNTOLD].count("\n") == news.MOST_UNTOLD
    news.add(work, "Paper", 1, ["An article"])
    news.deliver(work, ""), news.deliver(work, "")
    (digest,) = sent
    assert "**Blog 1**\n- A post\n- … and 1 more" in digest and "An article" in digest and not files


def test_sage_gives_a_slow_job_more_time_and_then_waits(zoo):
    job = 'timeout_seconds = 1\njobs = [{ schedule = "every 1d", prompt = "Dawdle." }]'
    zoo.add_soul("slow", "import time\ndef on_request(work, signal): time.sleep(60)", job)
    run_job(zoo, zoo.call("jobs")[0]["id"], 3)
    assert advised(zoo) == ["zoo config set souls.slow.timeout_seconds 2"]
    follow(zoo, "zoo config set souls.slow.timeout_seconds 600")
    assert advised(zoo) == []
    zoo.configure({"souls.slow.enabled": False})


def test_sage_tells_of_a_costly_job_once_and_its_command_ends_the_advice(zoo, model):
    jobs = [{"schedule": "every 1d", "prompt": "Other."}, {"schedule": "every 30m", "prompt": "Watch my medlar."}]
    with zoo.configured({"souls.courier.jobs": jobs, "souls.courier.daily_tokens": 10**7}):
        id = zoo.call("jobs")[1]["id"]
        run_job(zoo, id, 3)
        empty_inbox(zoo)
        assert advised(zoo) == [] and inbox(zoo) == []
        sql(zoo, "UPDATE runs SET cost = 0.2 WHERE soul = 'courier' AND kind = 'question'")
        command = f"zoo jobs reschedule {id} 'every 6h'"
        assert advised(zoo) == advised(zoo) == [command]
        (message,) = inbox(zoo)
        page = text_of(zoo, "wiki/advice/trends.md")
        assert all("$9.60 a day" in text and "$0.80" in text and command in text for text in (message["text"], page))
        assert "medlar" not in page and not calls_of(model, "sage")
        follow(zoo, command)
        assert [job["schedule"] for job in zoo.call("jobs")] == ["every 1d", "every 6h"] and advised(zoo) == []
    assert "Nothing needs changing" in text_of(zoo, "wiki/advice/trends.md")


def test_sage_stops_a_duty_that_always_fails(zoo):
    zoo.add_soul("frail", "def run(work): raise ValueError('out of `ink` [a](http://example.org)')")
    zoo.configure({"souls.frail.schedule": "every 1s"})
    until(lambda: len(zoo.runs("frail")) >= 3)
    (command,) = advised(zoo)
    follow(zoo, command)
    assert advised(zoo) == [] and "**frail** failed at its duty. See `zoo task " in log(zoo)


def test_the_morning_message_and_a_digest_reach_the_chat_with_no_model(zoo, site, model):
    zoo.ask("scribe", "Plan my week.")
    model.reset()
    reading = {"options": {"pages": [site.serve("/news", "News.")]}, "caps": {"web": [site.host]}}
    with paired(zoo, Telegram) as chat, zoo.configured({"souls.querant": reading | {"deliver": "telegram"}}):
        reply(zoo, "querant")
        sql(zoo, "UPDATE morning SET day = '', until = until - 86400")
        zoo.configure({"morning.at": "00:00"})
        until(lambda: "Plan my week." in chat.told(ME) and "1 new from 1 source" in chat.told(ME))
    (message,) = (message for message in inbox(zoo) if message["soul"] == "prime")
    (digest,) = zoo.lines("digest")
    assert f"{digest['totals']['failed']} failed, {digest['totals']['tokens']:,} tokens" in message["text"]
    assert "- scribe: `Plan my week.`" in message["text"] and message["copied_to"] == "telegram" and not model.requests
    assert "scribe: Plan my week." in zoo.cli("digest").stdout
