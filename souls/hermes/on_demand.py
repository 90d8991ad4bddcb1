"""Makes a package that only re-exports names import each one when it is first asked for.

The OpenAI SDK imports some 700 modules of request and response types in this way, of which a turn uses a tenth.
"""

import ast
import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType


class _OnDemand(MetaPathFinder, Loader):
    def __init__(self, packages: Sequence[str]) -> None:
        self._packages = packages

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self._packages else None
        if spec:
            spec.loader = self
        return spec

    def exec_module(self, package: ModuleType) -> None:
        sources = _re_exports(Path(package.__file__ or "").read_text())

        def fetch(name: str) -> object:
            if name not in sources:
                raise AttributeError(name)  # `from package import name` then looks for a module.
            return getattr(importlib.import_module(sources[name], package.__name__), name)

        vars(package)["__getattr__"] = fetch


def _re_exports(source: str) -> dict[str, str]:
    """Each name, with the module that it comes from."""
    imports = (node for node in ast.parse(source).body if isinstance(node, ast.ImportFrom) and node.module)
    return {alias.name: "." * node.level + str(node.module) for node in imports for alias in node.names}


def import_on_demand(*packages: str) -> None:
    sys.meta_path.insert(0, _OnDemand(packages))
