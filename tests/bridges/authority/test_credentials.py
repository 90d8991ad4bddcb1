from types import SimpleNamespace

import pytest

from bridges.authority.credentials import Credential, Credentials, origin_of, pools_in, store_pool
from identities.secrets import Mask, SecretStore
from zoolib.errors import UsageError

API = "https://api.example.org"


@pytest.fixture
def clock():
    clock = SimpleNamespace(time=1000.0, steady=lambda: clock.time)
    return clock


def loaded(clock, pools):
    credentials = Credentials(clock)
    credentials.load({k: v for credential, pool in pools.items() for k, v in credential.entries(pool).items()})
    return credentials


@pytest.mark.parametrize("url", [API, f"{API}/a?b#c", "HTTPS://API.Example.org:443/"])
def test_a_secret_goes_to_its_origin_however_that_is_spelled(clock, url):
    credentials = loaded(clock, {Credential("api", API, header="X-Key: {}"): ["secret-1"]})
    assert credentials.lease(url, "sage").headers == {"X-Key": "secret-1"}


@pytest.mark.parametrize(
    "url",
    [
        "http://api.example.org/",
        f"{API}:8443/",
        f"{API}.example.net/",
        "https://sub.api.example.org/",
        f"{API}@example.net/",
        "https://example.net\\@api.example.org/",
        "https://example.net/https://api.example.org",
        "https://api.exam\nple.org/",
        "https://[bad/",
        "",
    ],
)
def test_a_secret_goes_nowhere_else(clock, url):
    assert loaded(clock, {Credential("api", API): ["secret-1"]}).lease(url, "sage").headers == {}


def test_a_models_key_goes_with_no_web_request(clock):
    credentials = loaded(clock, {Credential("model", API, "model"): ["secret-1"]})
    assert credentials.lease(API, "sage").headers == {}
    assert credentials.lease(API, "sage", "model").headers == {"Authorization": "Bearer secret-1"}


def test_a_souls_own_secret_goes_first_and_to_no_other_soul(clock):
    credentials = loaded(clock, {Credential("all", API): ["shared"], Credential("own", API, soul="sage"): ["sages"]})
    assert [credentials.lease(API, soul).secret for soul in ("sage", "scribe")] == ["sages", "shared"]


def test_a_pool_rotates_until_every_key_rests_and_then_takes_the_soonest(clock):
    credentials = loaded(clock, {Credential("api", API): ["a", "b", "c"]})
    assert not credentials.rotate(credentials.lease(API, "sage"), 500)
    tried = []
    for status, retry_after in ((401, None), (429, 600), (429, None)):
        lease = credentials.lease(API, "sage")
        tried.append((lease.secret, credentials.rotate(lease, status, retry_after)))
    assert tried == [("a", True), ("b", True), ("c", False)]
    assert credentials.lease(API, "sage").secret == "c"
    clock.time += 601
    assert credentials.lease(API, "sage").secret == "b"


def test_a_stored_pool_is_encrypted_and_replaces_the_last_for_that_place(tmp_path):
    store = SecretStore(tmp_path, tmp_path)
    store_pool(store, Credential("old", API), "old-secret")
    store_pool(store, Credential("new", API), " secret-1\n\nsecret-2 \nsecret-1\n")
    assert pools_in(store.read()) == {Credential("new", API): ["secret-1", "secret-2"]}
    assert b"secret-1" not in (tmp_path / "secrets.enc").read_bytes()


@pytest.mark.parametrize("header", ["X-Key", "X-Key: fixed", "X-Key: {}\r\nHost: other", "Bad Name: {}"])
def test_a_header_that_is_malformed_is_refused(header):
    with pytest.raises(UsageError, match="a header is"):
        Credential("api", API, header=header)


def test_an_address_of_ipv6_keeps_its_brackets():
    assert origin_of("http://[::1]:8080/x") == "http://[::1]:8080"


def test_an_echo_is_masked_also_when_it_is_escaped():
    mask = Mask()
    mask.learn(["ab/cd+ef=="])
    assert mask("ab/cd+ef== ab%2Fcd%2Bef%3D%3D ab\\/cd+ef==") == "[secret] [secret] [secret]"
