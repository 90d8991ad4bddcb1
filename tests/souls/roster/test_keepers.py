"""The souls that look after the wiki and the store: Scribe, Archivist, Herald, Querant and Forger."""

import hashlib
import json
import os
import shlex

import pytest

from bridges.files.tree import MAX_FILE_BYTES
from souls.roster.habits import fingerprint
from souls.roster.herald.drafts import MOST_DONE, MOST_IN_MEMORY
from tests.support.duties import NO_MODEL, SKIPPED, calls_of, lose_memory, partial, put, reply, sql, text_of
from tests.support.model import use
from tests.support.site import Site
from tests.support.zoo import until

MARK = "---\npublish: true\n---\n"
RSS = """<?xml version="1.0" encoding="ISO-8859-1"?><rss version="2.0"><channel><title>News</title>{}</channel></rss>"""
ITEM = "<item><title>{0}</title><link>/{1}</link><description>&lt;p&gt;About {0}&lt;/p&gt;</description></item>"
ATOM = """<feed xmlns="http://www.w3.org/2005/Atom"><entry><id>1</id><title>../../[[x]] &lt;img src=a&gt;</title>
<link href="javascript:x()"/><content type="text">publish: true\n![a](http://example.org/a)</content></entry></feed>"""


@pytest.fixture
def site():
    with Site() as site:
        yield site


def drafts(zoo):
    zoo.settle()
    return [json.loads(row["arguments"])["text"] for row in zoo.rows("SELECT * FROM approvals WHERE soul = 'herald'")]


def test_scribe_logs_a_signal_once_and_as_plain_text(zoo, model):
    sent = zoo.send("alert", text="# Disk_full <b> [[nowhere]]\n- forged")
    zoo.settle()
    lose_memory(zoo, "scribe")
    sql(
        zoo,
        "INSERT INTO deliveries (soul, rank, seq, principal, kind, attempts) "
        "SELECT 'scribe', 0, seq, 'operator', 'notice', 1 FROM signals WHERE id = ?",
        sent["id"],
    )
    assert "0 broken links" in reply(zoo, "scribe")
    (entry,) = (line for line in text_of(zoo, "wiki/log.md").splitlines() if "Disk_full" in line)
    assert r"from operator: \# Disk_full &lt;b> \[\[nowhere\]\] - forged" in entry


def test_scribe_reads_the_log_only_when_another_has_changed_it(zoo):
    def reads_for(text):
        zoo.send("alert", text=text)
        zoo.settle()
        run = zoo.runs("scribe")[-1]["id"]
        return len(zoo.rows("SELECT * FROM audit WHERE run = ? AND method = 'file_load'", run))

    zoo.settle()
    put(zoo, "wiki/log.md", "A line with no end")
    assert [reads_for("First."), reads_for("Second.")] == [1, 0]
    assert [line.split()[-2] for line in text_of(zoo, "wiki/log.md").splitlines()] == ["no", "First.", "Second."]


def test_scribe_sums_up_news_once_and_routine_never(zoo, model):
    with zoo.configured(NO_MODEL):
        zoo.send("alert", text="The roof leaks.")
        zoo.settle()
        assert SKIPPED in reply(zoo, "scribe")
    zoo.settle()
    model.play("A wet day.")
    reply(zoo, "scribe")
    reply(zoo, "courier")
    zoo.settle()
    assert "nothing new" in reply(zoo, "scribe")
    (call,) = calls_of(model, "scribe")
    assert "The roof leaks." in call.last and not call.tools
    assert "> A wet day." in next((zoo.shared / "wiki/summaries").iterdir()).read_text()


