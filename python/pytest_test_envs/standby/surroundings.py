"""What a module may have looked at while it was imported."""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, Any

from ..base import places

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

# pytest and test-envs replace functions in these for every run.
_PATCHED_BY_RUNNERS = {"sys", "pdb", "warnings", "_py_warnings", "_pytest", "__main__", places.PACKAGE_NAME}


class Variables:
    """Native code reads variables unseen, so any change counts."""

    def __init__(self) -> None:
        self._values = _variables()

    def change(self) -> str | None:
        now = _variables()
        names = sorted(name for name in {*now, *self._values} if now.get(name) != self._values.get(name))
        if names:
            return f"sets {names[0]}"
        return None if os.getcwd() == places.ROOT else "changes the working folder"


class Functions:
    """A module keeps the functions and classes that it took from others, so it would miss a patch."""

    def __init__(self) -> None:
        self._modules: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {}

    def note(self, modules: Mapping[str, object]) -> None:
        for name, module in modules.items():
            if name.partition(".")[0] not in _PATCHED_BY_RUNNERS:
                members = members_of(module)
                self._modules[name] = (members, members.copy())

    def change(self, modules: Iterable[str]) -> str | None:
        for module in modules:
            members, before = self._modules.get(module, ({}, {}))
            for name, value in before.items():
                if members.get(name) is not value and callable(value) and name != "excepthook":
                    return f"replaces {module}.{name}"
        return None


def found_elsewhere(origins: Mapping[str, str | None]) -> str | None:
    """Whether a search of today's `sys.path` finds another file for one of these names. None stands for no file."""
    for folder in sys.path:
        if not isinstance(folder, str) or places.is_library(folder):
            continue
        names = {entry.partition(".")[0] for entry in os.listdir(folder)} if os.path.isdir(folder) else origins
        for name in origins.keys() & names if os.path.exists(folder or ".") else ():
            spec = PathFinder.find_spec(name)
            if spec and spec.origin and spec.origin != origins[name] and not places.is_library(spec.origin):
                return f"puts its own `{name}` on sys.path"
    return None


def members_of(module: object) -> dict[str, Any]:
    # Not `vars`, which would wake a lazy module.
    try:
        members = object.__getattribute__(module, "__dict__")
    except AttributeError:
        return {}
    return members if isinstance(members, dict) else {}


def file_of(module: object) -> str | None:
    file = members_of(module).get("__file__")
    return file if isinstance(file, str) else None


def _variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
