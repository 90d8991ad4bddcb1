"""A web site on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Site(ThreadingHTTPServer):
    """`pages` maps a path to a status, headers and a body, or to a function from request headers to those."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.host = f"127.0.0.1:{self.server_port}"
        self.pages, self.requests = {}, []
        self.sent = []  # The method, path and body of each request.
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def serve(self, path, body="", type="text/html", status=200, **headers):
        headers = {"content-type": type} | {name.replace("_", "-"): value for name, value in headers.items()}
        self.pages[path] = status, headers, body
        return f"http://{self.host}{path}"

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client may hang up in mid-answer."""


class _Handler(BaseHTTPRequestHandler):
    def __getattr__(self, name):
        if not name.startswith("do_"):
            raise AttributeError(name)
        return self._answer

    def _answer(self):
        self.server.requests.append((self.path, self.headers))
        self.server.sent.append((self.command, self.path, self.rfile.read(int(self.headers["content-length"] or 0))))
        page = self.server.pages.get(self.path, (404, {}, ""))
        status, headers, body = page(self.headers) if callable(page) else page
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        for block in [body] if isinstance(body, str | bytes) else body:
            self.wfile.write(block.encode() if isinstance(block, str) else block)

    def log_message(self, *_):
        pass
