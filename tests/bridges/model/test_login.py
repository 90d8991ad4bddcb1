from concurrent.futures import ThreadPoolExecutor
from threading import Timer

import pytest
from click.testing import CliRunner

from bridges.model.login_flows import Tokens
from prime.cli.commands import model_login
from prime.home.secrets import secret_store
from tests.support.providers import Provider, Raw, use
from tests.support.providers.sign_in import ISSUERS
from tests.support.proxies import HttpProxy
from tests.support.slow import slow_but
from tests.support.zoo import until
from zoolib import unix

ANSWER = "A scripted answer."
SOULS = ("scribe", "sage", "courier")


@pytest.fixture(params=["nous"])
def issuer(request):
    """The sign-in server. Its `provider` is the inference host, which is another."""
    with Provider.start(request.param) as provider, Provider.start(request.param) as server:
        issuer = ISSUERS[request.param](server, provider)
        issuer.server = server
        yield issuer
        issuer.proceed.set()


both = pytest.mark.parametrize("issuer", slow_but(ISSUERS, "chatgpt"), indirect=True)


def login(zoo, issuer, *options, status=0):
    provider = issuer.provider
    places = ["--url", provider.url, "--sign-in-url", issuer.url]
    return zoo.cli("model", "login", provider.name, *places, "--name", provider.model, *options, status=status)


def ask(zoo, soul="scribe", status=0):
    done = zoo.cli("ask", soul, "Hello.", status=status)
    return done.stdout + done.stderr


def stored(zoo):
    return set(secret_store(zoo.roots).read().values())


@both
def test_a_sign_in_is_renewed_once_for_all_souls_and_outlives_a_restart(zoo, issuer):
    issuer.pending_polls, issuer.lifetime = 1, 60
    assert "WXYZ-1234" in login(zoo, issuer).stderr
    issuer.lifetime = 3600
    with ThreadPoolExecutor() as pool:
        assert all(ANSWER in said for said in pool.map(lambda soul: ask(zoo, soul), SOULS))
    assert (issuer.renewals, issuer.provider.rejections) == (1, [])

    zoo.down()
    zoo.up()
    issuer.revoke_access()
    with ThreadPoolExecutor() as pool:
        assert all(ANSWER in said for said in pool.map(lambda soul: ask(zoo, soul), SOULS))
    assert (issuer.renewals, issuer.reuses) == (2, 0)
    assert stored(zoo) & set(issuer.issued) == set(issuer.issued[-2:])

    issuer.provider.play(" ".join(issuer.issued[-2:]))
    assert "[secret] [secret]" in ask(zoo)
    seen = "".join(f"{request.headers}{request.raw}" for request in issuer.provider.requests + issuer.provider.visits)
    assert not any(refresh in seen for refresh in issuer.issued[1::2])
    files = [file.read_bytes() for file in zoo.home.root.rglob("*") if file.is_file()]
    assert not any(token.encode() in content for token in issuer.issued for content in files)
    assert "refused" not in zoo.cli("doctor", status=None).stdout


@both
def test_a_passing_fault_keeps_the_sign_in_and_a_refusal_ends_it(zoo, issuer):
    login(zoo, issuer)
    issuer.revoke_access()
    issuer.faults = [Raw(503), Raw(403, "<html>A firewall.</html>"), Raw(429, '{"error": "invalid_request"}')]
    assert "still holds" in ask(zoo, status=1)
    assert ANSWER in ask(zoo)
    issuer.revoke_access()
    assert ANSWER in ask(zoo)

    issuer.end()
    assert f"`zoo model login {issuer.provider.name}`" in ask(zoo, status=1)
    asked = len(issuer.server.visits)
    assert "zoo model login" in ask(zoo, status=1)
    assert len(issuer.server.visits) == asked
    assert "has ended the sign-in" in zoo.cli("status", status=1).stdout
    found = [(each["state"], each["text"]) for each in zoo.lines("doctor", status=1) if each["check"] == "alerts"]
    assert any(state == "fault" and "has ended the sign-in" in text for state, text in found)
    login(zoo, issuer)
    assert "has ended" not in str(zoo.alerts())
    assert ANSWER in ask(zoo)


def test_a_token_that_still_holds_is_used_while_its_renewal_fails(zoo, issuer):
    issuer.lifetime, issuer.faults = 100, [Raw(503)] * 3
    login(zoo, issuer)
    assert (ANSWER in ask(zoo), issuer.faults, issuer.renewals) == (True, [], 0)


def test_a_provider_that_refuses_every_token_gets_one_renewal(zoo, issuer):
    login(zoo, issuer)
    issuer.provider.play(Raw(401))
    assert "zoo model login" in ask(zoo, status=1)
    assert (issuer.renewals, len(issuer.provider.requests)) == (1, 2)


