"""Holds pytest's collection to the order, and reports what was collected."""

from __future__ import annotations

import ast
from types import FunctionType
from typing import TYPE_CHECKING, Any

import pytest

from ... import plugin
from ...base import faults, places, text
from ...channel.order import PathSet, enclosing_names, ids_where_defined
from ..selection import Selection

if TYPE_CHECKING:
    from collections.abc import Generator, Iterator
    from pathlib import Path

    from ...channel.order import Order
    from ...channel.pipes import Events

CASE_ID: pytest.StashKey[str] = pytest.StashKey()


def node_id(node: pytest.Item | pytest.Collector) -> str:
    """pytest's node id, but from the project root, which need not be pytest's rootdir."""
    _, separator, name = node.nodeid.partition("::")
    if "@" in name and getattr(node.config.option, "loadgroup", False) and node.get_closest_marker("xdist_group"):
        name = name.rpartition("@")[0]
    return places.relative(str(node.path)) + separator + name


def marked_test_id(mark: pytest.Mark) -> str:
    return str(mark.kwargs.get("test_id", mark.args[0] if mark.args else ""))


def root_cause(error: BaseException) -> BaseException:
    """The project's own exception, where pytest has wrapped it."""
    is_wrapper = type(error).__name__ in ("CollectError", "ConftestImportFailure", "PluginImportFailure")
    return root_cause(error.__cause__) if is_wrapper and error.__cause__ else error


def skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, (tuple, list)) else str(report.longrepr)
    return reason.removeprefix("Skipped: ")


class Collection:
    def __init__(self, config: pytest.Config, order: Order, paths: list[str], events: Events) -> None:
        self._config = config
        self._order = order
        self._paths = paths
        self._events = events
        self._allowed = PathSet(order.paths)
        self._selection = Selection(order.only)
        self._has_failed = False
        self._skipped_files: list[str] = []
        self._unlisted: set[str] = set()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, Any, None]:
        # Paths in `addopts` would be imported even if their cases were dropped afterwards.
        self._config.args = list(self._paths)
        self._config.option.file_or_dir = list(self._paths)
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo:
            return
        report = outcome.get_result()
        if isinstance(collector, (pytest.Module, pytest.Class)) and not self._allowed.covers(node_id(collector)):
            self._unlisted.update(name for node in report.result for name in self._marked_names(node))
        if report.skipped:
            self._skipped_files.append(node_id(collector))
            verifies = _requirements_written_in(collector.path) if isinstance(collector, pytest.Module) else []
            self._selection.skip_file(self._events, node_id(collector), skip_reason(report), verifies)

    def pytest_exception_interact(self, node: pytest.Collector, call: pytest.CallInfo[Any], report: object) -> None:
        if isinstance(report, pytest.CollectReport) and call.excinfo:
            error, prefix = root_cause(call.excinfo.value), f"{node_id(node)}: "
            fault = faults.of_exception(error, prefix)
            self._events.send("collection_error", fault)
            setattr(report, "is_sent_to_test_envs", True)  # noqa: B010

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._has_failed |= report.failed
        if report.failed and not hasattr(report, "is_sent_to_test_envs"):
            self._events.send("collection_error", faults.saying(report.longreprtext, report.longreprtext))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, None]:
        # Judged before other plugins can rename the items.
        named = [(item, name) for item in items if self._allowed.covers(name := node_id(item))]
        items[:] = [item for item, _ in named]
        if named and len(self._order.paths) > 1 and not self._has_failed:
            self._warn_of_empty_paths({name.partition("::")[0] for _, name in named}.union(self._skipped_files))
        for item, name in named:
            if self._order.reserves_for_hil(name, _other_ids(item)):
                item.stash[plugin.RESERVED_FOR_HIL] = True
        yield
        remaining = set(map(id, items))
        if left_out := [(item, name) for item, name in named if id(item) not in remaining]:
            case_ids = text.case_ids(name for _, name in left_out)
            self._events.send("left_out", list(zip(case_ids, (_requirements_of(item) for item, _ in left_out))))
        for item, case_id in zip(items, text.case_ids(map(node_id, items))):
            item.stash[CASE_ID] = case_id
        items[:] = [item for item in items if self._selection.takes(item.stash[CASE_ID])]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None, Any, None]:
        case_ids = [case_id_of(item) for item in session.items]
        self._selection.announce(self._events, case_ids, self._has_failed)
        for item, case_id in zip(session.items, case_ids):
            if requirements := _requirements_of(item):
                self._events.send("verifies", {"id": case_id, "requirements": requirements})
        self._warn_of_unlisted_cases()
        yield

    def _marked_names(self, node: pytest.Item | pytest.Collector) -> Iterator[str]:
        """pytest does not look into a class that no path names, so its methods' marks are read here."""
        members = vars(node.obj) if isinstance(node, pytest.Class) else {}
        marks = {"": node.get_closest_marker("ct")}
        for name, member in members.items():
            own = getattr(member, "pytestmark", ()) if isinstance(member, FunctionType) else ()
            marks[f"::{name}"] = next((mark for mark in own if mark.name == "ct"), None)
        for name, mark in marks.items():
            if mark and marked_test_id(mark).lower() == self._order.test_id.lower():
                yield node_id(node).partition("[")[0] + name

    def _warn_of_unlisted_cases(self) -> None:
        """Whoever has just written one would take the verdict to cover it."""
        partly_listed = {start for path in self._order.paths for start in enclosing_names(path)}
        unlisted = [name for name in sorted(self._unlisted - partly_listed) if not self._allowed.covers(name)]
        if unlisted:
            more = f" (and {len(unlisted) - 1} more)" if len(unlisted) > 1 else ""
            message = f"{unlisted[0]}{more} has this TEST ID's marker but did not run. Add it to the TEST ID's `path`."
            self._events.send("warning", text.clip(message, faults.MAX_MESSAGE))

    def _warn_of_empty_paths(self, files: set[str]) -> None:
        """pytest itself objects only to a node id that it does not find."""
        for path in self._order.paths:
            if "::" not in path and path not in files and not any(map(PathSet([path]).covers, files)):
                self._events.send("warning", f"No test was collected from {path}.")


