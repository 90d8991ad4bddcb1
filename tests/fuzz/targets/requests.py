"""Whole requests to the proxy, the fediverse's listener, the dashboard and the control socket. None opens a port."""

import asyncio
import atexit
import gzip
import inspect
import json
import socket
import ssl
from base64 import b64encode
from contextlib import suppress
from email.utils import formatdate
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import h11
import httpx

from bridges.activitypub import exchange, signatures
from bridges.activitypub.documents import MEDIA_TYPE
from bridges.activitypub.listener.actors import read_finger
from bridges.activitypub.listener.claims import Claim
from bridges.activitypub.listener.reading import Answer, Reading
from bridges.activitypub.listener.routes import Routes
from bridges.authority.credentials import Credential, Credentials
from bridges.authority.echoes import Echoes
from bridges.host import fetch, hosts, web_rules
from bridges.host.paths import Home
from bridges.host.worker_calls import WorkerCall
from bridges.network import git, upstream
from bridges.network.connection import Connection, Shared
from bridges.network.peer import Peer
from bridges.network.policies import ListPolicy
from bridges.network.spool import Spool
from bridges.network.tally import Tally
from bridges.web.reach import Reach
from prime.control.server import ControlServer
from prime.dashboard.app import make_app
from prime.dashboard.routes import every_route
from prime.dashboard.service import Dashboard
from prime.home.setup import initialise
from tests.fuzz.harness import NOW, plain_json, run, scratch, target, text
from tests.fuzz.targets.signals import CLOCK
from tests.fuzz.targets.web import SITE, THEM, URL_WORDS, US, activity
from tests.support.wired import service, wired
from zoolib.errors import ZooError

HTTP_WORDS = [
    *(f"\r\n{name}: " for name in "Host Content-Length Content-Type Content-Encoding Upgrade Range".split()),
    *("\r\nTransfer-Encoding: chunked", "\r\nExpect: 100-continue", "\r\nConnection: close", "\r\n\r\n", " HTTP/1.0"),
    *f"HEAD CONNECT OPTIONS POST 100 101 204 304 401 gzip {URL_WORDS}".split(),
]
SECRET = "s3cret/token-1234"
SCOPE = ["a.invalid", "POST a.invalid/notes/*", "POST a.invalid/r/git-receive-pack"]
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nHi"
PUSH = git._line(b"%s %s refs/heads/a\0side-band push-options" % (b"0" * 40, b"1" * 40)) + b"00000005a0000PACK"


def message(start, body=b"", **headers):
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"{start}\r\n{lines}Content-Length: {len(body)}\r\n\r\n".encode() + body


def post(path, body, kind):
    return message(f"POST {path} HTTP/1.1", body, Host="a.invalid", Content_Type=kind)


class _End(socket.socket):
    """An end of a socket pair that passes for TCP."""

    def setsockopt(self, *_):
        pass

    def getsockname(self):
        return "127.0.0.1", 80


def _talking(said, talks):
    """Give a socket whose other end says this, and then listens."""
    ours, theirs = socket.socketpair()
    ours.setblocking(False)

    async def talk():
        loop, heard = asyncio.get_running_loop(), bytearray()
        with ours, suppress(OSError):
            await loop.sock_sendall(ours, said)
            ours.shutdown(socket.SHUT_WR)
            while block := await loop.sock_recv(ours, 1 << 16):
                heard += block
        return bytes(heard)

    talks.append(asyncio.ensure_future(talk()))
    return _End(fileno=theirs.detach())


