"""What editors, providers, relays and package managers say, and what a soul searches its history for."""

import json
from dataclasses import asdict

from acp import schema
from pydantic import ValidationError

from bridges.acp import prompts
from bridges.mcp.packages import download, registries
from bridges.model import login_flows, window
from bridges.nostr import relay_lists
from identities.nostr.dm import DM_RELAYS, RELAYS
from prime.dashboard import matching
from prime.history import search, sessions
from prime.importing import uses
from tests.fuzz.harness import any_json, plain_json, target, text
from tests.fuzz.targets.web import URL, URL_WORDS

BLOCKS = [
    {"type": "text", "text": "Hi."},
    {"type": "resource", "resource": {"uri": "file:///a%20b.py#L1", "text": "a\nb"}},
    {"type": "resource", "resource": {"uri": "a.pdf", "blob": "AAAA"}},
    {"type": "resource_link", "uri": "file:///a", "name": "a"},
    {"type": "image", "data": "AAAA", "mimeType": "image/png"},
]


@target(plain_json, BLOCKS, words="audio %ff %00 %2f .. ? #", size=1 << 20)
def editor_prompt(blocks):
    try:
        request = prompts.request_of(schema.PromptRequest(session_id="a", prompt=blocks).prompt)
    except ValidationError:
        return None
    return [request.text, [file.name for file in request.files]]


@target(
    plain_json,
    {"data": [{"id": "m", "context_length": 8192}]},
    {"models": [{"name": "a"}], "default_generation_settings": {"n_ctx": 4096}},
    words="slug m:latest models/m max_model_len",
    raises=(),
)
def model_list(page):
    return list(window._windows(page, "m", window._FIELDS))


@target(any_json, {"access_token": "a.e30.c", "refresh_token": "b", "interval": 2, "error": {"code": "a"}})
def sign_in_answer(body):
    answer = login_flows._Answer(200, body if isinstance(body, dict) else {})
    assert 1 <= answer.interval() <= 60
    return [answer.code, asdict(answer.tokens("earlier"))]


@target(text, "relay wss://a.invalid\nr wss://b.invalid:8/a read", words=f"r relay write {URL_WORDS}", raises=())
def relay_list(rows):
    tags = [row.split(" ") for row in rows.split("\n")]
    lists = [{"kind": kind, "created_at": 1, "tags": tags} for kind in (DM_RELAYS, RELAYS)]
    return relay_lists.listed(lists, DM_RELAYS) + relay_lists.listed(lists, RELAYS, "read")


@target(text, "https://name:password@a.invalid:8/simple", words=URL_WORDS)
def registry_url(url):
    return [bare := registries._bare(url), download._entry(bare)]


@target(
    text,
    f'# A note.\ncurl -H "Authorization: Bearer $A_KEY" {URL} -d @a "$A_URL/b"\nos.environ["A_KEY"]\n',
    words=["curl ", " -H ", " -u ", "$A_KEY", "${A_URL}", "\\\n", "'", '"', " ", "\n", *URL_WORDS.split()],
    raises=(),
    size=uses.MAX_SCRIPT_BYTES,
)
def job_script(script):
    return asdict(uses._of_script(script, {"A_KEY": "abcdefgh12345", "A_URL": URL}))


@target(text, 'café "the plan" NOT 東京 OR a*', words=['"', "NOT ", " ", "の", "́", "ﷺ"], size=2000)
def history_query(query):
    found = search.search([(1, json.dumps([{"role": "user", "content": f"{query} and more"}]))], query)
    return [found, [*map(sorted, sessions._terms(query))], matching.words_in(query)]
