"""Keeps the preloaded modules out of sight, and hands each over when the project imports it.

Only then is it known whether a new process would have got the same module. If not, the run has to start again, since
native modules cannot be loaded twice.
"""

from __future__ import annotations

import copy
import sys
import warnings
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Callable

from ..base import places
from . import surroundings
from .imports import Imports
from .surroundings import Functions, Variables, file_of, members_of

if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType

    from .refusals import Refusals


class Preload:
    def __init__(self, refusals: Refusals) -> None:
        self.imports = Imports(refusals)
        self._refusals = refusals
        self._hidden: dict[str, Any] = {}
        self._attributes: dict[str, tuple[dict[str, Any], str]] = {}
        self._seen: dict[str, Any] = {}
        self._new_packages: set[str] = set()
        self._new_modules: set[str] = set()
        """Also parts of packages that were there before, such as `urllib.request`."""
        self._functions = Functions()
        self._variables: Variables
        self._start_again: Callable[[], None]

    def load(self) -> None:
        before = set(sys.modules)
        self.imports.load()
        searched = {*self._refusals.listed}.union(*self.imports.needs.values())
        self._new_packages = {name.partition(".")[0] for name in searched} - before
        self._new_modules = self._new_packages | (searched & sys.modules.keys()) - before

    def hide(self) -> None:
        self._seen = dict(sys.modules)
        self._functions.note(self._seen)
        searched = set().union(*map(self.imports.closure, self._refusals.listed))
        for name, module in self._seen.items():
            parent, _, child = name.rpartition(".")
            if self._new_modules.isdisjoint(accumulate(name.split("."), "{}.{}".format)):
                continue
            self._hidden[name] = sys.modules.pop(name)
            if name not in searched or getattr(members_of(module).get("__spec__"), "name", None) != name:
                self.imports.needs[parent].add(name)  # Its package put it there.
            members = members_of(self._seen.get(parent))
            if members.get(child) is module:
                self._attributes[name] = (members, child)
                del members[child]

    def offer(self, start_again: Callable[[], None]) -> None:
        self._variables, self._start_again = Variables(), start_again
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._hidden:
            return None
        spec: ModuleSpec | None = members_of(self._hidden[name]).get("__spec__")
        spec = copy.copy(spec) if spec else type(__spec__)(name, None)
        spec.name, spec.loader = name, _Loader(spec.loader, self._hand_over)  # type: ignore[assignment]
        return spec

    def _hand_over(self, stand_in: ModuleType, name: str) -> None:
        needed = self.imports.closure(name)
        is_imported = vars(members_of(stand_in)["__spec__"]).get("_initializing")
        handed = {each: self._hidden.pop(each) for each in needed if each in self._hidden}
        sys.modules[name] = self._seen[name]
        change = self._change(needed, handed) if is_imported else "loads it in a way of its own"
        for each, module in handed.items():
            sys.modules.setdefault(each, module)
            if each in self._attributes:
                members, child = self._attributes.pop(each)
                members.setdefault(child, module)
        if change := change or self._repeat_warnings(handed):
            listed = [each for each in self._refusals.listed if name in self.imports.closure(each)]
            self._refusals.add(listed or self._refusals.listed, f"the project {change} before it imports `{name}`")
            self._start_again()

    def _change(self, needed: set[str], handed: dict[str, Any]) -> str | None:
        for name in sorted(needed):
            module = sys.modules.get(name, self._seen.get(name))
            is_own_or_made_up = not places.is_library(file_of(module) or "")
            if module is not self._seen.get(name) and (name in self._seen or is_own_or_made_up):
                return f"has another module as `{name}`"
        packages = self._new_packages & needed
        if change := surroundings.found_elsewhere({name: file_of(self._seen.get(name)) for name in packages}):
            return change
        # pytest, too, imports parts of the standard library as it goes.
        if not any("-packages" in (file_of(module) or "") for module in handed.values()):
            return None
        return self._variables.change() or self._functions.change(needed - handed.keys())

    def _repeat_warnings(self, handed: dict[str, Any]) -> str | None:
        for name in handed:
            for each in self.imports.warnings.pop(name, ()):
                try:
                    warnings.warn_explicit(each.message, each.category, each.filename, each.lineno, name)
                except Warning:
                    return f"makes an error of its {each.category.__name__}"
        for name in handed:
            for action, message, category, module, line in reversed(self.imports.filters.pop(name, [])):
                patterns = [getattr(pattern, "pattern", pattern) or "" for pattern in (message, module)]
                warnings.filterwarnings(action, patterns[0], category, patterns[1], line)
        return None


class _Loader:
    """Python lets a module that is being loaded put another in its place."""

    def __init__(self, real: object, hand_over: Callable[[ModuleType, str], None]) -> None:
        self._real = real
        self._hand_over = hand_over

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        self._hand_over(module, members_of(module)["__spec__"].name)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_real"), name)


class Watch:
    """In a run without preloaded modules, spots the usual reason against one before a standby has to start again."""

    def __init__(self, refusals: Refusals, warn: Callable[[str], None]) -> None:
        self._refusals = refusals
        self._warn = warn
        self._waiting = {module for module in refusals.listed if not refusals.reason(module)}
        self._variables = Variables()
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._waiting:
            self._waiting.remove(name)
            if change := self._variables.change():
                self._refusals.add([name], f"the project {change} before it imports `{name}`")
                self._warn(name)
