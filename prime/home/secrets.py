"""Opens a home's whole store of secrets. A bridge gets only a view of its own, from the wiring."""

from typing import TYPE_CHECKING

from bridges.host.paths import Roots

if TYPE_CHECKING:
    from identities.secrets import SecretStore


def secret_store(roots: Roots) -> "SecretStore":
    from identities.secrets import SecretStore  # It is slow to import, and `zoo --help` loads this module.

    return SecretStore(roots.private, roots.kapnet)