def case_id_of(item: pytest.Item) -> str:
    """Plugins may add items at any time."""
    return item.stash.get(CASE_ID, None) or text.case_ids([node_id(item)])[0]


def _requirements_of(item: pytest.Item) -> list[str]:
    """From its own `verifies` markers, and those of its class and module. An argument may be a list."""
    names: dict[str, None] = {}
    for mark in item.iter_markers("verifies"):
        for given in mark.args:
            for name in given if isinstance(given, (list, tuple)) else [given]:
                names[text.clip(text.words(name).strip(), 200)] = None
    return [name for name in names if name]


def _requirements_written_in(path: Path) -> list[str]:
    """A file that skips itself on import has no markers yet, so its source has to tell."""
    from ..assertions.forms import last_name

    try:
        module = ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return []
    marks = [node for node in ast.walk(module) if isinstance(node, ast.Call) and last_name(node) == "verifies"]
    names = {last_name(node) for mark in marks for argument in mark.args for node in ast.walk(argument)} - {""}
    assignments = (node for node in ast.walk(module) if isinstance(node, ast.Assign))
    constants = [node.value for node in assignments if not names.isdisjoint(map(last_name, node.targets))]
    values = (node.value for part in (*marks, *constants) for node in ast.walk(part) if isinstance(node, ast.Constant))
    return list(dict.fromkeys(text.clip(value.strip(), 200) for value in values if value and isinstance(value, str)))


def _other_ids(item: pytest.Item) -> Iterator[str]:
    if isinstance(item, pytest.Function):
        yield from ids_where_defined(item.cls, None if item.cls else item.function, item.name)