async def _through_proxy(request, answer):
    """Give what the program heard, and then what each server heard."""

    async def resolve(host):
        assert host == "a.invalid", "a host that is not granted was looked up"
        return ["127.0.0.1"]

    async def dial(place, addresses):
        assert len(talks) < 1000, "it dials without end"
        return Peer(_talking(answer, talks), place.entry, h11.CLIENT), addresses[0]

    talks, credentials = [], Credentials(CLOCK)
    credentials.load(Credential("A", "http://a.invalid", "web", "").entries([SECRET]))
    policy = ListPolicy(Reach(SCOPE, "sage", "with {}"), SimpleNamespace(record=lambda *_: None))
    authority = SimpleNamespace(context=lambda host: ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    (repositories := git.Repositories()).note(
        f"http://a.invalid/r/info/refs?service={git.PUSH}", 200, f"application/x-{git.PUSH}-advertisement"
    )
    shared = Shared(policy, Tally(policy, CLOCK), repositories, authority, credentials, Spool(scratch("spool")), bool)
    with (
        patch.multiple(fetch, resolve=resolve, trust=lambda: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)),
        patch.object(hosts, "is_public", bool),
        patch.object(upstream, "_dial", dial),
    ):
        try:
            await Connection(_talking(request, talks), shared).serve()
        finally:
            heard = await asyncio.gather(*talks)
    return heard


@target(
    bytes,
    message("GET http://a.invalid/a?b=c HTTP/1.1", Host="a.invalid", Accept_Encoding="gzip"),
    b"CONNECT a.invalid:80 HTTP/1.1\r\nHost: a.invalid\r\n\r\nGET /a HTTP/1.1\r\nHost: a.invalid\r\n\r\n",
    b"POST /notes/a HTTP/1.1\r\nHost: a.invalid\r\nTransfer-Encoding: chunked\r\n\r\n3\r\na=b\r\n0\r\n\r\n",
    post("/notes/a", b'--b\r\nContent-Disposition: form-data; name="a"\r\n\r\nc\r\n--b--', "multipart/a; boundary=b"),
    post("/graphql", b'{"query": "{a}"}', "application/json"),
    post("/r/git-receive-pack", PUSH, f"application/x-{git.PUSH}-request"),
    words=[*HTTP_WORDS, "_method=", "\r\nX-HTTP-Method: ", "/../", "\x16", "0000"],
    raises=(),
)
def proxy_request(request):
    told, *sent = run(_through_proxy(request, OK))
    for each in filter(None, sent):
        (server := h11.Connection(h11.SERVER, 1 << 20)).receive_data(each)
        if not each.startswith(b"\x16"):  # Or it began TLS.
            head = server.next_event()
            assert dict(head.headers)[b"host"].rstrip(b".:0123456789") == b"a.invalid"
            is_granted = head.target.startswith((b"/notes/", b"/r/", b"/graphql")) or b"%" in head.target
            assert head.method.decode() in web_rules.READS or (head.method == b"POST" and is_granted)
    return told.endswith(b"Hi") and [*map(text, sent)]


@target(
    bytes,
    message(f"HTTP/1.1 200 {SECRET}", f"a {SECRET} b".encode(), X_Echo=SECRET),
    message("HTTP/1.1 200 OK", gzip.compress(SECRET.encode(), mtime=0), Content_Encoding="gzip"),
    b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nHi\r\n0\r\nA: b\r\n\r\n",
    words=[*HTTP_WORDS, SECRET, "\r\nWWW-Authenticate: Basic"],
    raises=(),
)
def proxy_answer(answer):
    told, *sent = run(_through_proxy(message("GET /a HTTP/1.1", Host="a.invalid"), answer))
    assert SECRET.encode() in sent[0] and SECRET.encode() not in told
    assert told.startswith(b"HTTP/1.1 "), "the program is not told what went wrong"
    return told.startswith(b"HTTP/1.1 200") and text(told)


@target(bytes, f"a {SECRET[:5]}|{SECRET[5:]} b", words=[SECRET, SECRET[:4], "|", b64encode(SECRET.encode())], raises=())
def echoed_secret(data):
    echoes, whole = Echoes([SECRET], keep_length=True), data.replace(b"|", b"")
    masked = b"".join(map(echoes.feed, data.split(b"|"))) + echoes.flush()
    assert len(masked) == len(whole) and SECRET.encode() not in masked.lower()
    return text(masked)