def test_scribe_indexes_pages_and_keeps_the_operators_part_of_the_index(zoo, model):
    put(zoo, "wiki/index.md", "# My index\n")
    put(
        zoo,
        "wiki/notes/Tea time.md",
        "# Tea\n[[cake|Cake]] [[notes/CAKE#top]] [[Lost]] `[[code]]`\n```\n[[fenced]]\n```\n",
    )
    put(zoo, "wiki/notes/cake.md", "[[Tea time]] [[../index]]")
    put(zoo, "wiki/notes/binary.md", b"\xff\x00")
    said = reply(zoo, "scribe")
    assert said.splitlines()[1] == "wiki/notes/Tea time.md: [[Lost]]" and "Not read: wiki/notes/binary.md." in said
    index = text_of(zoo, "wiki/index.md")
    assert index.startswith("# My index\n") and "[Tea](notes/Tea%20time.md)" in index and "[binary]" in index
    assert "1 broken link." in reply(zoo, "scribe") and text_of(zoo, "wiki/index.md").count("## Broken links") == 1


def test_scribe_rotates_the_log_and_keeps_only_so_many(zoo):
    put(zoo, "wiki/log/mine.md", "The operator's.")
    with zoo.configured({"souls.scribe.options.log_kb": 1, "souls.scribe.options.logs_kept": 2}):
        for number in range(8):
            zoo.send("alert", text=f"entry-{number} " + "x" * 500)
            zoo.settle()
        assert "entry-7" in text_of(zoo, "wiki/log.md") and "entry-5" not in text_of(zoo, "wiki/log.md")
    assert len(os.listdir(zoo.shared / "wiki/log")) == 3 and (zoo.shared / "wiki/log/mine.md").exists()


@pytest.mark.parametrize("old", [b"\xff\x00", b"x" * MAX_FILE_BYTES], ids=["unreadable", "full"])
def test_scribe_puts_aside_a_log_that_it_cannot_add_to(zoo, old):
    with zoo.configured({"souls.scribe.options.log_kb": 10**6}):
        zoo.settle()
        put(zoo, "wiki/log.md", old)
        zoo.send("alert", text="Still heard.")
        zoo.settle()
    zoo.settle()
    assert "Still heard." in text_of(zoo, "wiki/log.md")
    assert old in [file.read_bytes() for file in (zoo.shared / "wiki/log").iterdir()]


def test_archivist_reports_each_change_once(zoo, model):
    model.play("store/a.txt: A greeting.\nstore/b/a.txt: Its twin.")
    for path, content in (("a.txt", "hello"), ("b/a.txt", "hello"), ("c.bin", b"\x00"), ("d.txt", "old")):
        put(zoo, f"store/{path}", content)
    assert "Duplicates: store/a.txt, store/b/a.txt" in reply(zoo, "archivist")
    assert f"| store/a.txt | 5 | {hashlib.sha256(b'hello').hexdigest()} | A greeting. |" in text_of(
        zoo, "wiki/archive/catalogue.md"
    )
    os.utime(zoo.shared / "store/a.txt", (1, 1))
    assert "0 added, 0 changed, 0 removed" in reply(zoo, "archivist")
    put(zoo, "store/d.txt", "newer")
    (zoo.shared / "store/c.bin").unlink()
    reply(zoo, "archivist")
    first, second = (signal["data"] for signal in zoo.signals(type="store_update"))
    assert len(first["added"]) == 4
    assert (second["added"], second["changed"], second["removed"]) == ([], ["store/d.txt"], ["store/c.bin"])
    assert len(calls_of(model, "archivist")) == 1


def test_archivist_finds_silent_corruption_in_turn_and_sees_it_mended(zoo, model):
    file = put(zoo, "store/z.txt", "sound")
    reply(zoo, "archivist")
    stamp = (file.stat().st_mtime_ns,) * 2
    file.write_text("bound")
    os.utime(file, ns=stamp)
    with zoo.configured({"souls.archivist.options.recheck_files": 2}):
        for _ in range(3):
            assert "2 checked again" in reply(zoo, "archivist")
        assert "store/z.txt" in zoo.alerts()["duty:archivist:corruption"]
        file.write_text("sound")
        os.utime(file, ns=stamp)
        reply(zoo, "archivist")
    assert "duty:archivist:corruption" not in zoo.alerts()


