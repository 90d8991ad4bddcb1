"""Drafts one post for each wiki page marked `publish: true`, and one for each `publish` signal."""

from bridges.fleet.capability import FleetFacts
from bridges.host.messages import GivenSignal, Json
from bridges.nostr.capability import SIGNAL_SOURCE
from bridges.nostr.publish_mark import as_post, marked_body
from bus.signal import PRIME
from souls.roster.habits import PLAINLY, fingerprint, may_use, use, walk, wiki_pages
from souls.roster.herald.drafts import NOTE, Drafts
from souls.work import Work
from zoolib.errors import Denied
from zoolib.text import counted, to_json

APP_DATA = 30078
EXCERPT_CHARS = 1000
MOST_IN_A_RUN = 20
MOST_WAITING_FOR_PAGES = 100  # With so many drafts waiting, a page waits undrafted: it is not lost.
WRITE = "Write a public post of at most 500 characters that tells what this page says. Answer with the post alone."


def run(work: Work) -> str:
    if work.request.get("trail"):
        return _publish_trail(work)
    if work.request.get("first"):
        return "Nothing is drafted at the first start."
    drafts, new, left, lines = Drafts(work), 0, 0, []
    for path, text in wiki_pages(work, walk(work, "wiki")):
        key, body = fingerprint(path), text and marked_body(text)
        if body and not drafts.knows(key) and as_post(body):
            if drafts.count_waiting() >= MOST_WAITING_FOR_PAGES or new >= MOST_IN_A_RUN:
                left += 1
                continue
            drafts.add(key, _post(work, path, body), source=path)
            new += 1
            lines.append(f"Drafted {path}.")
        elif body:
            drafts.keep(key)
        elif text is not None and body is None and drafts.knows(key):  # Marking it again drafts it again.
            drafts.forget(key)
    work.summary = f"Drafted {counted(new, 'post')}." if new else ""
    if left:
        lines.append(f"Left for a later run: {counted(left, 'marked page')}.")
    return "\n".join(lines + drafts.submit()) or "Nothing new to publish. Mark a wiki page with `publish: true`."


def on_signals(work: Work, signals: list[GivenSignal]) -> str | None:
    """Offer the words of each `publish` signal as they are, and take unsent posts back. Only a denial drops one."""
    wanted = [signal for signal in signals if signal["signal"] == "publish"]
    answers = [signal["data"] for signal in signals if signal["from"] == PRIME and signal["verified"]]
    unsent = [data for data in answers if data.get("outcome") in ("expired", "failed", "withdrawn")]
    if not (wanted or unsent):
        return None
    drafts = Drafts(work)
    lines = [_take_back(drafts, data) for data in unsent]
    if not wanted:
        return "\n".join(lines)
    for signal in wanted:
        text, kind = signal["data"].get("text"), signal["data"].get("kind")
        if not isinstance(text, str) or not text.strip():
            lines.append('A publish signal needs data like {"text": "the post"}.')
        elif not drafts.knows(key := fingerprint([text])):
            kind = kind if type(kind) is int and 0 <= kind < 65536 else NOTE
            drafts.add(key, text, kind, SIGNAL_SOURCE + signal["id"])
    return "\n".join(lines + drafts.submit()) or "That text has been drafted before."


def _take_back(drafts: Drafts, answer: Json) -> str:
    """Has an unsent post wait for the next offer, as the operator last edited it."""
    told, post = f"Approval {answer.get('approval')} {answer['outcome']}", answer.get("post")
    if answer["outcome"] == "withdrawn":
        drafts.forget(fingerprint(answer["source"]))
        return f"Approval {answer['approval']} ended, since {answer['source']} is gone or unmarked."
    if not post or (post["kind"] == APP_DATA and "source" not in post):  # A stale trail is no draft.
        return f"{told}."
    source = post.get("source", "")
    key = fingerprint(source if source.startswith("wiki/") else [post["text"]])
    drafts.add(key, post["text"], post["kind"], source)
    return f"{told}; its draft will be offered again."


def _post(work: Work, path: str, body: str) -> str:
    """Word a post. The model is not shown what no reader may see, such as a comment."""
    page = as_post(body)
    plain = as_post(work.think(f"{WRITE} {PLAINLY}", page, source=path) or "") or page
    return plain if len(plain) <= EXCERPT_CHARS else plain[:EXCERPT_CHARS].rsplit(None, 1)[0] + " …"


def _publish_trail(work: Work) -> str:
    """Publish a week's counts for each soul, with no word of any run."""
    caps = f"zoo config set souls.{work.name}.caps"
    advice = f"The activity trail needs two grants: {caps}.fleet true; {caps}.publish '[{NOTE}, {APP_DATA}]'"
    if not may_use(work, "fleet_activity"):
        return advice
    week = use(work, FleetFacts.fleet_activity, days=7)
    souls = {soul["soul"]: {"runs": soul["runs"], "failed": soul["failed"]} for soul in week["souls"]}
    trail = to_json({"until": f"{work.now:%Y-%m-%d}", "days": 7, "souls": souls})
    try:
        result = work.call("nostr_publish", text=trail, kind=APP_DATA, topic="activity")
    except Denied:
        return advice
    return (
        f"The trail waits for `zoo approve {result['approval']}`."
        if "approval" in result
        else "The trail is in the outbox."
    )