@target(bytes, PUSH, words=["0000", "0004", "0005a", "000dshallow a", "PACK"], raises=(), size=git.MAX_COMMAND_BYTES)
def git_push(body):
    push = git.Push.parse(body)
    assert not push or git.Push.parse(push.commands) == push, "an approval would cover another push"
    return push and [push.shown(), push.refusal("No.").hex()]


@target(text, "POST *.example.org:8080/a/*/%7e", "example.org", words=f"GET /* /.. ; {URL_WORDS}", raises=ValueError)
def web_rule(written):
    rule = web_rules.parse_rule(written)
    assert web_rules.parse_rule(str(rule)) == rule and rule.covers(rule)
    return str(rule)


def _as_prime(stream, answers):
    """Answer the listener's calls. Each argument and result passes the checks that it would on the pipe."""
    blocks = (stream[at : at + 4096] for at in range(0, len(stream), 4096))
    key = {"id": f"{THEM.id}#k", "publicKeyPem": "pem"}
    actor = Answer(200, MEDIA_TYPE, json.dumps({"id": THEM.id, "inbox": THEM.inbox, "publicKey": key}).encode())

    async def call(self, other, arguments):
        self._checked(self._takes, self._takes.dump_python(arguments, mode="json"))
        if self is exchange.RECEIVE:
            return b64encode(next(blocks, b""))
        answers[1] = actor
        return {exchange.LOOK_UP: 1, exchange.AUTHOR: "herald", exchange.IS_ASKER: True}.get(self)

    return patch.object(WorkerCall, "call", call)


def _signed(start, body=b""):
    signature = f'keyId="{THEM.id}#k",headers="(request-target) host date digest",signature="AAAA"'
    date, digest = formatdate(NOW, usegmt=True), f"SHA-256={signatures.digest_of(body)}"
    return message(f"{start} HTTP/1.1", body, Host=SITE.host, Date=date, Digest=digest, Signature=signature)


@target(
    bytes,
    _signed("POST /actor/herald/inbox", json.dumps(activity("Follow", US)).encode()),
    _signed("GET /actor/herald/outbox/12"),
    _signed("HEAD /object/a/create"),
    message(f"GET /.well-known/webfinger?resource=acct:herald@{SITE.host} HTTP/1.1", Host=SITE.host),
    words=[*HTTP_WORDS, "/end", "/followers", "%ff", "%00", "&", "#k"],
    raises=(),
)
def fediverse_request(request):
    with _as_prime(request, answers := {}), patch.object(Claim, "is_by", lambda *_: True):
        visit = run(Routes(None, CLOCK, SITE, ["herald"], answers).read(1))
    sent = visit.model_dump(mode="json")
    assert exchange.Visit.model_validate(sent) == visit
    return visit.wish.kind != "refusal" and sent


FINGER = json.dumps({"links": [{"rel": "self", "type": MEDIA_TYPE, "href": THEM.id}]}).encode()


@target(
    bytes,
    b"HTTP/1.1 200 OK\r\n\r\n" + FINGER,
    message("HTTP/1.1 301 Moved", Location=THEM.id),
    words=HTTP_WORDS,
)
def fediverse_finger(answer):
    with _as_prime(answer, {}), suppress(h11.RemoteProtocolError):
        return read_finger(run(Reading(None, 1, h11.CLIENT).answer(with_body=True))).model_dump(exclude_defaults=True)
    return None


@cache
def _prime(name):
    """Give a Prime that is wired and not serving, and the id of its one task."""

    async def build():
        settings = b'[model]\nurl = "http://model.invalid/v1"\nname = "m"\n'
        initialise(home := Home(scratch(name, {"zoo.toml": settings})), say=len)
        atexit.register((prime := wired(home)).db.close)
        prime.reloader.services = []  # The settings then give their grants, and start no soul.
        prime.reloader.start()
        scratch(name, {prime.roots.shared_rw / "wiki/a.md": b"# A\n\nSee [[a#A]].\n"})
        return prime, await service(prime, ControlServer).call("detach", {"soul": "sage", "text": "Hello."})

    prime, task = run(build())
    return prime, task["id"]


