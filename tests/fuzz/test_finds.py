"""What the fuzzers have found. Each input goes through its target, with all that the harness asks of one."""

import math
from types import SimpleNamespace

import pytest

from prime.backup import mirror
from prime.backup.archive import LABEL
from prime.importing.profile import read_profile
from souls.roster.querant import reading
from tests.fuzz.harness import as_bytes, run, targets
from tests.fuzz.targets.backups import KEY
from tests.fuzz.targets.signals import kapnetd
from tests.fuzz.targets.web import RSS
from zoolib.errors import MAX_MESSAGE_CHARS, ZooError

TARGETS = targets()
MARKDOWN_READERS = ["telegram-markdown", "terminal-markdown", "readable-markdown", "wiki-page", "wiki-duties"]
HUGE = "0x" + "f" * 4000


def changed(name, old, new):
    seed = next(seed for seed in TARGETS[name].seeds if old.encode() in seed)
    return name, seed.replace(old.encode(), new.encode(), 1)


def name_of(value):
    return value if isinstance(value, str) and value in TARGETS else ""


REFUSED = [
    ("yaml-text", '"\\ud800"', "cannot be read"),
    ("yaml-text", HUGE, "more than 1,000 digits"),
    ("yaml-text", "1:" * 100_000 + "1", "more than 1,000 digits"),
    ("yaml-text", "[" * 100_000, "32 levels"),
    ("yaml-text", "- a\n" * 10_001, "10,000 values"),
    ("zoo-toml", f"format = {HUGE}", "64 bits"),
    ("zoo-toml", "a." * 400_000 + "a = 1", "32 levels"),
    ("zoo-toml", "a = " + "[" * 200 + "]" * 200, "32 levels"),
    ("rl-task", "a = " + "9" * 5000, "not valid TOML"),
    ("schedule", "9" * 20_000, "is no schedule"),
    (*changed("zoo-tables", "Europe/", "a/" * 2000), "timezone"),
    ("config-set", "a." * 4000 + "a\n1", "32 levels"),
    ("control-request", {"method": "ask", "params": {"self": 1}}, "no such argument"),
    ("web-url", "http://example.org..", "is no URL"),
    (*changed("backup-manifest", '"private"', '"\\ud800"'), "surrogate"),
    (*changed("direct-message", '"created_at": 1767225600', '"created_at": true'), "holds no event"),
    ("web-url", "http://[2001:db8::%é]/", "is no URL"),
    ("tool-arguments", ["fleet_mail", {"after": "9" * 20}], "too large"),
    ("tool-arguments", ["fleet_activity", {"days": 1, "until": "inf"}], "finite"),
    ("file-calls", [["file_walk", {"path": "wiki", "skip": 2**63 - 1}]], "skip"),
    ("feed", f'<!DOCTYPE rss [\n<!ENTITY a "{"a" * 9000}">\n]>\n<rss><channel><title>{"&a;" * 9000}', "entities"),
    ("zoo-tables", {"paths": {"logs": "a\0"}}, "u0000"),
    (*changed("backup-key", '"YQ=="', "1"), "is damaged"),
    (*changed("backup-key", '"YQ=="', '"Y"'), "is damaged"),
    ("backup-members", [["zoo-backup.json", "[" * 4000, {}]], "is damaged"),
    (*changed("http-signature", "host date", "host date" + " signature" * 6000), "twice"),
    ("zoo-tables", {"souls": {"querant": {"aliases": 1}, "sage": {}}}, "aliases: a list is written"),
    ("excel-file", '<row><c r="XFD1"><v>1</v></c></row>' * 2000, "with its empty cells"),
    ("mcp-json", '{"a' + '\\"' * 120_000, "not valid JSON"),
    ("v4a-patch", "*** Move to: a\n*** End Patch", "must follow"),
]
ACCEPTED = [
    *((name, "*a " * 650 + "a* " * 650) for name in MARKDOWN_READERS),
    changed("hermes-import", "a.invalid/bot", "a.invalid:${KEY}/bot"),
    changed("sign-in-answer", '"interval": 2', '"interval": ' + "9" * 400),
    changed("browser-tree", "[box=1", "[box=" + "1" * 5000),
    changed("git-config", "hooksPath = hooks", "hooksPath = a\0b"),
    changed("web-response", "=utf-8''koi8", "=%00''koi8"),
    changed("web-response", "=utf-8''koi8", "=a; charset*0=koi8"),
    changed("feed", '<link href="a"/>', "<link <a>"),
    changed("feed", "<guid>", "<summary_detail>a</summary_detail><guid>"),
    changed("feed", "<rss", "\n" * 200_000 + "<rss"),
    changed("kapnet-answer", '"mark": [1', f'"mark": ["{"9" * 20}"'),
    ("persona-file", "<!--" * 16_000),
    ("hermes-agent-config", "a: b://" + ":" * 200_000 + "@" * 50_000 + "\n\n c"),
    ("memory-file", "Use UTC.\n\n" + "#\n\n" * 20_000),
    ("transcript", [{"role": "tool", "content": '["\\ud800"]'}]),
    ("store-catalogue", '["a", 1, 2, "b", false, ""]\n["\\ud800", 1, 2, "b", false, ""]\n' + "[" * 5000),
]