def hold_a_renewal(zoo, issuer):
    issuer.lifetime = 60
    login(zoo, issuer)
    issuer.lifetime = 3600
    issuer.proceed.clear()
    asking = zoo.spawn("ask", "scribe", "Hello.")
    until(lambda: issuer.renewals)
    return asking


def test_a_cancelled_run_does_not_lose_the_rotated_token(zoo, issuer):
    with hold_a_renewal(zoo, issuer):
        zoo.cli("restart", "scribe")
        issuer.proceed.set()
        until(lambda: issuer.refresh in stored(zoo))
    assert (ANSWER in ask(zoo), issuer.renewals, issuer.reuses) == (True, 1, 0)


def test_a_stopping_zoo_waits_for_the_rotated_token(zoo, issuer):
    def is_stopping():
        try:
            unix.connect(zoo.home.control_socket, 10).close()
        except ConnectionRefusedError:
            return True

    with hold_a_renewal(zoo, issuer) as asking, zoo.spawn("down") as stopping:
        until(is_stopping)
        Timer(1, issuer.proceed.set).start()  # A slow server, which a Prime that did not wait would miss.
        stopping.communicate()
        asking.communicate()
    assert (ANSWER in ask(zoo.up()), issuer.renewals, issuer.reuses) == (True, 1, 0)


def test_a_renewal_under_way_does_not_undo_a_sign_out(zoo, issuer):
    with hold_a_renewal(zoo, issuer) as asking:
        zoo.cli("model", "logout", "nous")
        issuer.proceed.set()
        assert "zoo model login" in asking.communicate()[1]
    assert not stored(zoo) & set(issuer.issued)
    zoo.cli("model", "logout", "nous", status=2)
    assert "run `zoo model login nous`" in ask(zoo, status=1)
    assert all(request.headers["authorization"] for request in issuer.provider.requests)


@both
def test_a_denied_sign_in_changes_nothing(new_zoo, issuer):
    issuer.denies = True
    assert "access_denied" in login(new_zoo, issuer, status=1).stderr
    assert (stored(new_zoo), issuer.provider.model in new_zoo.home.settings_file.read_text()) == (set(), False)


def test_a_souls_sign_in_is_its_own(new_zoo, issuer):
    login(new_zoo, issuer, "--soul", "sage")
    assert {row["soul"] for row in new_zoo.lines("secrets", "list")} == {"sage"}
    assert "sage" in new_zoo.cli("model", "logout", "nous", status=2).stderr
    new_zoo.cli("model", "logout", "nous", "--soul", "sage")
    assert stored(new_zoo) == set()
    assert "--key-stdin" in new_zoo.cli("model", "login", "anthropic", status=2).stderr


def test_signing_in_again_goes_to_the_server_of_the_last_time(tmp_path, monkeypatch):
    async def sign_in(flow, origin, proxy):
        asked.append(origin)
        return Tokens("access", "refresh")

    asked, own = [], "http://127.0.0.1:2"
    monkeypatch.setattr(model_login, "_sign_in", sign_in)
    for options in (["--url", "http://127.0.0.1:1/v1", "--sign-in-url", own, "--name", "a"], []):
        CliRunner().invoke(model_login.login, ["nous", "--home", tmp_path, *options], catch_exceptions=False)
    assert asked == [own, own]


def test_a_sign_in_and_its_renewal_go_by_the_models_proxy(zoo):
    with Provider.start("nous") as provider, HttpProxy(provider.server_port) as proxy:
        issuer = ISSUERS["nous"](provider, provider)
        issuer.server, issuer.lifetime = provider, 60
        with zoo.configured({"model.proxy": proxy.url}):
            login(zoo, issuer)
            assert ANSWER in ask(zoo)
        assert issuer.renewals and len(proxy.asked) == len(provider.visits + provider.requests)


def test_each_call_of_one_turn_gets_its_own_renewal(zoo, issuer):
    def script(request):
        issuer.revoke_access()
        return ANSWER if len(request.results) == 2 else use("file_list", path="")

    login(zoo, issuer)
    issuer.provider.script = script
    assert (ANSWER in ask(zoo), issuer.renewals) == (True, 2)


def test_tokens_that_the_disk_refused_are_stored_before_they_are_used(zoo, issuer):
    login(zoo, issuer)
    issuer.revoke_access()
    file = zoo.roots.private / "secrets.enc"
    sealed = file.read_bytes()
    file.write_bytes(b"damaged")
    try:
        assert "secrets.enc" in ask(zoo, status=1)
    finally:
        file.write_bytes(sealed)
    assert issuer.provider.key not in {request.key for request in issuer.provider.requests}
    assert (ANSWER in ask(zoo), issuer.renewals, issuer.refresh in stored(zoo)) == (True, 1, True)
