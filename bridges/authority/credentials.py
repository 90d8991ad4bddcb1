"""Secrets that Prime attaches to requests. A soul names a URL, and never sees what goes with it."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote, urlsplit

from identities.secrets import SecretStore
from zoolib.clock import Clock
from zoolib.errors import UsageError

if TYPE_CHECKING:
    import httpx

BEARER = "Authorization: Bearer {}"
TOKEN_AS_PASSWORD = "Authorization: Basic x-access-token:{}"  # Git hosts take a token so, under any name.
MAX_POOL = 32
REST_SECONDS = {401: 3600.0, 429: 60.0}
_LABEL = "credential "
_PORTS = {"http": 80, "https": 443}
_HEADER = re.compile(r"[A-Za-z0-9-]{1,64}: [ -z|~]*\{\}[ -z|~]*|\?[\w.-]{1,64}=\{\}", re.ASCII)
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]*")


@dataclass(frozen=True)
class Credential:
    """Where a pool of secrets may go. It is sealed with them, so no edit of zoo.toml can send them elsewhere."""

    name: str
    origin: str
    cap: str = "web"  # A model's key goes with no other request, or a soul could spend it unmetered.
    soul: str = ""  # Empty for every soul that may reach the origin.
    header: str = BEARER  # Or a parameter of the query, as in `?key={}`.

    def __post_init__(self) -> None:
        if not _HEADER.fullmatch(self.header):
            raise UsageError(f"a header is a name and a value with {{}} for the secret, such as {BEARER!r}")

    @property
    def place(self) -> tuple[str, str, str]:
        return self.origin, self.cap, self.soul

    @property
    def variable(self) -> str:
        """Name the variable that holds a placeholder: the secret's name up to a dot, if that is in capitals."""
        return name if _VARIABLE.fullmatch(name := self.name.partition(".")[0]) else ""

    @property
    def parameter(self) -> str:
        return self.header[1:].partition("=")[0] if self.header.startswith("?") else ""

    def entries(self, pool: Sequence[str]) -> dict[str, str]:
        """Give the pool as entries of the secret store."""
        pool = list(dict.fromkeys(pool))
        if not all(secret.isascii() and secret.isprintable() and " " not in secret for secret in pool):
            raise UsageError("a key is one word of ASCII, and a pool has one key on each line; check what was piped in")
        if any(secret.startswith(("'", '"')) for secret in pool):
            raise UsageError("a key starts with a quotation mark; pipe it in without the quotes")
        if len(pool) > MAX_POOL:
            raise UsageError(f"a pool may have {MAX_POOL} keys")
        return {f"{_LABEL}{place} {json.dumps(asdict(self))}": secret for place, secret in enumerate(pool)}


def credential_of(entry: str) -> Credential | None:
    """Read the credential from an entry's name. Give None for an entry that belongs to no host."""
    return Credential(**json.loads(entry.split(" ", 2)[2])) if entry.startswith(_LABEL) else None


def is_for_web(entry: str) -> bool:
    return bool((credential := credential_of(entry)) and credential.cap == "web")


def is_for_models(entry: str) -> bool:
    """Whether an entry is a model's key, or a token that renews one."""
    return credential_of(entry) is not None and not is_for_web(entry)


def pools_in(secrets: Mapping[str, str]) -> dict[Credential, list[str]]:
    pools: dict[Credential, list[str]] = {}
    for entry, secret in secrets.items():
        if credential := credential_of(entry):
            pools.setdefault(credential, []).append(secret)
    return pools


def store_pool(
    store: SecretStore, credential: Credential, lines: str, replacing: Callable[[str], bool] = lambda entry: False
) -> None:
    """Store a key from each line. They replace whatever went to the same place for the same soul."""

    def is_stale(entry: str) -> bool:
        other = credential_of(entry)
        return replacing(entry) or bool(other and other.place == credential.place)

    store.replace(is_stale, credential.entries([line.strip() for line in lines.split("\n") if line.strip()]))


def origin_of(untrusted_url: str) -> str | None:
    """Give a URL's scheme, host and port in one spelling, or None if two parsers could disagree about them."""
    try:
        parts = urlsplit(untrusted_url)
        host, port = parts.hostname, parts.port
        if not host or parts.scheme not in _PORTS or not untrusted_url.isprintable():
            return None
        host = f"[{host}]" if ":" in host else host
    except ValueError:
        return None
    if not re.fullmatch(r"[\w.:\[\]-]+", parts.netloc):
        return None
    return f"{parts.scheme}://{host}" + ("" if port in (None, _PORTS[parts.scheme]) else f":{port}")


@dataclass(frozen=True)
class Lease:
    """One secret of a pool, for one request. With no credential for the URL, `headers` is empty."""

    credential: Credential | None = None
    secret: str = field(default="", repr=False)

    @property
    def headers(self) -> dict[str, str]:
        return _filled(self.credential.header, self.secret) if self.credential and not self.credential.parameter else {}


