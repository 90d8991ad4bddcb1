"""Drafts one post for each wiki page marked `publish: true`, and one for each `publish` signal."""

import re
from typing import Any

from bus.signal import PRIME
from identities.errors import Denied
from identities.front_matter import FRONT_MATTER
from identities.text import to_json
from souls.roster.habits import PLAINLY, fingerprint, walk, wiki_pages
from souls.roster.herald.drafts import MOST_WAITING, NOTE, Drafts
from souls.work import Work

APP_DATA = 30078
EXCERPT_CHARS = 1000
MOST_IN_A_RUN = 20
WRITE = "Write a public post of at most 500 characters that tells what this page says. Answer with the post alone."

_QUOTE, _GAP = "[\"'“”‘’]?", r"[^\S\n]*"
_MARK = re.compile(rf"^{_QUOTE}publish{_QUOTE}{_GAP}:{_GAP}{_QUOTE}(true|yes){_QUOTE}{_GAP}(#.*)?$\n?", re.I | re.M)


def run(work: Work) -> str:
    if work.request.get("trail"):
        return _publish_trail(work)
    if work.request.get("first"):
        return "Nothing is drafted at the first start."
    drafts, new, lines = Drafts(work), 0, []
    for path, text in wiki_pages(work, walk(work, "wiki")):
        key, body = fingerprint(path), text and marked_body(text)
        if body and not drafts.knows(key) and not drafts.is_full and new < MOST_IN_A_RUN:
            drafts.add(key, _post(work, path, body))
            new += 1
            lines.append(f"Drafted {path}.")
        elif text is not None and body is None and drafts.knows(key):  # Marking it again drafts it again.
            drafts.forget(key)
    return "\n".join(lines + drafts.submit()) or "Nothing new to publish. Mark a wiki page with `publish: true`."


def on_signals(work: Work, signals: list[dict[str, Any]]) -> str | None:
    """A signal brings its own words, which are offered as they are. Silence is no refusal: that draft is kept."""
    wanted = [signal["data"] for signal in signals if signal["signal"] == "publish"]
    answers = [signal["data"] for signal in signals if signal["from"] == PRIME and signal["verified"]]
    expired = [data.get("approval") for data in answers if data.get("outcome") == "expired"]
    if not (wanted or expired):
        return None
    drafts = Drafts(work)
    lines = [f"Approval {id} expired; its draft will be offered again." for id in expired if drafts.take_back(id)]
    if not wanted:
        return "\n".join(lines)
    for data in wanted:
        text, kind = data.get("text"), data.get("kind")
        if not isinstance(text, str) or not text.strip():
            lines.append('A publish signal needs data like {"text": "the post"}.')
        elif drafts.is_full:
            lines.append(f"A post was dropped, since {MOST_WAITING} drafts already wait.")
        elif not drafts.knows(key := fingerprint([text])):
            drafts.add(key, text, kind if type(kind) is int and 0 <= kind < 65536 else NOTE)
    return "\n".join(lines + drafts.submit()) or "That text has been drafted before."


def marked_body(text: str) -> str | None:
    """The page less its mark, which stands in the front matter or else on the first line."""
    if front := FRONT_MATTER.match(text):
        return text[front.end() :].strip() if _MARK.search(front[1]) else None
    mark = _MARK.match(text := text.lstrip())
    return text[mark.end() :].strip() if mark else None


def _post(work: Work, path: str, body: str) -> str:
    written = (work.think(f"{WRITE} {PLAINLY}", body, source=path) or "").strip()
    plain = written or re.sub(r"^#+ +", "", body, flags=re.MULTILINE)
    return plain if len(plain) <= EXCERPT_CHARS else plain[:EXCERPT_CHARS].rsplit(None, 1)[0] + " …"


def _publish_trail(work: Work) -> str:
    """A week's counts for each soul, and no word of any run."""
    caps = f"zoo config set souls.{work.name}.caps"
    advice = f"The activity trail needs two grants: {caps}.fleet true; {caps}.publish '[{NOTE}, {APP_DATA}]'"
    if not work.holds("fleet_activity"):
        return advice
    week = work.call("fleet_activity", days=7)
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
