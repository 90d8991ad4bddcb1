"""What a sandbox contains. Anything that is not listed does not exist in it."""

import glob
import json
import os
import site
import sys
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/ld.so.cache", "/etc/alternatives")
_NETWORK = (
    *("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf"),
    *("/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/ca-trust"),
)
# What compilers, interpreters and their libraries look up. None of it is private.
_TOOLS = (
    *("/etc/java", "/etc/java-*", "/etc/maven/m2.conf", "/etc/maven/logging", "/etc/python3*", "/etc/fonts"),
    *("/etc/os-release", "/etc/localtime", "/etc/mime.types", "/etc/protocols", "/etc/services", "/etc/terminfo"),
    *("/etc/ssl/openssl.cnf", "/etc/pki/tls/openssl.cnf", "/etc/crypto-policies"),
)
PACKAGES = ("prime", "souls", "bridges", "bus", "identities", "zoolib")


class Bind(NamedTuple):
    source: str
    target: str
    writable: bool = False
    beneath: str = ""  # A folder under `source`, where others may write: no link is followed to it, or to `target`.


@dataclass(frozen=True)
class Spec:
    binds: list[Bind]
    environment: dict[str, str]
    directory: str
    hidden: list[str] = field(default_factory=list)  # Covered if a bind happens to contain them.
    scratch: str = "/tmp"  # A tmpfs.
    scratch_mb: int = 64
    memory_mb: int = 2048  # Address space. With 0 it has no limit, and the caller bounds real memory.
    file_mb: int = 256
    descriptors: int = 256
    tasks: int = 128
    cgroup: str = ""  # One to join.
    files: dict[str, str] = field(default_factory=dict)  # Texts to show, by path.
    children: bool = False  # Whether it may start processes and execute programs.
    network: bool = False
    listen: list[tuple[str, int]] = field(default_factory=list)  # Where on its loopback the proxy takes connections.

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Spec":
        found = json.loads(text)
        return cls(**found | {"binds": [Bind(*bind) for bind in found["binds"]]})


def package_folder(name: str) -> Path:
    """Find where a top-level package lies, without importing it."""
    spec = find_spec(name)
    assert spec and spec.submodule_search_locations
    return Path(spec.submodule_search_locations[0])


def network_binds() -> list[Bind]:
    return [Bind(path, path) for path in _NETWORK if os.path.exists(path)]


def system_binds() -> list[Bind]:
    return [Bind(path, path) for path in _SYSTEM if os.path.exists(path)]


def tool_binds() -> list[Bind]:
    return [Bind(path, path) for pattern in _TOOLS for path in glob.glob(pattern) if os.path.exists(path)]


@cache
def python_binds() -> list[Bind]:
    """Bind the interpreter, its packages and ours, wherever they lie, but not the folders around them."""
    prefixes = (sys.prefix, sys.base_prefix, sys.base_exec_prefix)
    paths = [Path(prefix, part) for prefix in prefixes for part in ("lib", "lib64", "bin", "pyvenv.cfg")]
    paths += [Path(folder) for folder in sys.path if folder.endswith(("site-packages", "dist-packages"))]
    paths += [Path(site.getusersitepackages())] if site.ENABLE_USER_SITE else []
    paths += [Path(sys.executable).resolve(), *map(package_folder, PACKAGES)]
    binds = system_binds()
    for path in sorted({path for path in paths if path.exists()}):
        if not any(path.is_relative_to(bind.target) for bind in binds):
            binds.append(Bind(str(path), str(path)))
    return binds