@pytest.mark.parametrize(("name", "untrusted", "why"), REFUSED, ids=name_of)
def test_it_is_refused_for_its_cause(name, untrusted, why):
    target, data = TARGETS[name], as_bytes(untrusted)
    with pytest.raises(target.raises, match=why):
        target.function(target.form(data))


@pytest.mark.parametrize(("name", "untrusted"), ACCEPTED, ids=name_of)
def test_it_is_read(name, untrusted):
    assert TARGETS[name].attempt(as_bytes(untrusted))


def test_an_error_can_be_stored_whatever_it_quotes():
    message = str(ZooError(f"a.toml: \ud800{'x' * 10**6}: no such setting"))
    assert len(message) == MAX_MESSAGE_CHARS
    assert message.startswith("a.toml: \\ud800x") and message.endswith("x: no such setting")


def test_the_dashboard_refuses_an_argument_named_self():
    assert TARGETS["dashboard-address"].attempt(b"api/read/runs?self=1") is False


@pytest.mark.parametrize("password", ["a[b", "a#b", "a?b", "a@b"])
def test_a_registrys_password_is_taken_out_though_it_is_not_quoted(password):
    bare, _ = TARGETS["registry-url"].attempt(f"https://name:{password}@a.invalid/@b".encode())
    assert bare == "https://a.invalid/@b"


@pytest.mark.parametrize(
    ("name", "event"),
    [
        ("model-chunks", {"choices": [{"error": [math.inf]}]}),
        ("model-chunks", {"choices": [{"delta": {"reasoning_details": [{"a": math.nan}]}}]}),
        ("model-chunks", {"choices": [{"delta": {"tool_calls": [{"function": {"arguments": {"a": math.nan}}}]}}]}),
        ("model-chunks", {"choices": [{"delta": {"tool_calls": [{"extra_content": {"a": math.nan}}]}}]}),
        (
            "model-message-events",
            {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "input": [math.nan]}},
        ),
        ("model-response-events", {"type": "error", "error": math.inf}),
    ],
)
def test_a_number_that_is_not_finite_is_the_providers_fault(name, event):
    assert TARGETS[name].attempt(as_bytes([event])).startswith("the model m ")


def test_yaml_joins_the_two_escapes_of_one_character():
    assert TARGETS["skill-file"].attempt(b'---\ndescription: "\\ud83d\\ude00"\n---\n')["description"] == "😀"


def test_a_message_that_is_dated_nan_does_not_pass_for_fresh():
    _, message = changed("chat-message", '"written": "1"', '"written": "nan"')
    assert TARGETS["chat-message"].attempt(message) is None


def test_an_env_file_that_would_take_minutes_is_left_with_its_reason(tmp_path):
    (tmp_path / ".env").write_text("A=b" + " " * 200_000 + "c")
    assert "500 spaces in a row" in read_profile(tmp_path).left[".env"]


def test_a_mirror_that_nests_without_end_is_no_backup():
    blobs = {LABEL: b"[" * 4000, mirror.MANIFEST: KEY.seal(b"[" * 4000)}
    repository = SimpleNamespace(files=lambda commit: {path: path for path in blobs})
    tree = mirror.Tree(repository, SimpleNamespace(read=blobs.get), "commit")
    with pytest.raises(ZooError, match="no backup"):
        tree.owner()
    with pytest.raises(ZooError, match="is damaged"):
        tree.entries(KEY)


def test_kapnetd_names_an_argument_that_it_cannot_take():
    answer = run(kapnetd()._reply(b'{"op": "status", "self": 1}'))
    assert answer["error"] == "self: there is no such argument"


@pytest.mark.parametrize(
    "page",
    [("|a" * 250 + "\n" + "|-" * 250 + "\n" + "a\n" * 250 + "\n") * 80, f"[r]: /{'a' * 60_000}\n\n" + "[r] " * 100],
    ids=["cells", "references"],
)
def test_a_wiki_page_that_would_swell_stays_small(page):
    tree = TARGETS["wiki-page"].attempt(page.encode())
    assert 0 < len(str(tree)) < 3 * len(page)


def test_a_feed_that_takes_too_long_is_given_up(monkeypatch):
    monkeypatch.setattr(reading, "PARSE_SECONDS", 0)
    with pytest.raises(ZooError, match="not read in 0 s"):
        reading._parse(RSS.encode(), "")
