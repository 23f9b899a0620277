"""Finds and imports the order's unittest cases."""

from __future__ import annotations

import fnmatch
import importlib
import os
import sys
import traceback
import unittest
from typing import TYPE_CHECKING

from ...base import faults, places, text
from ...channel.order import PathSet
from ..selection import Selection

if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import ModuleType

    from ...channel.order import Order
    from ...channel.pipes import Events

_IGNORED_FOLDERS = (".*", "__pycache__", "node_modules", "site-packages", "*.egg")
_OUTPUT_FOLDERS = ("build", "dist")
_INIT = "__init__.py"


class Loader:
    def __init__(self, order: Order, events: Events, file_pattern: str, name_patterns: list[str]) -> None:
        self.has_failed = False
        self._order = order
        self._events = events
        self._file_pattern = file_pattern
        self._selection = Selection(order.only)
        self._cases_by_file: dict[str, list[tuple[str, unittest.TestCase]]] = {}
        self._whole_packages: set[str] = set()
        self._name_patterns = [name if "*" in name else f"*{name}*" for name in name_patterns] or None

    def load(self) -> list[tuple[str, unittest.TestCase]]:
        """Each case with its id, in the order to run them."""
        allowed = PathSet(self._order.paths)
        for path in self._order.paths:
            for file in self._files(path.partition("::")[0]):
                if file not in self._cases_by_file:
                    self._cases_by_file[file] = self._cases(file)
        found = [(name, case) for cases in self._cases_by_file.values() for name, case in cases if allowed.covers(name)]
        for path in self._order.paths:
            if "::" in path and not self.has_failed and not any(map(PathSet([path]).covers, (n for n, _ in found))):
                self._fail(faults.saying(f"not found: {path}"))
        named = zip(text.case_ids(name for name, _ in found), (case for _, case in found))
        cases = [(case_id, case) for case_id, case in named if self._selection.takes(case_id)]
        self._selection.announce(self._events, [case_id for case_id, _ in cases], self.has_failed)
        return cases

    def _files(self, path: str) -> Iterator[str]:
        """Each file must be loaded before the next is asked for: a package may take over its whole folder."""
        path = os.path.normpath(os.path.join(places.ROOT, path))
        if os.path.isfile(path):
            yield path
        elif not os.path.isdir(path):
            self._fail(faults.saying(f"file or directory not found: {places.relative(path)}"))
        for folder, subfolders, names in os.walk(path):
            subfolders[:] = sorted(name for name in subfolders if not _is_ignored(folder, name))
            tests = sorted(name for name in fnmatch.filter(names, self._file_pattern) if name.endswith(".py"))
            init = os.path.join(folder, _INIT)
            if _INIT in names and (tests or _mentions_tests(init)):
                yield init
            if init in self._whole_packages:
                subfolders.clear()
            else:
                yield from (os.path.join(folder, name) for name in tests)

    def _cases(self, path: str) -> list[tuple[str, unittest.TestCase]]:
        file = places.relative(path)
        loader = unittest.TestLoader()
        loader.testNamePatterns = self._name_patterns
        try:
            if os.path.basename(path) == _INIT:
                return self._cases_of_package(path, loader)
            suite = loader.loadTestsFromModule(_import(path), pattern=self._file_pattern)
        except unittest.SkipTest as skip:
            self._selection.skip_file(self._events, file, text.words(skip))
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            self._fail(faults.of_exception(error, f"{file}: "))
        else:
            return [(f"{file}::{_name(case)}", case) for case in _flatten(suite)]
        self._whole_packages.add(path)
        return []

    def _cases_of_package(self, init: str, loader: unittest.TestLoader) -> list[tuple[str, unittest.TestCase]]:
        """As in unittest, a package that has `load_tests` decides alone what runs below it."""
        package, folder = _import(init), os.path.dirname(init)
        decides = hasattr(package, "load_tests")
        if decides:
            self._whole_packages.add(init)
        if decides and hasattr(package, "__path__"):
            top = os.path.normpath(os.path.join(folder, *[os.pardir] * len(package.__name__.split("."))))
            suite = loader.discover(folder, self._file_pattern, top)
        else:
            suite = loader.loadTestsFromModule(package, pattern=self._file_pattern)
        for details in map(str, loader.errors):
            lines = details.strip().splitlines()
            self._fail(faults.saying(f"{places.relative(init)}: {lines[0]} {lines[-1]}", details))
        cases = []
        for case in _flatten(suite):
            home = places.of_module(type(case).__module__) or init
            is_below = home != init and home.startswith(os.path.join(folder, ""))
            is_found_anyway = is_below and fnmatch.fnmatch(os.path.basename(home), self._file_pattern)
            if decides or not is_found_anyway:
                cases.append((f"{places.relative(home if is_below else init)}::{_name(case)}", case))
        return cases

    def _fail(self, fault: faults.Fault) -> None:
        self.has_failed = True
        self._events.send("collection_error", fault)


def _is_ignored(folder: str, name: str) -> bool:
    is_virtualenv = os.path.exists(os.path.join(folder, name, "pyvenv.cfg"))
    is_output = name in _OUTPUT_FOLDERS and not os.path.exists(os.path.join(folder, name, _INIT))
    return is_virtualenv or is_output or any(fnmatch.fnmatch(name, pattern) for pattern in _IGNORED_FOLDERS)


def _mentions_tests(path: str) -> bool:
    """A package with no sign of tests is not imported."""
    with open(path, "rb") as file:
        source = file.read()
    return b"load_tests" in source or b"TestCase" in source


def _import(path: str) -> ModuleType:
    """Imports a file as part of its package, with the folder above that package on `sys.path`."""
    folder, name = os.path.split(os.path.splitext(path)[0])
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder).isidentifier():
        folder, package = os.path.split(folder)
        name = f"{package}.{name}"
    name = name.removesuffix(".__init__")
    if folder not in sys.path:
        sys.path.insert(0, folder)
    top = sys.modules.get(name.partition(".")[0])
    if top is None or os.path.dirname(top.__file__ or "") in (folder, os.path.join(folder, top.__name__)):
        return importlib.import_module(name)
    # Another folder has a module of the same name, so this one goes by its whole path.
    return importlib.import_module(
        os.path.splitext(places.relative(path))[0].replace("/", ".").removesuffix(".__init__")
    )


def _flatten(suite: unittest.TestSuite | unittest.TestCase) -> Iterator[unittest.TestCase]:
    if isinstance(suite, unittest.TestCase):
        yield suite
    else:
        for member in suite:
            yield from _flatten(member)


def _name(case: unittest.TestCase) -> str:
    """Doctests and function cases have ids of their own."""
    return f"{type(case).__name__}::{case._testMethodName}" if type(case).id is unittest.TestCase.id else case.id()
