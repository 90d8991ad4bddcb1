"""An HTTP proxy and a SOCKS5 proxy on loopback. Each takes every host to one loopback port, and resolves no name."""

import base64
import select
import socket
import socketserver
import threading
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass
class Asked:
    how: str  # An HTTP method, such as "POST" or "CONNECT", or else "SOCKS".
    host: str
    port: int
    login: str | None = None  # As "user:password".


class _Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    scheme = ""

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.port = port  # Where every connection goes.
        self.url = f"{self.scheme}://127.0.0.1:{self.server_address[1]}"
        self.asked = []
        self._failures = []
        self._closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def fail(self, times=1, how="refuse"):
        """Fail the next connections: "refuse" says that the host cannot be reached, and "hang_up" says nothing."""
        self._failures = [{"refuse": self.refusal, "hang_up": b""}[how]] * times

    def close(self):
        self._closing.set()
        self.shutdown()
        self.server_close()

    def __exit__(self, *_):
        self.close()

    def finish_request(self, client, address):
        with suppress(ConnectionError):
            asked, to_client, to_server = self._negotiate(client)
            self.asked.append(asked)
            try:
                failure = self._failures.pop()
            except IndexError:
                self._connect(client, to_client, to_server)
            else:
                self._refuse(client, failure)

    def _connect(self, client, to_client, to_server):
        try:
            server = socket.create_connection(("127.0.0.1", self.port))
        except ConnectionRefusedError:
            self._refuse(client, self.refusal)
            return
        with server:
            client.sendall(to_client)
            server.sendall(to_server)
            other = {client: server, server: client}
            while not self._closing.is_set():
                for ready in select.select(list(other), [], [], 0.05)[0]:
                    if not (data := ready.recv(65536)):
                        return
                    other[ready].sendall(data)

    def _refuse(self, client, answer):
        """Reads on until the client closes, since unread bytes would turn the answer into a reset."""
        client.sendall(answer)
        client.shutdown(socket.SHUT_WR)
        while client.recv(65536):
            pass


def _read(client, size):
    data = client.recv(size, socket.MSG_WAITALL) if size else b""
    if len(data) < size:
        raise ConnectionResetError
    return data


def _read_counted(client):
    return _read(client, _read(client, 1)[0])


class HttpProxy(_Proxy):
    """Tunnels a CONNECT, and passes on any other request with its whole URL and without the proxy's login."""

    scheme = "http"
    refusal = b"HTTP/1.1 502 Bad Gateway\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"

    def _negotiate(self, client):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += _read(client, 1)
        lines = head.splitlines(keepends=True)
        method, target, _ = lines[0].decode().split()
        own = [line for line in lines if line.lower().startswith(b"proxy-authorization:")]
        login = base64.b64decode(own[0].split()[-1]).decode() if own else None
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        asked = Asked(method, url.hostname, url.port or 80, login)
        if method == "CONNECT":
            return asked, b"HTTP/1.1 200 Connection established\r\n\r\n", b""
        return asked, b"", b"".join(line for line in lines if line not in own)


class SocksProxy(_Proxy):
    """Speaks RFC 1928, and takes any login of RFC 1929, as Tor does."""

    scheme = "socks5"
    refusal = b"\x05\x04\x00\x01" + bytes(6)

    def _negotiate(self, client):
        _read(client, 1)
        wants_login = 2 in _read_counted(client)
        client.sendall(b"\x05\x02" if wants_login else b"\x05\x00")
        login = None
        if wants_login:
            _read(client, 1)
            login = f"{_read_counted(client).decode()}:{_read_counted(client).decode()}"
            client.sendall(b"\x01\x00")
        kind = _read(client, 4)[3]
        if kind == 3:
            host = _read_counted(client).decode()
        else:
            family, size = {1: (socket.AF_INET, 4), 4: (socket.AF_INET6, 16)}[kind]
            host = socket.inet_ntop(family, _read(client, size))
        return Asked("SOCKS", host, int.from_bytes(_read(client, 2)), login), b"\x05\x00\x00\x01" + bytes(6), b""