def _filled(header: str, secret: str) -> dict[str, str]:
    """Put a secret into a header. A name and a password after `Basic` are encoded."""
    name, _, value = header.partition(": ")
    scheme, _, pair = (value := value.replace("{}", secret)).partition(" ")
    is_pair = scheme.lower() == "basic" and ":" in pair
    return {name: f"{scheme} {b64encode(pair.encode()).decode()}" if is_pair else value}


def _revealing(header: str, secret: str) -> set[str]:
    """Give the texts that would give a secret away: itself, and under `Basic` the encoded pair and the password."""
    (value,) = _filled(header, secret).values()
    scheme, _, encoded = value.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            pair = b64decode(encoded).decode()
            user, _, password = pair.partition(":")
            return {secret, encoded, password or user} if header.endswith(" {}") else {secret, encoded}
    return {secret}


class Credentials:
    """Picks the secret for each request, and rests those that a server has refused."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._pools: dict[Credential, list[str]] = {}
        self._rests: dict[Lease, float] = {}
        self.as_password: set[Credential | None] = set()  # Bearer tokens that their host last took as a password.

    def load(self, secrets: Mapping[str, str]) -> None:
        self._pools = pools_in(secrets)
        self._rests = {lease: until for lease, until in self._rests.items() if lease in self._leases(lease.credential)}

    def lease(self, url: str, soul: str, cap: str = "web", *, own_only: bool = False) -> Lease:
        """Pick the secret for one request, or for one hop of a redirect. A soul's own credential goes first."""
        origin, owners = origin_of(url), (soul,) if own_only else (soul, "")
        fitting = [c for c in self._pools if (c.origin, c.cap) == (origin, cap) and c.soul in owners]
        return min(self._leases(max(fitting, key=lambda c: c.soul, default=None)), key=self._wait, default=Lease())

    def rotate(self, lease: Lease, status: int, retry_after: float | None = None) -> bool:
        """Note the HTTP status that a lease got, and say whether it was refused and another secret is ready to try."""
        if lease.credential is None or status not in REST_SECONDS:
            self._rests.pop(lease, None)
            return False
        self._rests[lease] = self._clock.steady() + max(retry_after or 0, REST_SECONDS[status])
        return any(not self._wait(other) for other in self._leases(lease.credential))

    def secrets_for(self, url: str) -> set[str]:
        """Give all that this URL's host may have been sent, by any soul, and so could send back."""
        origin = origin_of(url)
        return {
            text
            for credential, pool in self._pools.items()
            if credential.origin == origin
            for secret in pool
            for text in _revealing(TOKEN_AS_PASSWORD if credential.header == BEARER else credential.header, secret)
        }

    def of(self, soul: str) -> list[Credential]:
        return [credential for credential in self._pools if credential.soul in ("", soul)]

    def named(self, name: str) -> list[Credential]:
        return [credential for credential in self._pools if credential.name == name]

    def _leases(self, credential: Credential | None) -> list[Lease]:
        return [Lease(credential, secret) for secret in self._pools.get(credential, ())] if credential else []

    def _wait(self, lease: Lease) -> float:
        return max(0.0, self._rests.get(lease, 0.0) - self._clock.steady())


class Attempts:
    """The credentials to try for one request to the web: each key of the pool, and a token as a password too."""

    _as_password: bool
    _has_switched: bool

    def __init__(self, credentials: Credentials, url: str, soul: str, *, own_only: bool = False) -> None:
        self._credentials, self._url, self._soul, self._own_only = credentials, url, soul, own_only
        self._take_next()

    @property
    def headers(self) -> dict[str, str]:
        return _filled(TOKEN_AS_PASSWORD, self._lease.secret) if self._as_password else self._lease.headers

    @property
    def has_secret(self) -> bool:
        return self._lease.credential is not None

    def url(self, url: "httpx.URL") -> "httpx.URL":
        """Give the URL to send. A secret that goes in the query takes the place of any parameter of its name."""
        if not (name := self._lease.credential.parameter if self._lease.credential else ""):
            return url
        kept = [pair for pair in url.query.decode().split("&") if pair and unquote(pair.partition("=")[0]) != name]
        return url.copy_with(query="&".join([*kept, f"{name}={quote(self._lease.secret, safe='')}"]).encode())

    def again(self, status: int, challenge: str) -> bool:
        """Note an answer's status and its WWW-Authenticate, and say whether to send the request with new `headers`."""
        credential = self._lease.credential
        is_token = credential is not None and credential.header == BEARER
        if (
            status == 401
            and is_token
            and not self._has_switched
            and (self._as_password or "basic" in challenge.lower())
        ):
            self._as_password, self._has_switched = not self._as_password, True
            return True
        if status != 401 and self._as_password:
            self._credentials.as_password.add(credential)
        elif status != 401:
            self._credentials.as_password.discard(credential)
        if is_ready := self._credentials.rotate(self._lease, status):
            self._take_next()
        return is_ready

    def _take_next(self) -> None:
        self._lease = self._credentials.lease(self._url, self._soul, own_only=self._own_only)
        self._as_password, self._has_switched = self._lease.credential in self._credentials.as_password, False