# The others need a soul, or start a program.
CONTROL_METHODS = """approve deny edit_approval caps grant revoke revoke_tools backup_ended send_signal detach
    answer_question task list_tasks live_runs cancel_request retry_notices facts mark_read correct lessons undo
    retract_lesson share_lesson forget_lesson clear_breaker memories memory_entries change_memory memory_changes
    undo_memory_change run_job remove_job gateway_unpair fediverse_delete mcp_approve link_frame""".split()


@target(
    plain_json,
    {"soul": "sage", "text": "Use UTC.", "thread": "TASK", "query": "UTC", "limit": 2},
    {"soul": "sage", "cap": "web", "value": ["a.invalid"], "seconds": 9.5, "uses": 2, "rate": "1/m", "add": True},
    {"soul": "sage", "old": "", "new": "Use UTC.", "name": "MEMORY"},
    {"id": 1, "ids": [1], "run": 1, "reason": "No.", "text": "Yes.", "arguments": {}, "pattern": {"kind": "a"}},
    {"id": "TASK", "task": "TASK", "keep": ["a"], "request": "a", "server": "a", "platform": "telegram"},
    {"type": "alert", "to": "sage", "data": {"text": "a"}, "kind": "git", "error": "No.", "warnings": {"a": "b"}},
    words="methods source files fingerprints qube frame allow finished force redo sender TASK",
    raises=(),
)
def control_arguments(given):
    """Each method that can do with some of these arguments is called with them."""
    (prime, task), results = _prime("controlled"), []
    control = service(prime, ControlServer)
    for method in CONTROL_METHODS if isinstance(given, dict) else ():
        wanted = inspect.signature(control._methods[method]).parameters
        params = {name: task if given[name] == "TASK" else given[name] for name in wanted if name in given}
        if params and all(name in params or each.default is not each.empty for name, each in wanted.items()):
            with suppress(ZooError):
                results.append(json.loads(json.dumps([run(control.call(method, params))], allow_nan=False)))
    return results


@cache
def _dashboard():
    prime, task = _prime("shown")
    source = service(prime, Dashboard)
    headers = {"authorization": f"Bearer {source.token.whole}"}
    transport = httpx.ASGITransport(make_app(source))
    return httpx.AsyncClient(transport=transport, headers=headers, trust_env=False), task


@target(
    text,
    "api/read/signals?type=request&soul=sage&thread=TASK&text=hello&verified=1&after=0&before=9",
    "api/read/tasks?soul=sage&find=hello&state=done&duties=0&before=9.5",
    "api/read/task?id=TASK&seen=a",
    "api/read/conversation?id=TASK&last=2",
    "api/read/wiki_page?path=a.md&part=0&at=A&show=see&seen=1.5",
    "api/read/wiki_search?find=see",
    "api/read/inbox?everything=0&shown=1,2&before=9",
    "api/read/runs?soul=sage&before=9",
    "api/read/changes?task=TASK",
    "api/read/caps?soul=sage",
    "api/read/activity?since=1",
    'api/call/mark_read\n{"ids": [1]}',
    "static/base.css",
    "?token=a",
    words=[*every_route().queries, *"& = %00 %ff %2e%2e/ %ed%a0%80 %25 nan inf self zoo id name message".split()],
    raises=(),
)
def dashboard_address(request):
    client, task = _dashboard()
    address, _, body = request.replace("TASK", task).partition("\n")
    try:
        sent = client.build_request("POST" if body else "GET", f"http://localhost/{address}", content=body)
    except httpx.InvalidURL:
        return None
    kind, _, name = sent.url.path.removeprefix("/api/").partition("/")
    needs_souls = sent.url.path.startswith(("/health", "/metrics", "/api/status"))
    if needs_souls or (kind == "call" and name in every_route().actions - {*CONTROL_METHODS}):
        return None
    answer = run(client.send(sent))
    assert answer.status_code < 500
    if answer.headers.get("content-type") == "application/json" and answer.content:
        json.dumps(answer.json(), allow_nan=False)
    return answer.status_code in (200, 401) and answer.status_code