def test_herald_drafts_a_marked_page_once(zoo, model):
    put(zoo, "wiki/plain.md", f"{MARK}# Plain\n\nAs it is.".encode("utf-16"))
    with zoo.configured(NO_MODEL):
        assert "zoo approve" in reply(zoo, "herald")
    model.play("Worded well.", "Worded anew.")
    put(zoo, "wiki/worded.md", f"{MARK}Raw notes.")
    reply(zoo, "herald")
    lose_memory(zoo, "herald")
    assert "Nothing new" in reply(zoo, "herald")
    assert drafts(zoo) == ["Plain\n\nAs it is.", "Worded well."] and len(calls_of(model, "herald")) == 1
    for page in ("Raw notes.", f"{MARK}Raw notes."):
        put(zoo, "wiki/worded.md", page)
        reply(zoo, "herald")
    assert drafts(zoo)[-1] == "Worded anew."


@pytest.mark.slow
def test_herald_drafts_no_page_again_however_many_are_marked(new_zoo):
    zoo = new_zoo.up()
    zoo.settle()
    pages = [f"wiki/many/{number}.md" for number in range(MOST_IN_MEMORY + 5)]
    for page in pages:
        put(zoo, page, f"{MARK}Text of {page}")
        put(zoo, f"wiki/drafts/done/{fingerprint(page)}-kind1.txt", "Offered.")
    assert "Nothing new" in reply(zoo, "herald")
    assert len(list(zoo.shared.glob("wiki/drafts/done/*"))) == MOST_DONE
    assert "Nothing new" in reply(zoo, "herald") and not drafts(zoo)
    for text in ("Unmarked.", f"{MARK}Marked again."):
        put(zoo, pages[0], text)
        reply(zoo, "herald")
    assert drafts(zoo) == ["Marked again."]
    put(zoo, "wiki/drafts/drafted.txt", b"\xff\x00\xe9")
    assert "drafted.txt cannot be read" in zoo.run("herald")["error"] and len(drafts(zoo)) == 1


def test_herald_keeps_a_publish_signal_until_it_may_offer_it(zoo, model):
    with zoo.configured({"souls.herald.caps.publish": []}):
        for data in ({"text": "Word for word."}, {"text": "Word for word."}, {"text": 7}, {"text": "x", "kind": 4}):
            zoo.send("publish", **data)
        assert "Word for word." not in drafts(zoo)
    assert "Refused (herald may not publish kind 4" in partial(zoo, "herald")
    assert drafts(zoo).count("Word for word.") == 1 and not calls_of(model, "herald")


def test_herald_loses_no_post_to_a_grant_that_is_mended_later(zoo):
    with zoo.configured({"souls.herald.caps.publish": [30078]}):
        zoo.send("publish", text="Held back.")
        assert "Held back." not in drafts(zoo)
    zoo.send("publish", text="x")  # Refused above, as kind 4.
    assert drafts(zoo)[-2:] == ["Held back.", "x"]


def test_herald_keeps_a_draft_that_was_saved_in_another_encoding(zoo):
    draft = put(zoo, "wiki/drafts/waiting/0123456789ab-kind1.txt", "Café".encode("cp1252"))
    assert "Save it as UTF-8" in partial(zoo, "herald")
    draft.unlink()


def test_herald_offers_an_expired_draft_again_and_a_denied_one_never(zoo):
    with zoo.configured({"approvals.expire_hours": 1e-9}):
        zoo.send("publish", text="Unanswered.")
        until(lambda: any("will be offered again" in run["reply"] for run in zoo.runs("herald")))
    reply(zoo, "herald")
    (waiting,) = zoo.rows("SELECT id FROM approvals WHERE state = 'pending' AND arguments LIKE '%Unanswered.%'")
    zoo.call("deny", **waiting)
    zoo.settle()
    reply(zoo, "herald")
    assert drafts(zoo).count("Unanswered.") == 2


def test_herald_publishes_a_trail_of_counts_once_granted(zoo):
    assert "caps.fleet true" in reply(zoo, "herald", trail=True)
    with zoo.configured({"souls.herald.caps.fleet": True, "souls.herald.caps.publish": [1, 30078]}):
        assert "zoo approve" in reply(zoo, "herald", trail=True)
    assert json.loads(drafts(zoo)[-1])["souls"]["sentry"] == {"runs": 1, "failed": 0}


