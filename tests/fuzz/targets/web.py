"""What remote hosts send: pages, feeds, a model's stream, MCP and ActivityPub. Nothing here opens a connection."""

import gzip
import json
import re
import time
from base64 import b64encode
from contextlib import suppress
from dataclasses import astuple
from datetime import UTC, datetime
from email.utils import formatdate
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import httpx
from mcp import McpError, types
from pydantic import ValidationError
from starlette.requests import Request

from bridges.activitypub import signatures
from bridges.activitypub.documents import MEDIA_TYPE, PUBLIC, Site
from bridges.activitypub.exchange import MAX_DOCUMENT_BYTES, Actor
from bridges.activitypub.inbox import Inbox
from bridges.activitypub.listener import claims
from bridges.activitypub.listener.activities import read_activity
from bridges.activitypub.listener.actors import Actors
from bridges.activitypub.listener.reading import Answer
from bridges.activitypub.questions import Questions
from bridges.activitypub.settings import ActivityPubSettings
from bridges.activitypub.store import FediverseStore
from bridges.authority import credentials
from bridges.host import fetch, hosts
from bridges.mcp import capability as mcp_capability
from bridges.mcp.worker import session as mcp_session
from bridges.mcp.worker import versions as mcp_versions
from bridges.model import thinking, upstream
from bridges.model.apis import DIALECTS
from bridges.model.faults import Cause, Fault, numbers_in
from bridges.model.prices import Usage
from bridges.model.window import stated_in
from bridges.web import pages
from identities.secrets import Mask
from prime.dashboard import guard
from prime.dashboard.access import Token
from prime.deploy.firewall import Firewall
from souls.markup import split_menus, to_markdown
from souls.roster.querant import reading
from tests.fuzz.harness import NOW, OURS, any_json, plain_json, run, target, text
from tests.fuzz.targets.signals import CLOCK, database, undone
from zoolib.errors import ZooError
from zoolib.folder import split
from zoolib.text import visible

URL = "https://example.org/a/b"
JSON_FEED = '{"version": "https://jsonfeed.org/version/1", "items": [{"id": 1, "url": "/a", "content_html": "<p>A"}]}'
CODE = re.compile(r"(`{3,})\n.*?\1", re.DOTALL)
URL_WORDS = "http:// https:// *. * : :0 :80 :65536 [ ] [::1] @ xn-- . %2e %25 # ? \\ 127.0.0.1 0x7f ::ffff: ß 。"
HTML = """<!doctype html><html><meta charset="latin1"><title>T</title><script>a<b</script><h1>A &amp; &#233;</h1>
<ul><li><a href="../c?d#e" class=x>link</a></ul><pre> a\n b</pre><!-- c --><svg><p>no</svg><br/>end"""
HTML_WORDS = [
    *"< </ <! <? <![ <!-- --> > <a <p> <pre> <script> </script> <title> & &# &#x ; = \" ' / ;base64, charset=".split(),
    *"utf-16 utf-7 cp037 cp65001 idna iso2022_jp http://[ <![CDATA[ ]]>".split(),
    *(" a=", "<a href='", "<a "),
]
RSS = """<?xml version="1.0"?><rss version="2.0"><channel><title>T</title><item><title>A</title><guid>1</guid>
<link>/a</link><pubDate>Thu, 01 Jan 2026 00:00:00 GMT</pubDate><description>&lt;p&gt;B</description></item>
</channel></rss>"""
ATOM = """<feed xmlns="http://www.w3.org/2005/Atom" xml:base="https://example.org/"><entry><id>1</id><link href="a"/>
<title type="html">A</title><updated>2026-01-01T00:00:00Z</updated><author><name>N</name></author>
<content type="xhtml"><div><p>B</p></div></content></entry></feed>"""
FEED_WORDS = [
    *(f"<{end}{name}>" for end in ("", "/") for name in "item entry title link id content summary author".split()),
    *"<image> <width> <source> <category> <enclosure> <georss:point> <gml:pos> <newLocation> <cloud> <email>".split(),
    *"<itunes:keywords> <media:content> <contributor> <name> <url> <textinput> <tags> <generator> <license>".split(),
    *(f"<{key}>a</{key}>" for key in "title_detail summary_detail links link href tags content guid updated".split()),
    *(f'<{key} value="a" type="b"/>' for key in "title_detail summary_detail links id published".split()),
    "\n",
    *"&#xD800; &#0; &#99999999999; &a; <![CDATA[ ]]> <!-- <![ <? http://[ & <".split(),
    *(' mode="base64"', ' type="image/png"', '<!DOCTYPE rss [\n<!ENTITY a "aaaaaaaa">\n]>'),
]
CALL = {"index": 0, "id": "c", "function": {"name": "file_read", "arguments": '{"path"'}}
CHUNKS = [
    {"choices": [{"delta": {"content": "Hi", "reasoning": "Hm"}}]},
    {"choices": [{"delta": {"tool_calls": [CALL]}, "finish_reason": "tool_calls"}]},
    {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2, "total_tokens": 5}},
]
SITE = Site("https://zoo.example.org")
US, THEM = SITE.actor("herald"), Actor(id=f"{URL}/them", inbox=f"{URL}/inbox", shared_inbox=f"{URL}/inbox")


