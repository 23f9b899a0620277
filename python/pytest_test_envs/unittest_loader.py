"""Finds and imports the order's unittest cases."""

from __future__ import annotations

import fnmatch
import importlib
import os
import sys
import traceback
import unittest
from typing import TYPE_CHECKING

from . import faults, places, text
from .order import PathSet
from .selection import Selection

if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import ModuleType

    from .channel import Events
    from .order import Order

_IGNORED_FOLDERS = (".*", "__pycache__", "node_modules", "site-packages", "build", "dist", "*.egg")


class Loader:
    def __init__(self, order: Order, events: Events, file_pattern: str, name_patterns: list[str]) -> None:
        self.has_failed = False
        self._order = order
        self._events = events
        self._file_pattern = file_pattern
        self._selection = Selection(order.only)
        self._loader = unittest.TestLoader()
        self._loader.testNamePatterns = [name if "*" in name else f"*{name}*" for name in name_patterns] or None

    def load(self) -> list[tuple[str, unittest.TestCase]]:
        """Each case with its id, in the order to run them."""
        allowed = PathSet(self._order.paths)
        files = dict.fromkeys(file for path in self._order.paths for file in self._files(path.partition("::")[0]))
        found = [(name, case) for file in files for name, case in self._cases(file) if allowed.covers(name)]
        for path in self._order.paths:
            if "::" in path and not self.has_failed and not any(map(PathSet([path]).covers, (n for n, _ in found))):
                self._fail(faults.saying(f"not found: {path}"))
        named = zip(text.case_ids(name for name, _ in found), (case for _, case in found))
        cases = [(case_id, case) for case_id, case in named if self._selection.takes(case_id)]
        self._selection.announce(self._events, [case_id for case_id, _ in cases])
        return cases

    def _files(self, path: str) -> Iterator[str]:
        path = os.path.normpath(os.path.join(places.ROOT, path))
        if os.path.isfile(path):
            yield path
        elif not os.path.isdir(path):
            self._fail(faults.saying(f"file or directory not found: {places.relative(path)}"))
        for folder, subfolders, names in os.walk(path):
            subfolders[:] = sorted(name for name in subfolders if not _is_ignored(folder, name))
            for name in sorted(fnmatch.filter(names, self._file_pattern)):
                if name.endswith(".py"):
                    yield os.path.join(folder, name)

    def _cases(self, path: str) -> list[tuple[str, unittest.TestCase]]:
        file = places.relative(path)
        try:
            module = _import(path)
            suite = self._loader.loadTestsFromModule(module, pattern=self._file_pattern)
        except unittest.SkipTest as skip:
            self._selection.skip_file(self._events, file, text.words(skip))
            return []
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            self._fail(faults.of_exception(error, f"{file}: "))
            return []
        return [(f"{file}::{_name(case)}", case) for case in _flatten(suite)]

    def _fail(self, fault: faults.Fault) -> None:
        self.has_failed = True
        self._events.send("collection_error", fault)


def _is_ignored(folder: str, name: str) -> bool:
    is_virtualenv = os.path.exists(os.path.join(folder, name, "pyvenv.cfg"))
    return is_virtualenv or any(fnmatch.fnmatch(name, pattern) for pattern in _IGNORED_FOLDERS)


def _import(path: str) -> ModuleType:
    """Imports a file as part of its package, with the folder above that package on `sys.path`."""
    folder, name = os.path.split(os.path.splitext(path)[0])
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder).isidentifier():
        folder, package = os.path.split(folder)
        name = f"{package}.{name}"
    if folder not in sys.path:
        sys.path.insert(0, folder)
    top = sys.modules.get(name.partition(".")[0])
    if top is None or os.path.dirname(top.__file__ or "") in (folder, os.path.join(folder, top.__name__)):
        return importlib.import_module(name)
    # Another folder has a module of the same name, so this one goes by its whole path.
    return importlib.import_module(os.path.splitext(places.relative(path))[0].replace("/", "."))


def _flatten(suite: unittest.TestSuite | unittest.TestCase) -> Iterator[unittest.TestCase]:
    if isinstance(suite, unittest.TestCase):
        yield suite
    else:
        for member in suite:
            yield from _flatten(member)


def _name(case: unittest.TestCase) -> str:
    """Doctests and function cases have ids of their own."""
    return f"{type(case).__name__}::{case._testMethodName}" if type(case).id is unittest.TestCase.id else case.id()
