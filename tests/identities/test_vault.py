import asyncio

import pytest

from identities.secrets import Mask, SecretStore
from identities.vault import Vault


@pytest.fixture
def store(tmp_path):
    store = SecretStore(tmp_path, tmp_path)
    store.update(lambda _: {"mcp.notes": "the notes' token", "gateway.telegram.token": "the bot's token"})
    return store


@pytest.fixture
def mask():
    return Mask()


@pytest.fixture
def view(store, mask):
    vault = Vault(store, mask)
    view = vault.under("mcp.")
    vault.refresh()
    return view


def test_a_view_shows_its_own_secrets_alone(view):
    assert dict(view) == {"mcp.notes": "the notes' token"}
    assert view.get("gateway.telegram.token") is None


def test_a_view_neither_sees_nor_loses_the_others_when_it_writes(view, store):
    seen = []
    view.update(lambda own: seen.append(dict(own)) or {})
    assert seen == [{"mcp.notes": "the notes' token"}]
    assert store.read() == {"gateway.telegram.token": "the bot's token"}
    assert not view


def test_a_view_cannot_replace_the_secret_of_another(view, store):
    with pytest.raises(ValueError, match="only its own"):
        asyncio.run(view.put("gateway.telegram.token", "another token"))
    assert store.read()["gateway.telegram.token"] == "the bot's token"


def test_what_a_view_stores_is_masked_at_once(view, mask):
    asyncio.run(view.put("mcp.mail", "the mail's token"))
    assert view["mcp.mail"] == "the mail's token"
    assert "the mail's token" not in mask("It is the mail's token.")


def test_a_removed_secret_stays_masked_unless_it_is_a_plain_word(view, mask):
    view.update(lambda own: own | {"mcp.db": "postgres", "mcp.other": "Postgres"})
    view.update(lambda own: {"mcp.other": "Postgres"})
    assert mask("postgresql") == "[secret]ql"
    view.update(lambda own: {})
    assert mask("postgresql, the notes' token") == "postgresql, [secret]"


def test_storing_a_plain_word_says_what_it_does_to_text(new_zoo):
    assert "plain word" in new_zoo.cli("secrets", "set", "db", input="postgres").stderr
    assert "plain word" not in new_zoo.cli("secrets", "set", "db", input="of-no-value").stderr
