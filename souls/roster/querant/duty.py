"""Reads the configured feeds and pages into the wiki, and researches questions."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress

from bridges.host import hosts, web_rules
from bridges.host.messages import GivenSignal
from souls.messages import Message
from souls.roster import markdown
from souls.roster.habits import FINGERPRINTED, fingerprint, keep_newest, write
from souls.roster.querant import news
from souls.roster.querant.failing import ALERT, Streak, worded
from souls.roster.querant.reading import ENTRIES, RESEARCH, read_feed, read_page, slug
from souls.roster.readable import readable
from souls.work import Work
from zoolib.errors import Denied, ZooError
from zoolib.text import one_line
from zoolib.urls import name_of, without_keys

ANSWERS = f"{RESEARCH}/answers"
ANSWERS_KEPT = 200
ANSWER_CHARS = 48_000
MOST_SOURCES = 100  # In one run.
# Hermes wraps what the browser gives, and a note on a failed page follows its URL.
_READ = re.compile(r"(?:<untrusted_tool_result .*\n.*\n\n)?URL: (https?://\S+)\n(?!(?:\[.*\n)*\[\S+ answered HTTP)")
_EXTRACTED = re.compile(r'{"url": ?"(https?://[^"\s]+)", ?"content":')  # A page's own quotation marks are escaped.


def run(work: Work) -> str:
    sources = list(
        dict.fromkeys((option, str(url).strip()) for option in ("feeds", "pages") for url in work.options[option])
    )
    if not sources:
        key = f"zoo config set souls.{work.name}"
        return (
            "Nothing to read yet. Name a feed (or options.pages), and allow its host:\n"
            f"""  {key}.options.feeds '["https://example.org/feed.xml"]'\n  {key}.caps.web '["example.org"]'"""
        )
    held = work.call("web_hosts") if work.holds("web_hosts") else []
    lines, lacking, failures, done, fresh = [], {}, dict[str, str](), set[str](), set[str]()
    for option, url in _in_turn(work, sources):
        done.add(url)
        try:
            if web_rules.decide(held, request := web_rules.Request.of("GET", hosts.parse_url(url))) == "refuse":
                lacking[url] = request.place  # Prime refuses it, and so the audit log has the refusal.
            said = read_feed(work, url, fresh.add) if option == "feeds" else read_page(work, url)
            lines.append(f"{name_of(url)}: {said}")
        except ZooError as error:  # One bad source does not keep the others from being read.
            failures[url] = without_keys(str(error).removeprefix(f"{url} "))
    unread_now = failures and f"{markdown.counted(len(failures), 'source')} could not be read; see `zoo status`."
    work.summary = news.deliver(work, unread_now or "") or "Nothing is new."
    # Only now does it look at its folder. A file of the operator's there would make each later note private.
    keep_newest(work, ENTRIES, max(work.options["entries_kept"], len(fresh)), FINGERPRINTED)
    unread = {url for _, url in sources} - done
    _report(work, sources, failures, unread, set(lacking))
    lines += [f"{name_of(url)}: {error}" for url, error in failures.items()]
    if unread:
        lines.append(f"Left for the next run: {markdown.counted(len(unread), 'source')}.")
    if lacking:
        lines.append(f"To allow it: {hosts.widening(work.name, held, list(lacking.values()))}")
    return "\n".join(lines)


def _report(
    work: Work, sources: list[tuple[str, str]], failures: dict[str, str], unread: set[str], refused: set[str]
) -> None:
    """Keeps the alert up until each source that failed has been read, which may be some runs later."""
    before, streaks = work.memory.get("streaks", {}), []
    for option, url in sources:
        runs, since = before.get(fingerprint(url), (0, f"{work.now:%Y-%m-%d}"))
        if url in failures or (runs and url in unread):  # One that the grant refuses has not been tried.
            streaks.append(Streak(url, option, 1 if url in refused else runs + (url in failures), since))
    work.memory["streaks"] = {fingerprint(streak.url): [streak.runs, streak.since] for streak in streaks}
    if streaks:
        worst = max(streaks, key=lambda streak: streak.runs)
        error = failures.get(worst.url, "it failed in an earlier run, and has not been tried since")
        count = markdown.counted(len(streaks), "source")
        text = one_line(f"{count} could not be read. {name_of(worst.url)}: {error}", 500)
        work.alert(ALERT, worded(text, streaks))
        if failures:
            work.partly_failed(text)


def _in_turn(work: Work, sources: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Yield sources while there is time, from where the last run stopped, so that slow ones starve no other."""
    deadline, start = time.monotonic() + work.options["read_seconds"], work.memory.get("next", 0) % len(sources)
    for count, source in enumerate((sources[start:] + sources[:start])[:MOST_SOURCES], 1):
        yield source
        work.memory["next"] = (start + count) % len(sources)
        if time.monotonic() >= deadline:
            return


def on_request(work: Work, signal: GivenSignal) -> str:
    """Research a question, and list the sources that were really fetched, whatever the answer claims."""
    answer = work.converse(signal)
    results = (message for message in work.transcript if message["role"] == "tool")
    read = list(dict.fromkeys(url for result in results for url in _read_in(result)))
    if not read:
        return answer
    if work.options["file_private_answers"] or not signal.get("private"):
        _file_answer(work, signal, answer, read)
    return "\n".join([answer, "", "Sources:", *(f"- {url}" for url in read)])


def _read_in(result: Message) -> list[str]:
    """List the pages that one result of a tool holds."""
    if result.get("name") != "web_extract":
        return [found[1]] if (found := _READ.match(result["content"])) else []
    return _EXTRACTED.findall(result["content"])


def _file_answer(work: Work, signal: GivenSignal, answer: str, read: list[str]) -> None:
    question = str(signal["data"]["text"])
    with suppress(Denied):  # The answer stands, also where it cannot be filed.
        sources = markdown.section("Sources", markdown.bullets(markdown.link(url, url) for url in read))
        text = markdown.page(
            one_line(question, 120), f"Asked on {work.now:%Y-%m-%d}.", readable(answer, ANSWER_CHARS), sources
        )
        write(work, f"{ANSWERS}/{slug(question)}-{fingerprint(signal['id'])}.md", text)
        keep_newest(work, ANSWERS, ANSWERS_KEPT, FINGERPRINTED)
