"""A scripted OpenAI-compatible server on loopback: the stand-in for a paid model."""

import json
import re
import select
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 400, "completion_tokens": 20, "total_tokens": 420}
TIME_NOTE = re.compile(r"\n\n\[It is now (.*)\.\]")


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)
    usage: dict | None = field(default_factory=USAGE.copy)
    then: str = "finish"  # Or "cut" the stream, or "stall" until the client hangs up.


@dataclass
class Raw:
    status: int
    body: str = '{"error": {"message": "scripted"}}'
    headers: dict = field(default_factory=dict)


def use(tool, **arguments):
    return Say(calls=[(tool, arguments)])


class Request(dict):
    key = None

    @property
    def system(self):
        return self["messages"][0]["content"]

    @property
    def last(self):
        """The latest message, less the note that tells the time."""
        content = self["messages"][-1]["content"]
        return TIME_NOTE.sub("", content) if isinstance(content, str) else content

    @property
    def after_tool(self):
        return self["messages"][-1]["role"] == "tool"

    @property
    def tools(self):
        return {tool["function"]["name"] for tool in self.get("tools", [])}

    def is_from(self, soul):
        return f"you are {soul}" in self.system.lower()


class ScriptedModel(ThreadingHTTPServer):
    """`script` maps a `Request` to a string, a `Say` or a `Raw`."""

    request_queue_size = 128  # With the default of 5, a burst of connections waits a second for TCP to try again.

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.closing = threading.Event()
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def reset(self):
        self.script = lambda request: "A scripted answer."
        self.requests = []
        self.hang_ups = 0

    def play(self, *replies):
        """Give these replies in order, and the last one ever after."""
        waiting = list(replies)
        self.script = lambda request: waiting.pop(0) if len(waiting) > 1 else waiting[0]

    def try_tool(self, tool, **arguments):
        """Call one tool, and answer with its result."""
        self.script = lambda request: request.last if request.after_tool else use(tool, **arguments)

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        self.hang_ups += 1


class _Handler(BaseHTTPRequestHandler):
    """As a hosted model does, it keeps the connection after a whole reply."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def parse_request(self):
        self.close_connection = True
        return not self.server.closing.is_set() and super().parse_request()

    def do_GET(self):
        self._head(200 if self.path.endswith("/v1/models") else 404, {"content-type": "application/json"})
        self._write(b'{"data": [{"id": "scripted"}]}')

    def do_POST(self):
        request = Request(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        request.key = self.headers.get("authorization", "").removeprefix("Bearer ") or None
        self.server.requests.append(request)
        reply = self.server.script(request)
        if isinstance(reply, Raw):
            self._head(reply.status, {"content-type": "application/json"} | reply.headers)
            self._write(reply.body.encode())
        else:
            self._stream(Say(reply) if isinstance(reply, str) else reply)

    def _stream(self, say):
        self._head(200, {"content-type": "text/event-stream"}, keep=say.then == "finish")
        for start in range(0, len(say.text), 24):
            self._event({"content": say.text[start : start + 24]})
        for index, (name, arguments) in enumerate(say.calls):
            function = {"name": name, "arguments": json.dumps(arguments)}
            id = f"call_{len(self.server.requests)}_{index}"
            self._event({"tool_calls": [{"index": index, "id": id, "type": "function", "function": function}]})
        if say.then == "stall":
            while not self.server.closing.is_set() and not select.select([self.connection], [], [], 0.05)[0]:
                pass
            self.server.hang_ups += 1
        elif say.then == "finish":
            self._event({}, "tool_calls" if say.calls else "stop", say.usage)
            self._write(b"data: [DONE]\n\n")
            self._write(b"")

    def _event(self, delta, finish_reason=None, usage=None):
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}], "usage": usage}
        self._write(f"data: {json.dumps(chunk)}\n\n".encode())

    def _write(self, data):
        self.wfile.write(data if self.close_connection else b"%x\r\n%s\r\n" % (len(data), data))

    def _head(self, status, headers, keep=False):
        self.send_response(status)
        framing = {"transfer-encoding": "chunked"} if keep and not self.close_connection else {"connection": "close"}
        for name, value in (headers | framing).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
