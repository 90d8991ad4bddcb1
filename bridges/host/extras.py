"""The libraries that only some bridges need."""

import shlex
import sys
from importlib.util import find_spec

from zoolib.errors import ZooError


def require_extra(extra: str, *modules: str) -> None:
    """Check, without importing anything, that these top-level modules of an extra are installed."""
    for module in modules:
        if find_spec(module) is None:
            raise ZooError(f"the library {module} is not installed; run `{install_command(extra)}`")


def install_command(extra: str) -> str:
    """Give the command that installs an extra.

    It names this interpreter: any other pip would look for the Zoo in a registry, and install it elsewhere.
    """
    python, package = shlex.quote(sys.executable), f"'zoo-of-souls[{extra}]'"
    return f"{python} -m pip install {package}" if find_spec("pip") else f"uv pip install {package} --python {python}"