@target(text, "*.example.org:8080", "[::1]", "bücher.example.", words=URL_WORDS, raises=ValueError)
def host_entry(written):
    place = hosts.parse_entry(written)
    assert hosts.parse_entry(str(place)) == place and place.covers(place)
    return place


@target(text, "https://Example.org.:8443/a?b#c", "http://[2001:db8::1]/", "http://bücher.example", words=URL_WORDS)
def web_url(untrusted):
    url = hosts.parse_url(untrusted)
    place = hosts.place_of(url)
    assert hosts.covers([place.entry], place), "the grant that the refusal proposes does not help"
    assert not hosts.covers(["only.example"], place) or place.host == "only.example"
    if origin := credentials.origin_of(str(url)):
        assert hosts.place_of(hosts.parse_url(origin)) == place, "a secret would go to another host"
    return str(url)


@target(text, "wss://relay.example.org:444/", "example.org:8080", words=URL_WORDS, raises=())
def firewall_rule(written):
    firewall = Firewall()
    firewall.allow_url(written, "why")
    firewall.allow_grant(written, "why")
    rules = [rule for rule, _ in firewall.rules()]
    assert all(re.fullmatch(r"[a-z0-9 =.:-]+", rule) for rule in rules), "a shell in dom0 reads this"
    return rules


@target(bytes, HTML, HTML.encode("utf-16"), words=HTML_WORDS, size=fetch.MAX_BODY_BYTES)
def web_page(body):
    found, menus = (to_markdown(part, URL) for part in split_menus(pages._plain_text(URL, "text/html", body)))
    assert visible(text := found.text + menus.text) == text and "\n" not in found.title
    return list(found)


class _Blocks(httpx.AsyncByteStream):
    def __init__(self, body):
        self._body, self._step = body, max(7, len(body) // 500)

    async def __aiter__(self):
        for start in range(0, len(self._body), self._step):
            yield self._body[start : start + self._step]


def response(data):
    """From a status line, headers and a body."""
    head, _, body = data.partition(b"\n\n")
    status, *lines = head[: 64 << 10].split(b"\n")
    headers = [line.partition(b": ")[::2] for line in lines]
    return httpx.Response(
        int(status) if re.fullmatch(rb"\d{3}", status) else 200, headers=headers, stream=_Blocks(body)
    )


HEADER_WORDS = ["\ncontent-encoding: gzip", ", gzip", "deflate", "; charset=", "*=", "''", '"', "\nretry-after: "]


@target(
    bytes,
    b"200\ncontent-type: text/html; charset=utf-8\ncontent-encoding: gzip\n\n" + gzip.compress(HTML.encode(), mtime=0),
    b"200\ncontent-type: text/plain; charset*=utf-8''koi8-r\n\nplain",
    words=HEADER_WORDS,
)
def web_response(data):
    transport = httpx.MockTransport(lambda request: response(data))
    with patch.object(httpx, "AsyncHTTPTransport", lambda verify: transport):
        answer = run(fetch.get(httpx.URL("http://page.invalid/"), ["127.0.0.1"], {}))
    assert len(answer.body) <= fetch.MAX_BODY_BYTES
    return pages._plain_text(URL, answer.content_type, answer.body)


@target(bytes, RSS, ATOM, JSON_FEED, words=FEED_WORDS, size=fetch.MAX_BODY_BYTES)
def feed(untrusted):
    written, fetched = {}, {"url": URL, "content_type": "", "base64": b64encode(untrusted), "cut": False}

    def call(method, **arguments):
        if method == "file_write":
            assert all(len(step.encode()) <= 255 for step in split(arguments["path"]))
            assert arguments["path"].startswith(reading.RESEARCH) and "<" not in CODE.sub("", arguments["text"])
            written[arguments["path"]] = arguments["text"]
        return {"web_download": fetched, "file_walk": []}.get(method)

    now = datetime.fromtimestamp(NOW, UTC)
    with patch.object(reading, "time", SimpleNamespace(monotonic=lambda: time.process_time() * 40)):  # Less patient.
        try:
            reading.read_feed(SimpleNamespace(call=call, name="querant", now=now, options={"per_feed": 25}), URL)
        except ZooError:
            if not written:  # A damaged feed is reported after its whole entries are stored.
                raise
    return written


def read_events(api, events):
    reply = DIALECTS[api].reply(lambda id: id == "taken")
    try:
        for event in events if isinstance(events, list) else [events]:
            reply.add(json.dumps(event).encode())
    except Fault as fault:
        return str(fault.error("m", "model"))
    assert len({call.id for call in reply.calls} - {"taken"}) == len(reply.calls)
    assert min(astuple(reply.usage or Usage())[:4]) >= 0
    return [reply.text, reply.state(), [call.as_json() for call in reply.calls]]


@target(any_json, CHUNKS, [{"choices": [{"message": {"content": "Hi", "tool_calls": [CALL]}}]}], words="error usage")
def model_chunks(chunks):
    return read_events("chat", chunks)


@target(
    any_json,
    [
        {"type": "message_start", "message": {"usage": {"input_tokens": 9, "cache_read_input_tokens": 3}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"signature": "s"}},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "id": "a", "name": "n"}},
        {"type": "content_block_delta", "index": 1, "delta": {"partial_json": "{}"}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 2}},
    ],
    words="error message content text redacted_thinking taken",
)
def model_message_events(events):
    return read_events("messages", events)


