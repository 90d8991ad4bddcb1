"""Finds what a package holds, so that adding a module needs no edit to a list."""

import importlib
import pkgutil
from collections.abc import Iterable
from types import ModuleType
from typing import TypeVar

T = TypeVar("T")


def modules_of(package: ModuleType) -> list[ModuleType]:
    found = pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    return [importlib.import_module(module.name) for module in found]


def subclasses_in(modules: Iterable[ModuleType], base: type[T]) -> list[type[T]]:
    members = (member for module in modules for member in vars(module).values())
    classes = (member for member in members if isinstance(member, type) and issubclass(member, base))
    return [cls for cls in dict.fromkeys(classes) if cls is not base]