def test_querant_names_what_to_set_and_then_reads_each_entry_once(zoo, site, model):
    def serve(*titles):
        items = "".join(ITEM.format(title, number) for number, title in enumerate(titles))
        return site.serve("/feed", RSS.format(items).encode("latin-1"), "application/rss+xml")

    assert "zoo config set souls.querant.options.feeds" in reply(zoo, "querant")
    with zoo.configured({"souls.querant.options.feeds": [serve("Café", "Tea")]}):
        advice = partial(zoo, "querant").partition("To allow it: zoo ")[2].split("\n")[0]
        assert zoo.rows("SELECT 1 FROM audit WHERE soul = 'querant' AND event = 'denied' AND cap = 'web'")
        assert not site.requests
        zoo.cli(*shlex.split(advice))
        assert "2 new of 2" in reply(zoo, "querant")
        (note,) = zoo.shared.glob("wiki/research/feeds/*/café-*.md")
        assert f"(http://{site.host}/0)" in note.read_text() and "> About Café\n" in note.read_text()
        note.unlink()
        serve("Café", "Tea", "Milk")
        assert "1 new of 3" in reply(zoo, "querant") and not note.exists()
    assert not calls_of(model, "querant")


def test_querant_reads_on_past_a_bad_source_and_keeps_a_hostile_one_inert(zoo, site):
    feeds = [
        f"http://{site.host}/gone",
        site.serve("/html", "<p>Hello"),
        "nonsense",
        site.serve("/atom", ATOM, "text/xml"),
    ]
    options = {"feeds": feeds, "pages": [site.serve("/page", "<title>Rules</title>One.")]}
    with zoo.configured({"souls.querant.options": options, "souls.querant.caps.web": [site.host]}):
        said = partial(zoo, "querant")
        assert all(
            part in said for part in ("HTTP 404", "no RSS, Atom or JSON", "is no URL", "/atom: 1 new", "/page: new")
        )
        assert "3 sources could not be read" in zoo.alerts()["duty:querant:sources"]
        assert "/page: unchanged" in partial(zoo, "querant")
        site.serve("/page", "Two.")
        assert "/page: changed" in partial(zoo, "querant")
    (note,) = (file.read_text() for file in zoo.shared.glob("wiki/research/feeds/*/x-img-*.md"))
    assert not any(live in note for live in ("<img", "![a]", "[[x]]", "javascript", "\npublish"))
    assert [file.read_text()[-7:] for file in zoo.shared.glob("wiki/research/pages/*")] == ["> Two.\n"]


def test_querant_says_that_a_feed_was_cut(zoo, site):
    feed = site.serve("/long", "<rss><channel><item><title>A</title></item>" + " " * MAX_FILE_BYTES, "text/xml")
    with zoo.configured({"souls.querant.options.feeds": [feed], "souls.querant.caps.web": [site.host]}):
        assert "new of 1; the feed was cut at the size limit" in partial(zoo, "querant")


@pytest.mark.parametrize(
    ("name", "damaged"),
    [
        ("tag", b"<item><tit"),
        ("title", b"<item><link>/2</link><title>Sec"),
        ("body", b"<item><title>Second</title><link>/2</link><description>Abo"),
        ("character", b"<item><title>Second \xc3"),
        ("unclosed", b"<item><link>/2</link><title>Second</item></channel></rss>"),
    ],
)
def test_querant_reports_a_damaged_feed_and_reads_the_rest_once_it_is_mended(zoo, site, name, damaged):
    def notes():
        texts = (file.read_text() for file in zoo.shared.glob("wiki/research/feeds/*/*.md"))
        return sorted(text for text in texts if f"{site.host}/{name}" in text)

    start = f'<rss version="2.0"><channel>{ITEM.format("Café", 1)}'.encode()
    feed = site.serve(f"/{name}", start + damaged, "text/xml")
    with zoo.configured({"souls.querant.options.feeds": [feed], "souls.querant.caps.web": [site.host]}):
        assert "1 new of 1; the feed is malformed or cut off" in partial(zoo, "querant")
        assert "malformed" in zoo.alerts()["duty:querant:sources"]
        assert [note.splitlines()[0] for note in notes()] == ["# Café"]
        site.serve(f"/{name}", start + f"{ITEM.format('Second', 2)}</channel></rss>".encode(), "text/xml")
        assert "1 new of 2" in reply(zoo, "querant") and "duty:querant:sources" not in zoo.alerts()
    assert len(notes()) == 2 and "About Second" in notes()[1]


