"""Keeps the project's `addopts` from narrowing a run unnoticed."""

from __future__ import annotations

import fnmatch
import os
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest
from _pytest.pathlib import fnmatch_ex

from ...base import text
from ...channel.order import PathSet
from ..selection import Selection
from .collection import node_id
from .options import all_options

if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Generator, Iterator, Sequence

    from ...channel.order import Order
    from ...channel.pipes import Events

# These let an earlier run decide what this one covers.
_RESUMING = ("lf", "stepwise", "stepwise_skip", "stepwise_reset")
# The modules and functions of pytest that deselect, and the option that each acts on.
_DESELECTORS = {"deselect_by_keyword": "keyword", "deselect_by_mark": "markexpr", "_pytest.main": "deselect"}


class Addopts:
    def __init__(self, config: pytest.Config, order: Order, target_args: list[str], events: Events) -> None:
        self._config = config
        self._order = order
        self._target_args = target_args
        self._events = events
        self._deselected = 0
        self._ignored: set[Path] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self) -> None:
        for option in _RESUMING:
            if getattr(self._config.option, option, False) and not getattr(self._parse(self._target_args), option):
                setattr(self._config.option, option, False)
        if self._order.only is None and (self._config.option.ignore or self._config.option.ignore_glob):
            self._config.pluginmanager.register(_IgnoredPaths(self._ignored))

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        option = _deselecting_option()
        if option is None:
            return
        from_addopts = getattr(self._parse(self._config.getini("addopts")), option, None)
        from_target = getattr(self._parse(self._target_args), option, None)
        if option == "deselect":
            items = [item for item in items if not item.nodeid.startswith(tuple(from_target or ()))]
        elif from_target:
            return
        if from_addopts:
            self._deselected += sum(map(Selection(self._order.only).takes, text.case_ids(map(node_id, items))))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self) -> None:
        if count := self._deselected + self._count_ignored_files():
            self._events.send("deselected", count)

    def _count_ignored_files(self) -> int:
        """An ignored file is not imported, so it counts as one case."""
        if not self._ignored:
            return 0
        allowed, from_target = PathSet(self._order.paths), self._parse(self._target_args)
        paths = [path for path in self._ignored if allowed.covers(str(path)) and _ignores(self._config.option, path)]
        return len({file for path in paths for file in self._test_files(path, from_target)})

    def _test_files(self, path: Path, from_target: Namespace) -> Iterator[Path]:
        def matches(setting: str) -> bool:
            return any(fnmatch_ex(pattern, path) for pattern in self._config.getini(setting))

        if _ignores(from_target, path):
            return
        if not os.path.isdir(path):
            if path.suffix == ".py" and matches("python_files"):
                yield path
        elif os.access(path, os.R_OK) and not (matches("norecursedirs") or (path / "pyvenv.cfg").exists()):
            for entry in path.iterdir():
                if not (entry.is_symlink() and entry.is_dir()):
                    yield from self._test_files(entry, from_target)

    def _parse(self, args: list[str]) -> Namespace:
        """Parses a part of the command line, which may lack an option that the project requires."""
        required = [attrs for option in all_options(self._config) if (attrs := option.attrs()).get("required")]
        for attrs in required:
            attrs["required"] = False
        try:
            return self._config._parser.parse_known_args(args)
        finally:
            for attrs in required:
                attrs["required"] = True


class _IgnoredPaths:
    def __init__(self, found: set[Path]) -> None:
        self._found = found

    @pytest.hookimpl(hookwrapper=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo is None and outcome.get_result():
            self._found.add(collection_path)


def _ignores(options: Namespace, path: Path) -> bool:
    return any(path == Path(os.path.abspath(each)) for each in options.ignore or ()) or any(
        fnmatch.fnmatch(str(path), os.path.abspath(pattern)) for pattern in options.ignore_glob or ()
    )


def _deselecting_option() -> str | None:
    """The option behind the present call of `pytest_deselected`, or None if a conftest.py or a plugin made it."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if module != __name__ and not module.startswith("pluggy"):
            return _DESELECTORS.get(frame.f_code.co_name) or _DESELECTORS.get(module)
    return None
