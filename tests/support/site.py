"""A web site on loopback."""

from tests.support.loopback import Handler, Server


class Site(Server):
    """`pages` maps a path to a status, headers and a body, or to a function from request headers to those."""

    def __init__(self, tls=None):
        super().__init__(_Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.pages, self.requests = {}, []
        self.sent = []  # The method, path and body of each request.
        self.start()

    def serve(self, path, body="", type="text/html", status=200, **headers):
        headers = {"content-type": type} | {name.replace("_", "-"): value for name, value in headers.items()}
        self.pages[path] = status, headers, body
        return f"http://{self.host}{path}"


class _Handler(Handler):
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
