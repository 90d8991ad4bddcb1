"""Tells what a tool has left behind from what the operator keeps. No I/O."""

import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from fnmatch import translate

_BUILDS_OWN = re.compile(r"store/builds/[^/]+/\d+/(build\.log|SHA256SUMS|diagnosis\.md)")
_MARKS_ITS_FOLDER = {"CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt"}
_OUTPUT = ("build", "_build", "dist", "target")  # Anyone may name a folder so. It is litter only in a project.
_MARKS_A_PROJECT = {
    *("Makefile", "CMakeLists.txt", "meson.build", "Cargo.toml", "go.mod", "package.json", "pyproject.toml"),
    *("setup.py", "pom.xml", "build.gradle", "build.gradle.kts", "mix.exs", "dune-project"),
}


def litter_among(paths: Collection[str], names: Sequence[str]) -> Callable[[str], bool]:
    """Give a test for litter: a step of the path fits one of `names`, or its neighbours give a folder away."""
    folders = set[str]()
    for folder, name in map(posixpath.split, paths):
        if name in _MARKS_ITS_FOLDER and "/" in folder:
            folders.add(folder)
        elif name in _MARKS_A_PROJECT:
            folders.update(f"{folder}/{output}" for output in _OUTPUT)
    pattern = re.compile("|".join(map(translate, names)))

    def is_litter(path: str) -> bool:
        steps = path.split("/")
        is_inside = any("/".join(steps[:depth]) in folders for depth in range(2, len(steps)))
        return is_inside or any(map(pattern.match, steps[1:])) or bool(_BUILDS_OWN.fullmatch(path))

    return is_litter
