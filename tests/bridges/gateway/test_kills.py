"""A chat asks for research, a page and a post. Wherever Prime is killed, each happens once, and one answer comes."""

import re
import signal
import sqlite3
import threading
from collections import defaultdict
from contextlib import closing, suppress
from itertools import groupby

import psutil
import pytest

from tests.bridges.gateway.test_gateway import ME, exchange, paired
from tests.support.chat_platforms import Telegram
from tests.support.duties import sql
from tests.support.model import use
from tests.support.nostr import Person, local_relay
from tests.support.site import Site
from tests.support.slow import slow_but
from tests.support.zoo import is_gone, until

HAND_OFFS = [("querant", "Research it."), ("scribe", "Write a page."), ("herald", "Post it.")]
# Each step is named by the moment at which Prime dies.
STEPS = """
    message-fetched courier-plans courier-has-asked site-is-read courier-hears page-is-written post-is-proposed
    approval-is-shown approve-is-heard post-is-approved post-is-queued reply-to-approve herald-hears courier-concludes
    answer-leaves answer-arrives
""".split()
# Some lie between two commits. For those a trigger keeps Prime from the second, until the first can be seen.
BETWEEN_COMMITS = {
    "message-fetched": ("INSERT ON chat_heard", None),
    "approve-is-heard": ("UPDATE ON approvals", "SELECT 1 FROM chat_heard WHERE command IS NOT NULL"),
    "post-is-approved": ("INSERT ON outbox WHEN new.kind = 1", "SELECT 1 FROM approvals WHERE state = 'running'"),
    "post-is-queued": (
        "UPDATE ON approvals WHEN old.state = 'running'",
        "SELECT 1 FROM outbox WHERE instr(event, 'post-is-queued.')",
    ),
    "reply-to-approve": (
        "INSERT ON chat_outbox WHEN instr(new.text, 'nostr_publish') = 0 AND instr(new.text, 'Approval')",
        "SELECT 1 FROM approvals WHERE instr(arguments, 'reply-to-approve.') AND state IN ('queued', 'done')",
    ),
}
FOR_EVER = (
    "SELECT count(*) FROM (WITH RECURSIVE ticks(n) AS (SELECT 1 UNION ALL SELECT n FROM ticks) SELECT n FROM ticks)"
)


@pytest.fixture(scope="module")
def world(zoo):
    with local_relay() as relay, Site() as site:
        generous = {f"souls.{soul}.daily_tokens": 10**8 for soul in ("querant", "herald")}
        zoo.configure(generous | {"nostr.relays": [relay], "souls.querant.caps.web": [site.host]})
        reader = Person(relay)
        with paired(zoo, Telegram, soul="courier") as telegram:
            yield telegram, site, reader
        reader.leave()


def is_held_up(zoo):
    """Whether Prime keeps the database locked for long."""
    with closing(sqlite3.connect(zoo.roots.database, timeout=1)) as db, suppress(sqlite3.OperationalError):
        db.execute("BEGIN IMMEDIATE")
        return False
    return True