@target(
    any_json,
    [
        {"type": "response.output_text.delta", "delta": "Hi"},
        {"type": "response.output_item.done", "item": {"type": "reasoning", "encrypted_content": "e", "summary": []}},
        {"type": "response.output_item.done", "item": {"type": "function_call", "call_id": "a", "name": "n"}},
        {"type": "response.completed", "response": {"status": "completed", "usage": {"input_tokens": 9}}},
    ],
    words="error failed incomplete incomplete_details output content refusal output_text taken",
)
def model_response_events(events):
    return read_events("responses", events)


@target(
    bytes,
    "200\ncontent-type: text/event-stream\n\n: hi\n" + "".join(f"data: {json.dumps(c)}\r\n\r\n" for c in CHUNKS),
    '200\n\n{"choices": [{"message": {"content": "Hi"}}]}',
    "429\nretry-after: Thu, 01 Jan 2026 00:00:00 GMT\n\nslow down",
    words=[*HEADER_WORDS, "data:", "data: [DONE]", "\n", "nan", "-0000", "+9999"],
    size=upstream.MAX_LINE_BYTES,
)
def model_stream(data):
    client = httpx.AsyncClient(transport=httpx.MockTransport(lambda request: response(data)), trust_env=False)
    reply = DIALECTS["chat"].reply(bool)
    try:
        run(upstream.post(client, "http://model.invalid/v1", {}, {}, reply, len, lambda: (60, Cause.STALL)))
    except Fault as fault:
        assert fault.retry_after is None or 0 <= fault.retry_after <= 86400
        return [str(fault.error("m", "model")), stated_in(fault), numbers_in(fault)]
    return thinking.split(reply.text)


@target(
    any_json,
    {
        "tools": [{"name": "a.b", "inputSchema": {"properties": {"q": {"type": "integer"}}, "required": ["q"]}}],
        "content": [{"type": "text", "text": "a"}, {"type": "resource_link", "name": "n", "uri": URL}],
        "arguments": {"q": 1},
    },
    {"tools": [], "content": [], "structuredContent": {"a": 1}},
    words="additionalProperties patternProperties description image",
    raises=(),
)
def mcp_answer(value):
    wire, found = json.dumps(value), []
    try:
        listed, result = (kind.model_validate_json(wire) for kind in (types.ListToolsResult, types.CallToolResult))
    except ValidationError:
        return None
    for tool in listed.tools:
        if defined := (taken := mcp_session._listed(tool)) and taken.definition:
            assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", mcp_capability.method_name(f"server/{tool.name}"))
            if isinstance(arguments := value.get("arguments"), dict):
                found += [defined, ascii(mcp_capability._fault_in(arguments, defined["parameters"]))]
    return [*found, mcp_session._outcome(result).text]


