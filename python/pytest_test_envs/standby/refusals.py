"""Remembers which of the `preload` modules must not be imported ahead, until a file that decided it changes."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import traceback
from importlib.machinery import PathFinder
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ..base import places

if TYPE_CHECKING:
    from collections.abc import Iterable


class Refusals:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.listed: list[str] = settings["modules"]
        self._path: str = settings["refusals"]
        self._installed = {module for module in self.listed if _is_installed(module.partition(".")[0])}
        self._entries: dict[str, dict[str, Any]] = {}
        with contextlib.suppress(OSError, ValueError), open(self._path, encoding="utf-8") as file:
            self._entries = {
                name: entry for name, entry in json.load(file).items() if entry["files"] == _stamps(entry["files"])
            }

    def reason(self, module: str) -> str | None:
        if module in self._entries:
            return str(self._entries[module]["reason"])
        return None if module in self._installed else "it is the project's own, or is not installed"

    def add(self, modules: Iterable[str], reason: str) -> None:
        """Called during the import, so the stack has the files that asked for it."""
        files = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe())]
        files += [file for name in list(sys.modules) if name.endswith("conftest") and (file := places.of_module(name))]
        stamps = _stamps([*filter(places.own, files), *filter(places.is_library, sys.path)])
        self._entries.update((module, {"reason": reason, "files": stamps}) for module in modules)
        draft = f"{self._path}.{os.getpid()}"
        with contextlib.suppress(OSError):
            with open(draft, "w", encoding="utf-8") as output:
                json.dump(self._entries, output)
            os.replace(draft, self._path)


def _is_installed(package: str) -> bool:
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):
        return False
    in_root = PathFinder.find_spec(package, [places.ROOT])
    if spec is None or (in_root and in_root.origin):
        return False
    return all(map(places.is_library, [spec.origin] if spec.has_location and spec.origin else _folders(spec)))


def _folders(spec: Any) -> list[str]:
    return list(spec.submodule_search_locations or ())


def _stamps(paths: Iterable[str]) -> dict[str, int]:
    return {path: os.stat(path).st_mtime_ns if os.path.exists(path) else 0 for path in paths}
