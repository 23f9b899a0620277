"""A runner that is started ahead of its order. It must run none of the project's code, and know when it is stale."""

from __future__ import annotations

import contextlib
import glob
import importlib
import os
import sys
from importlib.machinery import all_suffixes
from typing import TYPE_CHECKING, Any, SupportsIndex

from . import places

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class _Guard:
    """An import finder that ends the process sooner than load a module of the project's."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        for finder in sys.meta_path:
            find_spec = getattr(finder, "find_spec", None)
            spec: ModuleSpec | None = find_spec(name, path, target) if find_spec and finder is not self else None
            if spec:
                if spec.has_location and spec.origin and not places.is_library(spec.origin):
                    os._exit(0)
                return spec
        return None


class _GuardFirst(list[Any]):
    """pytest inserts its own finder at the front of `sys.meta_path`."""

    def insert(self, index: SupportsIndex, finder: Any) -> None:
        super().insert(index or 1, finder)


class Standby:
    def __init__(self) -> None:
        self._guard = _Guard()
        self._meta_path = sys.meta_path
        sys.meta_path = _GuardFirst([self._guard, *sys.meta_path])
        self._distributions = _distributions_in_root()

    @staticmethod
    def preload(modules: Iterable[str]) -> None:
        for name in modules:
            with contextlib.suppress(ImportError):
                importlib.import_module(name)

    def watched_paths(self, settings: Iterable[str]) -> list[str]:
        """The files and folders whose change would make this process differ from a new one."""
        folders = [folder for folder in sys.path if folder not in (places.ROOT, os.path.dirname(places.PACKAGE))]
        paths = [*folders, *settings, sys.executable, os.path.join(sys.prefix, "pyvenv.cfg")]
        for folder in folders:
            paths += glob.glob(os.path.join(glob.escape(folder), "*.pth"))
        paths += [os.path.join(places.ROOT, name, "entry_points.txt") for name in self._distributions]
        paths += filter(None, map(_file_of, list(sys.modules.values())))
        return sorted({os.path.abspath(path) for path in paths})

    def release(self) -> bool:
        """Lets the project's code load. False if a new process would have imported something else."""
        self._meta_path[:] = [finder for finder in sys.meta_path if finder is not self._guard]
        sys.meta_path = self._meta_path
        importlib.invalidate_caches()
        return self._distributions == _distributions_in_root() and not any(map(_shadows, os.listdir(places.ROOT)))


def _file_of(module: object) -> str | None:
    # Not `getattr`, which would wake a lazy module.
    try:
        file = object.__getattribute__(module, "__dict__").get("__file__")
    except AttributeError:
        return None
    return file if isinstance(file, str) else None


def _distributions_in_root() -> list[str]:
    return sorted(name for name in os.listdir(places.ROOT) if name.endswith((".egg-info", ".dist-info")))


def _shadows(entry: str) -> bool:
    name, dot, suffix = entry.partition(".")
    if name == "__main__" or not _file_of(sys.modules.get(name)):
        return False
    return dot + suffix in all_suffixes() or os.path.isfile(os.path.join(places.ROOT, entry, "__init__.py"))
