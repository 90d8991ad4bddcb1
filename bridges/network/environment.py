"""What leads a sandbox's programs to the proxy, and makes them trust it. No I/O.

Some programs ignore the proxy variables, and none uses a proxy for loopback. So the proxy also listens where a granted
host seems to be: at a loopback address itself, and for a name at the address that the sandbox's /etc/hosts gives it.
"""

from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import urlsplit

from bridges.authority.credentials import Credential
from bridges.host import hosts, web_rules
from bridges.host.hosts import address_of

ADDRESS, PORT = "127.77.0.1", 3128
PLACEHOLDER = "zoo-adds-the-real-token"  # A header that holds it is dropped.
BUNDLE, JAVA_STORE = "/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/certs/java/cacerts"
BUNDLES = (BUNDLE, "/etc/ssl/cert.pem", "/etc/pki/tls/certs/ca-bundle.crt")
MAX_LISTENERS = 128
_LOCAL = ("localhost", "zoo", "127.0.0.1", "0.0.0.0", "::1")
_TRUST = """SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO REQUESTS_CA_BUNDLE PIP_CERT NODE_EXTRA_CA_CERTS
    CARGO_HTTP_CAINFO AWS_CA_BUNDLE DENO_CERT""".split()
# Each of these would ask a host that the job does not need, and npm's audit would do so by POST.
_QUIET = {
    "npm_config_audit": "false",
    "npm_config_update_notifier": "false",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "GH_NO_UPDATE_NOTIFIER": "1",
}


def variables(own: Mapping[str, str]) -> dict[str, str]:
    """Add the proxy's variables to a program's own."""
    url = f"http://{ADDRESS}:{PORT}"
    proxies = {"http_proxy": url, "https_proxy": url, "no_proxy": ",".join(_LOCAL)}
    java = [f"-D{scheme}.proxyHost={ADDRESS} -D{scheme}.proxyPort={PORT}" for scheme in ("http", "https")]
    java += [f"-Djavax.net.ssl.trustStore={JAVA_STORE}", own.get("JAVA_TOOL_OPTIONS", "")]
    tokens = {} if "GITHUB_TOKEN" in own else dict.fromkeys(("GH_TOKEN", "GH_ENTERPRISE_TOKEN"), PLACEHOLDER)
    return {
        **_QUIET,
        **tokens,
        **own,
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        **dict.fromkeys(_TRUST, BUNDLE),
        "NODE_USE_ENV_PROXY": "1",
        "JAVA_TOOL_OPTIONS": " ".join(java).strip(),
    }


def placeholders(credentials: Iterable[Credential], scope: Sequence[str]) -> dict[str, str]:
    """Give a variable for each secret that is named like one and whose host is held. Programs insist on a token."""
    held = web_rules.places(scope)
    named = ((each.variable, urlsplit(each.origin)) for each in credentials if each.variable)
    places = ((name, hosts.Place(url.hostname or "", url.port or hosts.USUAL_PORTS[url.scheme])) for name, url in named)
    return {name: PLACEHOLDER for name, place in places if any(entry.covers(place) for entry in held)}


def addresses(scope: Iterable[str]) -> list[tuple[str, int]]:
    """List where the proxy listens inside the sandbox."""
    found = [(ADDRESS, PORT)]
    for place in web_rules.places(scope):
        if address := _seeming_address(place.host):
            found += [(address, port) for port in ([place.port] if place.port else hosts.USUAL_PORTS.values())]
    return list(dict.fromkeys(found))[:MAX_LISTENERS]


def hosts_file(scope: Iterable[str]) -> str:
    names = dict.fromkeys(place.host for place in web_rules.places(scope) if _seeming_address(place.host) == ADDRESS)
    return "127.0.0.1 localhost zoo\n::1 localhost\n" + "".join(f"{ADDRESS} {name}\n" for name in names)


def _seeming_address(host: str) -> str | None:
    if address := address_of(host):
        return host if address.is_loopback else None
    return None if "*" in host else "127.0.0.1" if host in _LOCAL else ADDRESS