class Story:
    """Plays the model, the site and the operator for one request, and kills Prime when its step has come."""

    def __init__(self, zoo, telegram, site, step):
        self.zoo, self.telegram, self.step = zoo, telegram, step
        self.prime, self.has_killed, self._lock = psutil.Process(zoo.status()["prime"]["pid"]), False, threading.Lock()
        self.url, self.fact = f"http://{site.host}/{step}", f"Bees dance at {step}."
        self.asked = defaultdict(list)  # The requests to the model by soul.
        site.pages[f"/{step}"] = self._page
        telegram.before, telegram.after = self._before, self._after

    def reach(self, step):
        """Say whether Prime dies now."""
        with self._lock:
            if step != self.step or self.has_killed:
                return False
            self.prime.send_signal(signal.SIGKILL)
            until(lambda: is_gone(self.prime))
            if step in BETWEEN_COMMITS:
                sql(self.zoo, "DROP TRIGGER hold")
            self.zoo.supervisorctl("start", "prime")  # Sooner than its backoff, which grows with each kill.
            self.has_killed = True
            return True

    def script(self, request):
        step, reply = self._reply(request)
        self.asked[request.system[:20]].append(str(request["messages"][1:]))
        self.reach(step)
        return reply

    def _reply(self, request):
        """Each soul knows only what it was told, so a fact that is lost on the way is missed at the end."""
        said = str(request["messages"][1:])
        fact = (re.findall(r"Bees dance at [\w-]+\.", said) or ["Nothing is known."])[0]
        if request.is_from("courier"):
            done = said.count("An answer to your request has come.")
            if request.after_tool:
                return "courier-has-asked", "I have asked."
            if done == len(HAND_OFFS):
                return "courier-concludes", f"**All done:** {fact}"
            soul, order = HAND_OFFS[done]
            ask = use("signal_send", to=soul, signal="request", data={"text": f"{order} {fact if done else ''}"})
            return "courier-hears" if done else "courier-plans", ask
        if request.is_from("querant"):
            is_due = not request.after_tool or "outcome of this call is unknown" in request.last
            return "", use("web_get", url=self.url) if is_due else fact
        if request.is_from("scribe"):
            write = use("file_append", path=f"wiki/{self.step}.md", text=fact)
            return ("page-is-written", "It is written.") if request.after_tool else ("", write)
        if request.after_tool:
            return "post-is-proposed", "It waits."
        return (
            ("herald-hears", "It is posted.") if "Approval" in request.last else ("", use("nostr_publish", text=fact))
        )

    def _page(self, headers):
        self.reach("site-is-read")
        return 200, {"content-type": "text/plain"}, self.fact

    def _before(self, method, form):
        return method == "sendMessage" and "All done" in form["text"] and self.reach("answer-leaves")

    def _after(self, method, form):
        if method == "sendMessage":
            self.reach("answer-arrives" if "All done" in form["text"] else "")
            self.reach("approval-is-shown" if "wants to use" in form["text"] else "")


@pytest.mark.parametrize("step", slow_but(STEPS, "post-is-approved", "answer-arrives"))
def test_one_page_one_post_and_one_answer(zoo, model, world, step):
    telegram, site, reader = world
    exchange(telegram, "new", "new conversation")
    story, first = Story(zoo, telegram, site, step), max(telegram.shown)
    model.script = story.script
    held, seen = BETWEEN_COMMITS.get(step, (None, None))

    def shown(words):
        return [each.text for id, each in list(telegram.shown.items()) if id > first and words in each.text]

    def say(text, *, is_held):
        if is_held:
            sql(zoo, f"CREATE TRIGGER hold BEFORE {held} BEGIN {FOR_EVER}; END")
        telegram.write(ME, text)
        if is_held:
            until(lambda: zoo.rows(seen) if seen else is_held_up(zoo))
            story.reach(step)

    say("Research bees, write a page, and post about it.", is_held=held and not seen)
    say(re.search(r"approve \d+", until(lambda: shown("wants to use"))[0])[0], is_held=seen)
    until(lambda: shown("All done") and story.has_killed)
    unfinished = "reply_routes", "chat_outbox", "chat_heard WHERE command IS NOT NULL", "open_requests"
    until(lambda: not zoo.rows(" UNION ".join(f"SELECT 1 FROM {table}" for table in unfinished)))

    def posts():
        return [event for event in reader.fetch(kinds=[1]) if event["content"] == story.fact]

    assert (zoo.shared / f"wiki/{step}.md").read_text().strip() == story.fact
    assert len(until(posts)) == len(zoo.rows("SELECT 1 FROM outbox WHERE instr(event, ?)", story.fact)) == 1
    assert shown("All done") == [f"All done: {story.fact}"]
    asked, decided = shown("Approval")
    assert "wants to use" in asked and not re.search("unknown|failed", decided)
    for calls in story.asked.values():  # The one that the kill has cut is made again, right after itself.
        assert len(calls) - 1 <= len(set(calls)) == len(list(groupby(calls))), "a finished call was paid for twice"
