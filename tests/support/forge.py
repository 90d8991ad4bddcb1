"""A code host on loopback, over HTTPS: git's own http-backend, pages, and as much of GitHub's API as gh asks for."""

import base64
import json
import os
import ssl
import subprocess
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.loopback import Handler, Server

TOKEN = "ghp_0123456789TheForgesToken"
NAMES = ("localhost", "forge.test", "pkg.test", "a.wild.test")
_IDENTITY = {f"GIT_{role}_{part}": "t" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


def git(folder, *words, **environment):
    settings = {"PATH": os.environ["PATH"], **_IDENTITY, **environment}
    return subprocess.run(["git", *words], cwd=folder, env=settings, check=True, capture_output=True, text=True).stdout


class Forge(Server):
    """`pages` maps a path to a status, headers and a body, or to a function from the handler to those.

    A body that is no bytes is sent in chunks. As on GitHub, git takes the token only as a password.
    """

    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(_Handler)
        self.folder, self.certificate = folder, folder / "forge.pem"
        self.tls = _sign_itself(self.certificate)
        self.pages, self.requests, self.pulls = {}, [], []
        self.start()

    def repository(self, name, files):
        work = self.folder / "work" / name
        work.mkdir(parents=True)
        for path, data in files.items():
            (work / path).write_bytes(data)
        git(work, "init", "-qb", "main")
        git(work, "-c", "core.compression=0", "add", ".")
        git(work, "commit", "-qm", "First")
        git(self.folder, "clone", "-q", "--bare", work, f"{name}.git")
        return self.folder / f"{name}.git"

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False), address


class _Handler(Handler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _answer(self):
        self.body = self.rfile.read(int(self.headers["content-length"] or 0))
        self.server.requests.append((self.command, self.path, self.headers))
        other = self._git if ".git/" in self.path else self._api if self.path.startswith("/api/") else None
        page = self.server.pages.get(self.path) or (other() if other else (404, {}, b""))
        status, headers, body = page(self) if callable(page) else page
        is_whole = isinstance(body, bytes)
        self.send_response(status)
        framing = {"content-length": len(body)} if is_whole else {"transfer-encoding": "chunked"}
        for name, value in (framing | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        for block in () if is_whole else body:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(block), block))
        self.wfile.write(body if is_whole else b"0\r\n\r\n")

    def _git(self):
        scheme, _, pair = (self.headers["authorization"] or "").partition(" ")
        if scheme != "Basic" or base64.b64decode(pair).partition(b":")[2] != TOKEN.encode():
            return 401, {"www-authenticate": 'Basic realm="forge"'}, b""
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "t",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["content-type"] or "",
            "CONTENT_LENGTH": str(len(self.body)),
            "HTTP_CONTENT_ENCODING": self.headers["content-encoding"] or "",
            "GIT_PROTOCOL": self.headers["git-protocol"] or "",
        }
        backend = subprocess.Popen(["git", "http-backend"], stdin=-1, stdout=-1, env=os.environ | variables)
        backend.stdin.write(self.body)
        backend.stdin.close()
        headers = dict(line.decode().strip().split(": ", 1) for line in iter(backend.stdout.readline, b"\r\n"))

        def blocks():
            with backend:
                yield from iter(lambda: backend.stdout.read1(1 << 16), b"")

        return int(headers.pop("Status", "200")[:3]), headers, blocks()

    def _api(self):
        if self.headers["authorization"] not in (f"Bearer {TOKEN}", f"token {TOKEN}"):
            return 401, {}, b'{"message": "Bad credentials"}'
        sent, url = json.loads(self.body or "{}"), f"https://forge.test/me/app/pull/{len(self.server.pulls) + 1}"
        if self.command == "POST" and self.path.endswith("/pulls"):
            self.server.pulls.append(sent)
            status, answer = 201, {"html_url": url}
        elif "createPullRequest" in sent.get("query", ""):
            self.server.pulls.append(sent["variables"]["input"])
            status, answer = 200, {"data": {"createPullRequest": {"pullRequest": {"id": "P", "url": url}}}}
        elif "query" in sent:
            found = {"id": "R", "name": "app", "owner": {"login": "me"}, "defaultBranchRef": {"name": "main"}}
            status, answer = 200, {"data": {"repository": found | {"pullRequests": {"nodes": []}}}}
        else:
            status, answer = (200, {"login": "me"}) if self.path.endswith("/user") else (404, {})
        return status, {"content-type": "application/json"}, json.dumps(answer).encode()


def _sign_itself(path):
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string(f"CN={path.parent.name}"),
        datetime.now(UTC),
    )
    names = x509.SubjectAlternativeName([*map(x509.DNSName, NAMES), x509.IPAddress(ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    pem = builder.add_extension(names, False).sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    plain = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    path.write_bytes(pem + key.private_bytes(*plain))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(path)
    return tls
