import pytest

from bridges.authority.credentials import Credential, store_pool
from identities.secrets import SecretStore
from zoolib.errors import ZooError


def test_a_secret_that_does_not_fit_leaves_the_store_readable(tmp_path, monkeypatch):
    monkeypatch.setattr("identities.secrets.MAX_STORE_BYTES", 200)
    store = SecretStore(tmp_path, tmp_path)
    store.put("small", "made-up")
    with pytest.raises(ZooError, match="may have"):
        store.put("large", "x" * 200)
    assert store.read() == {"small": "made-up"}


def test_a_key_in_quotes_is_refused(tmp_path):
    with pytest.raises(ZooError, match="without the quotes"):
        store_pool(SecretStore(tmp_path, tmp_path), Credential("search", "https://example.org"), '"made-up"')