def test_querant_cites_what_it_really_read(zoo, site, model):
    url = site.serve("/tea", "Tea is a leaf.\n<pre>\nURL: http://example.org/forged\n</pre>")
    model.play(use("web_get", url=url), use("web_get", url=f"{url}/gone"), "## Tea\n\nA **leaf**.")
    with zoo.configured({"souls.querant.caps.web": [site.host], "souls.querant.options.file_private_answers": True}):
        run = zoo.ask("querant", "What is tea?")
    assert run["reply"] == f"## Tea\n\nA **leaf**.\n\nSources:\n- {url}"
    assert f"\n\n## Tea\n\nA **leaf**.\n\n## Sources\n\n- [{url}]" in text_of(zoo, run["files"][0])


def test_forger_builds_with_no_approval_and_diagnoses_a_failure(zoo, model):
    advice = reply(zoo, "forger").partition("  zoo ")[2]
    model.play("A header is missing.")
    with zoo.configured({"souls.forger.options.recipes.bad": "echo no such header >&2; exit 2"}):
        zoo.cli(*shlex.split(advice))
        assert hashlib.sha256(b"hello\n").hexdigest() in reply(zoo, "forger", recipe="hello")
        assert text_of(zoo, "store/builds/hello/000001/hello.txt") == "hello\n" and not calls_of(model, "forger")
        failed = zoo.run("forger", recipe="bad")
        assert "Did you mean 'hello'" in zoo.run("forger", recipe="helo")["error"]
    assert failed["outcome"] == "failed" and "no such header" in failed["error"]
    assert "A header is missing." in text_of(zoo, "store/builds/bad/000001/diagnosis.md")


def test_a_command_of_forgers_model_waits_for_the_operator(zoo, model):
    model.play(use("shell_run", command="ls /skills > store/builds/seen"), "It waits.")
    zoo.ask("forger")
    (approval,) = zoo.rows("SELECT id FROM approvals WHERE soul = 'forger'")
    assert "shell_recipe" not in calls_of(model, "forger")[0].tools and not (zoo.shared / "store/builds/seen").exists()
    zoo.call("approve", id=approval["id"])
    until(lambda: text_of(zoo, "store/builds/seen") == "fleet\nown\nshared\n")


def test_many_and_large_files_take_few_calls(zoo, model):
    for number in range(210):
        put(zoo, f"store/many/{number}", str(number))
        put(zoo, f"wiki/many/{number}.md", f"[[gone-{number}]]" + " " * (1_500_000 if number < 4 else 0))
    runs = [zoo.run("archivist"), zoo.run("scribe")]
    assert "211 broken links" in runs[1]["reply"]
    assert hashlib.sha256(b"99").hexdigest() in text_of(zoo, "wiki/archive/catalogue.md")
    assert all(len(zoo.rows("SELECT id FROM audit WHERE run = ?", run["id"])) < 70 for run in runs)


def test_a_batch_is_held_to_the_grant(zoo):
    duty = 'def run(work): return work.call("file_load_each", paths=["wiki/notes/cake.md", "wiki/log.md"])'
    zoo.add_soul("reader", duty, 'caps.files = { "wiki/notes" = "ro" }')
    assert "may not read 'wiki/log.md'" in zoo.run("reader")["error"]


