"""The HTTP server that every stand-in runs on."""

import json
import select
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from tests.support.providers.api import Refused, require
from tests.support.providers.errors import Error
from tests.support.providers.script import Fault, Raw, Rejection, Request, Say
from tests.support.providers.table import ACCOUNT, PROVIDERS

API_PATHS = ("/chat/completions", "/messages", "/responses")


class Provider(ThreadingHTTPServer):
    """A stand-in for one provider. `script` maps a `Request` to a string, a `Say`, a `Fault` or a `Raw`.

    A test may set `key`, `account`, `models`, `window` and `max_reply`. It may add to `routes`, which maps the likes
    of "POST /oauth/token" to a function from a `Request` to a `Raw`.
    """

    request_queue_size = 128

    def __init__(self, name):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.name, self.row = name, PROVIDERS[name]
        self.api, self.hermes_id, self.model = self.row.apis[0].name, self.row.hermes_id, self.row.model
        self.base = urlsplit(self.row.url).path
        self.url = f"http://127.0.0.1:{self.server_port}{self.base}"
        self.named_url = self.row.url.replace("https://", "http://")  # Only for use through a test's proxy.
        self.faults = (self.row.errors.kinds.keys() | {"hang_up"}) - {"no_images"}
        self.closing = threading.Event()
        self.crashes = []
        self.reset()

    @classmethod
    def start(cls, name):
        server = cls(name)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return server

    def reset(self):
        self.key = self.row.key and self.row.key.format(name=self.name)
        self.account, self.models = ACCOUNT, [self.model]
        self.window, self.max_reply = self.row.window, self.row.max_reply
        self.loaded = False
        self.apis = [api(self) for api in self.row.apis]
        self.script = lambda request: "A scripted answer."
        self.routes = {}
        self.requests = []  # Each call of a model, refused or not.
        self.visits = []  # Each other request.
        self.rejections = []  # Scripted faults are not among them.
        self.hang_ups = 0

    def play(self, *replies):
        """Give these replies in order, and the last one ever after."""
        for reply in replies:
            assert not isinstance(reply, Fault) or reply.kind in self.faults, f"{self.name} has no {reply.kind}"
        waiting = list(replies)
        self.script = lambda request: waiting.pop(0) if len(waiting) > 1 else waiting[0]

    def try_tool(self, tool, **arguments):
        """Reason, call one tool, and answer with its result."""
        call = Say(calls=[(tool, arguments)], reasoning=f"This calls for {tool}.")
        self.script = lambda request: request.last if request.after_tool else call

    def close(self):
        """Stops serving, and raises what went wrong in the script or in the stand-in itself."""
        self.closing.set()
        self.shutdown()
        self.server_close()
        if self.crashes:
            raise self.crashes[0]

    def __exit__(self, *_):
        self.close()

    def handle_error(self, request, client_address):
        if isinstance(error := sys.exception(), ConnectionError):
            self.hang_ups += 1
        else:
            self.crashes.append(error)
            super().handle_error(request, client_address)

    def error(self, request, refused, wait=1):
        """Writes a refusal as this provider does."""
        status, code, message = refused.status or 400, refused.code, refused.message
        prompt, limit = request.tokens, request.limit or 0
        if refused.kind != "invalid":
            status, code, template = self.row.errors.kinds[refused.kind]
            sizes = {"prompt": prompt, "limit": limit, "total": prompt + limit, "window": self.window}
            message = template.format(model=request.model, most=self.max_reply, wait=wait, **sizes)
        error = Error(refused.kind, status, code, message, refused.param, prompt, self.window)
        return replace(error, body=self.row.errors.shape(error))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server, path = self.server, unquote(urlsplit(self.path).path)
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        api = next((api for api in server.apis if server.base + api.path == path and self.command == "POST"), None)
        request = Request(self.path, self.headers, raw, api.name if api else "")
        (server.requests if api else server.visits).append(request)
        try:
            if api:
                self._admit(api, request)
                self._answer(api, request, server.script(request))
            else:
                self._show(f"{self.command} {path}", request)
        except Refused as refused:
            error = server.error(request, refused)
            server.rejections.append(Rejection(error.kind, error.status, str(error.message), request))
            self._json(error.status, error.body)

    do_GET = do_POST

    def _show(self, page, request):
        server = self.server
        pages = server.row.catalog(server)
        if page in server.routes:
            self._send(server.routes[page](request))
        elif page in pages:
            if not server.row.public_catalog:
                server.apis[0].authenticate(self.headers)
            self._json(200, pages[page])
        else:
            require(not page.endswith(API_PATHS), f"Invalid URL ({page})", status=404)
            self._json(404, server.error(request, Refused("Not Found", status=404, code="not_found_error")).body)

    def _admit(self, api, request):
        try:
            request.body = dict(**json.loads(request.raw))
            api.read(request)
            api.authenticate(self.headers)
            require(self.headers.get_content_type() == "application/json", "Unsupported content type", status=415)
            require(request.limit is None or request.limit > 0, "The reply's limit must be at least 1.")
            api.admit(request)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            request.parts, request.limit = [], None
            raise Refused(f"The request does not fit the API's schema: {error!r}") from error

    def _answer(self, api, request, reply):
        if isinstance(reply, Raw):
            self._send(reply)
        elif isinstance(reply, Fault):
            self._fail(api, request, reply)
        else:
            self._say(api, request, api.prepare(request, Say(reply) if isinstance(reply, str) else reply))

    def _say(self, api, request, say):
        if request.body.get("stream"):
            self._head(200, api.stream_headers | {"transfer-encoding": "chunked"})
            self._chunks(api.opening(request, say))
            if say.then == "finish":
                self._chunks(api.closing(request, say))
            if say.then in ("finish", "end"):
                self.wfile.write(b"0\r\n\r\n")
        elif say.then == "finish":
            self._json(200, api.whole(request, say))
        if say.then == "stall":
            while not self.server.closing.is_set() and not select.select([self.connection], [], [], 0.05)[0]:
                pass
            self.server.hang_ups += 1
        self.close_connection = True

    def _fail(self, api, request, fault):
        if fault.kind == "hang_up":
            self.close_connection = True
            return
        error = self.server.error(request, Refused(kind=fault.kind), fault.retry_after)
        if not fault.in_stream:
            wait = {"retry-after": str(fault.retry_after)} if fault.kind == "rate_limit" else {}
            self._json(error.status, error.body, wait)
        elif request.body.get("stream"):
            self._head(200, api.stream_headers | {"transfer-encoding": "chunked"})
            self._chunks(api.opening(request, api.prepare(request, Say(fault.text, then="end"))))
            self._chunks(api.failure(request, error))
            self.wfile.write(b"0\r\n\r\n")
        else:
            self._json(200, error.body)

    def _chunks(self, events):
        for data in (text.encode() for text in events if text):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _json(self, status, body, headers=None):
        self._send(Raw(status, json.dumps(body), headers or {}))

    def _send(self, raw):
        body = raw.body.encode()
        own = {name.lower(): value for name, value in raw.headers.items()}
        self._head(raw.status, {"content-type": "application/json", "content-length": len(body)} | own)
        self.wfile.write(body)

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
