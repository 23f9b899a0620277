"""A runner that is started ahead of its order. It must run none of the project's code, and know when it is stale."""

from __future__ import annotations

import contextlib
import glob
import importlib
import os
import sys
from importlib.machinery import all_suffixes
from typing import TYPE_CHECKING, Any, Callable, SupportsIndex

from ..base import places
from .early_reads import EarlyReads
from .surroundings import file_of

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

    from .preload import Preload

_NEVER_COLLECTED = ("__pycache__", "node_modules", "site-packages")


class _Guard:
    """An import finder that ends the process sooner than load a module of the project's."""

    def __init__(self) -> None:
        self.give_up: Callable[[str], None] = lambda _reason: os._exit(0)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        for finder in sys.meta_path:
            find_spec = getattr(finder, "find_spec", None)
            spec: ModuleSpec | None = find_spec(name, path, target) if find_spec and finder is not self else None
            if spec:
                if spec.has_location and spec.origin and not places.is_library(spec.origin):
                    self.give_up(f"it imports `{name}`, which is not an installed module")
                return spec
        return None


class _GuardFirst(list[Any]):
    """pytest inserts its own finder at the front of `sys.meta_path`."""

    def insert(self, index: SupportsIndex, finder: Any) -> None:
        super().insert(index or 1, finder)


class Standby:
    def __init__(self) -> None:
        # A .pth file can have loaded the project's code already.
        if any(places.own(file) for file in filter(None, map(file_of, list(sys.modules.values())))):
            os._exit(0)
        self._guard = _Guard()
        self._meta_path = sys.meta_path
        sys.meta_path = _GuardFirst([self._guard, *sys.meta_path])
        self._distributions = _distributions_in_root()
        self._preloaded: set[str] = set()
        self._pythonpath: list[str] = []
        self._early_reads = EarlyReads()

    def import_ahead(self, modules: Iterable[str], pythonpath: list[str]) -> None:
        """A new process imports these only once `pythonpath` and the tests' folders may be on `sys.path`."""
        before = set(sys.modules)
        for name in modules:
            with contextlib.suppress(ImportError):
                importlib.import_module(name)
        self._preloaded = {name for name in sys.modules.keys() - before if "." not in name}
        self._pythonpath = pythonpath

    def preload(self, preload: Preload) -> None:
        self._guard.give_up = preload.imports.give_up
        self._early_reads.is_everywhere = True
        preload.load()

    def watched_paths(self, settings: Iterable[str]) -> list[str]:
        """The files and folders whose change would make this process differ from a new one."""
        read = self._early_reads.stop()
        folders = [folder for folder in sys.path if folder not in (places.ROOT, os.path.dirname(places.PACKAGE))]
        paths = [*read, *folders, *settings, sys.executable, os.path.join(sys.prefix, "pyvenv.cfg")]
        for folder in folders:
            paths += glob.glob(os.path.join(glob.escape(folder), "*.pth"))
        paths += [os.path.join(places.ROOT, name, "entry_points.txt") for name in self._distributions]
        paths += filter(None, map(file_of, list(sys.modules.values())))
        return sorted({os.path.abspath(path) for path in paths})

    def release(self, paths: list[str]) -> bool:
        """Lets the project's code load. False if a new process would have imported or read something else."""
        self._meta_path[:] = [finder for finder in sys.meta_path if finder is not self._guard]
        sys.meta_path = self._meta_path
        importlib.invalidate_caches()
        return not (
            self._distributions != _distributions_in_root()
            or self._early_reads.has_any_come_or_gone()
            or any(_shadows(places.ROOT, entry) for entry in os.listdir(places.ROOT))
            or any(
                entry.partition(".")[0] in self._preloaded and _shadows(folder, entry)
                for folder, entries in _importable_folders(paths, self._pythonpath)
                for entry in entries
            )
        )


def _importable_folders(paths: list[str], pythonpath: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each folder other than the root that pytest may put on `sys.path`, with its entries."""
    targets = {os.path.normpath(os.path.join(places.ROOT, path.partition("::")[0])) for path in paths}
    folders = set(pythonpath)
    for target in targets:
        for folder, subfolders, files in os.walk(target):
            if "__init__.py" not in files:
                yield folder, subfolders + files
            is_virtualenv = "pyvenv.cfg" in files
            subfolders[:] = [n for n in subfolders if not (is_virtualenv or n[0] == "." or n in _NEVER_COLLECTED)]
        above = os.path.dirname(target)
        while len(above) > len(places.ROOT):
            folders.add(above)
            above = os.path.dirname(above)
    for folder in folders:
        with contextlib.suppress(OSError):
            entries = os.listdir(folder)
            if folder in pythonpath or "__init__.py" not in entries:
                yield folder, entries


def _distributions_in_root() -> list[str]:
    return sorted(name for name in os.listdir(places.ROOT) if name.endswith((".egg-info", ".dist-info")))


def _shadows(folder: str, entry: str) -> bool:
    name, dot, suffix = entry.partition(".")
    if name == "__main__" or not file_of(sys.modules.get(name)):
        return False
    return dot + suffix in all_suffixes() or os.path.isfile(os.path.join(folder, entry, "__init__.py"))