@target(
    plain_json,
    {"code": -32022, "message": "No.", "data": {"supported": ["2026-07-28"]}},
    {"code": -32600, "message": "Unsupported protocol version; use 2027-01-01."},
    raises=ValueError,
)
def mcp_refusal(value):
    told = mcp_versions.mismatch(McpError(types.ErrorData.model_validate(value)))
    assert len(str(told)) < 300, "it quotes the server"
    return told and str(told)


@target(
    text,
    f'date: {formatdate(NOW, usegmt=True)}\ndigest: SHA-256={signatures.digest_of(b"{}")}\nsignature: keyId="{URL}#k",'
    f'expires={NOW + 9},headers="(request-target) host date digest (expires)",signature="AAAA"',
    words=[",", '="', "signature ", "date ", "(created)", "created=", "+9999", "\n"],
)
def http_signature(head):
    headers = dict(line.partition(": ")[::2] for line in head.split("\n"))
    claim = claims.claim_of(claims.Request("POST", "/inbox", headers, b"{}"), SITE.host, NOW)
    assert len(claim.text) <= 4 * len(head) + 1000, "a small request makes a large text"
    assert not claim.is_by(head)
    return claim.key_id


@target(
    plain_json,
    {"id": THEM.id, "inbox": THEM.inbox, "endpoints": {"sharedInbox": THEM.inbox}}
    | {"publicKey": [{"id": f"{THEM.id}#k", "publicKeyPem": "pem"}]},
    words=f"owner {URL_WORDS}",
    size=MAX_DOCUMENT_BYTES,
)
def fediverse_actor(document):
    async def get(url):
        return Answer(200, MEDIA_TYPE, json.dumps(document).encode())

    actor = run(Actors(CLOCK)._look_up(f"{THEM.id}#k", get)).actor
    assert {hosts.parse_url(url).host for url in (actor.id, actor.inbox, actor.shared_inbox)} == {"example.org"}
    return actor.model_dump()


@cache
def posts():
    store = FediverseStore(database())
    poll = {"id": "poll", "soul": "herald", "run": 1, "published": NOW, "text": "?", "closes": NOW + 60}
    database().insert("ap_posts", **poll, choices='["yes", "no"]')
    return store


def activity(type, object):
    return {"id": f"{THEM.id}/1", "actor": THEM.id, "type": type, "to": [US, PUBLIC], "object": object}


@target(
    plain_json,
    activity("Follow", US),
    activity("Create", {"type": "Note", "name": "yes", "inReplyTo": SITE.object("poll")}),
    activity("Create", {"id": f"{THEM.id}/n", "type": "Question", "content": "<p>Why?", "oneOf": [{"name": "a"}]}),
    words="Undo Delete Follow Question Note cc attributedTo anyOf content <a &#",
    size=MAX_DOCUMENT_BYTES,
)
def fediverse_activity(value):
    effects = []

    def note(*what):
        effects.append([each.as_json() if hasattr(each, "as_json") else each for each in what])

    recorder = SimpleNamespace(record=note, submit=note, enqueue=note, live=lambda *_: True)
    settings = ActivityPubSettings(url=SITE.origin, actors={"herald": {"askers": [THEM.id]}}, questions_per_hour=1)
    questions = Questions(None, CLOCK, None, Mask(), OURS, None, recorder, None, recorder, posts())
    inbox = Inbox(lambda: settings, database(), CLOCK, recorder, None, posts(), recorder, questions)
    with undone():
        inbox.take(read := read_activity(SITE, "herald", THEM, value, is_asker=True))
        done = len(effects)
        with suppress(ZooError):
            inbox.take(read)
    assert len(effects) == done, "an activity that is sent again acts again"
    return effects


TOKEN = Token("t" * 64)


@target(
    bytes,
    f"/api/status\nhost: localhost:80\norigin: http://localhost:80\nauthorization: Bearer {TOKEN.whole}",
    f"/api/status\nhost: [::1]\ncookie: a=b; {TOKEN.cookie_name}={TOKEN.cookie}\nauthorization: {TOKEN.page_key}",
    words=["/metrics", "/static/", "\nhost: ", "\ncookie: ", ";", '"', "\\377", "@"],
    raises=(),
)
def dashboard_request(head):
    path, *lines = head.split(b"\n")
    scope = {"type": "http", "path": text(path), "headers": [line.partition(b": ")[::2] for line in lines]}
    is_let_in = guard.refusal(Request(scope), TOKEN) is None
    if is_let_in and path.startswith(b"/api/"):
        assert TOKEN.whole.encode() in head or TOKEN.page_key.encode() in head
    return is_let_in