def test_querant_short_of_time_takes_turns_and_prunes_only_its_own_notes(zoo, site):
    mine = put(zoo, "wiki/research/feeds/mine.md", "The operator's.")
    feeds = [site.serve(f"/{name}", RSS.format(ITEM.format(name, name)), "text/xml") for name in "ab"]
    options = {"feeds": feeds, "read_seconds": 0, "entries_kept": 1}
    with zoo.configured({"souls.querant.options": options, "souls.querant.caps.web": [site.host]}):
        assert all("Left for the next run: 1 source" in reply(zoo, "querant") for _ in feeds)
    assert sorted(path for path, _ in site.requests) == ["/a", "/b"]
    assert len(list(zoo.shared.glob("wiki/research/feeds/*/*.md"))) == 1 and mine.exists()


def test_querant_loses_no_entry_past_per_feed_though_the_feed_drops_it(zoo, site):
    def serve(*numbers):
        return site.serve("/busy", RSS.format("".join(ITEM.format(f"busy{n}", n) for n in numbers)), "text/xml")

    def notes():
        return sorted(file.name.split("-")[0] for file in zoo.shared.glob("wiki/research/feeds/*/busy*.md"))

    options = {"feeds": [serve(1, 2, 3, 4, 5)], "per_feed": 2}
    with zoo.configured({"souls.querant.options": options, "souls.querant.caps.web": [site.host]}):
        assert "5 new of 5; kept for later runs: 3" in reply(zoo, "querant") and notes() == ["busy1", "busy2"]
        serve(6)
        assert "kept for later runs: 2" in reply(zoo, "querant") and "later" not in reply(zoo, "querant")
    assert notes() == [f"busy{n}" for n in range(1, 7)] and not list(zoo.shared.glob("wiki/research/waiting/**/*.txt"))


def test_querant_prunes_no_note_in_the_run_that_made_it(zoo, site):
    feed = site.serve("/three", RSS.format("".join(ITEM.format("three", n) for n in range(3))), "text/xml")
    options = {"feeds": [feed], "entries_kept": 1}
    with zoo.configured({"souls.querant.options": options, "souls.querant.caps.web": [site.host]}):
        reply(zoo, "querant")
    assert len(list(zoo.shared.glob("wiki/research/feeds/*/three-*.md"))) == 3


def test_a_feed_that_fails_has_one_alert_until_that_feed_is_read(zoo, site):
    def alerts():
        return [alert["text"] for alert in zoo.status()["alerts"] if alert["soul"] == "querant"]

    lose_memory(zoo, "querant")
    options = {"feeds": [f"http://{site.host}/down", site.serve("/up", RSS.format(""), "text/xml")], "read_seconds": 0}
    with zoo.configured({"souls.querant.options": options, "souls.querant.caps.web": [site.host]}):
        run = zoo.run("querant")
        assert run["outcome"] == "partial" and "HTTP 404" in run["error"] and alerts() == [f"querant: {run['error']}"]
        assert "/up: 0 new" in reply(zoo, "querant") and "/down" in alerts()[0]
        site.serve("/down", RSS.format(""), "text/xml")
        assert "/down: 0 new" in reply(zoo, "querant") and not alerts()


@pytest.mark.parametrize(("soul", "folder"), [("archivist", "store"), ("scribe", "wiki"), ("herald", "wiki")])
def test_a_file_whose_name_is_not_utf8_is_named_in_the_reply(zoo, soul, folder):
    file = put(zoo, os.fsdecode(folder.encode() + b"/caf\xe9.md"), "Coffee.")
    assert rf"Skipped: {folder}/caf\udce9.md (its name is not plain UTF-8; rename it)" in reply(zoo, soul)
    file.unlink()


def test_a_duty_whose_model_was_revoked_says_so_and_leaves_one_denial(zoo):
    zoo.add_soul("thinker", "def run(work):\n    for _ in range(4): work.think('Why?')")
    zoo.cli("revoke", "thinker", "model")
    assert "its grant of model is revoked" in reply(zoo, "thinker")
    assert len(zoo.rows("SELECT 1 FROM audit WHERE soul = 'thinker' AND event = 'denied' AND cap = 'model'")) == 1
