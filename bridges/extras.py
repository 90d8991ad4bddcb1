"""The libraries that only some bridges need."""

from importlib.util import find_spec

from identities.errors import ZooError


def require_extra(extra: str, *modules: str) -> None:
    """Check, without importing anything, that these top-level modules of an extra are installed."""
    for module in modules:
        if find_spec(module) is None:
            raise ZooError(f"the library {module} is not installed; run `pip install 'zoo-of-souls[{extra}]'`")
