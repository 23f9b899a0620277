"""Imports the `preload` modules, and notes which module needed which."""

from __future__ import annotations

import builtins
import contextlib
import importlib
import os
import sys
import warnings
from collections import defaultdict
from importlib.util import resolve_name
from typing import TYPE_CHECKING, Any

from ..base import text
from .surroundings import Variables

if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import FrameType

    from .refusals import Refusals


class Imports:
    def __init__(self, refusals: Refusals) -> None:
        self.needs: dict[str, set[str]] = defaultdict(set)
        """For each module, the names that were imported while its body ran, whether they exist or not."""
        self.warnings: dict[str, list[warnings.WarningMessage]] = defaultdict(list)
        self.filters: dict[str, list[Any]] = defaultdict(list)
        self._refusals = refusals
        self._import = builtins.__import__
        self._current: str | None = None

    def load(self) -> None:
        """Ends the process if a module leaves a trace that cannot be undone. The next standby passes over it."""
        modules = [module for module in self._refusals.listed if not self._refusals.reason(module)]
        sys.meta_path.insert(0, self)
        builtins.__import__ = self._noting_import
        for self._current in modules:
            variables, path = Variables(), list(sys.path)
            try:
                self._load(self._current)
            except BaseException as error:
                self.give_up(f"importing it ahead raised {text.clip(text.headline(error), 200)}")
            if change := variables.change() or (sys.path != path and "changes sys.path"):
                self.give_up(f"it {change} when it is imported")
        self._current = None
        sys.meta_path.remove(self)
        if builtins.__import__ == self._noting_import:
            builtins.__import__ = self._import

    def give_up(self, reason: str) -> None:
        if self._current:
            self._refusals.add([self._current], reason)
        os._exit(0)

    def closure(self, name: str) -> set[str]:
        """All that importing `name` imports."""
        found, waiting = set(), [name]
        while waiting:
            if (name := waiting.pop()) and name not in found:
                found.add(name)
                waiting += [name.rpartition(".")[0], *self.needs.get(name, ())]
        return found

    def find_spec(self, name: str, *_: object) -> None:
        self._note([name])

    def _load(self, module: str) -> None:
        """Its warnings and warning filters are held back until the project imports it."""
        with warnings.catch_warnings():
            warnings.simplefilter("always")
            before = list(warnings.filters)
            warnings.showwarning = self._hold_warning
            importlib.import_module(module)
            self.filters[module] = [each for each in warnings.filters if each not in before]

    def _hold_warning(self, *details: Any, **_: Any) -> None:
        self.warnings[_importer() or ""].append(warnings.WarningMessage(*details))

    def _noting_import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        if self._current:
            with contextlib.suppress(ImportError, KeyError, TypeError):
                whole = resolve_name("." * level + name, globals["__package__"]) if level else name
                self._note([whole, *(f"{whole}.{member}" for member in fromlist or ())])
        return self._import(name, globals, locals, fromlist, level)

    def _note(self, names: Iterable[str]) -> None:
        if importer := _importer():
            self.needs[importer].update(names)


def _importer() -> str | None:
    """The module that is being loaded. A native one has no frame of its own, so this asks the import system's."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_name != "_load_unlocked":
        frame = frame.f_back
    return frame.f_locals["spec"].name if frame else None
