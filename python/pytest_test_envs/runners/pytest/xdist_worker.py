"""The plugin that each pytest-xdist worker loads. See `xdist_controller`."""

from __future__ import annotations

import os
import sys
from os.path import exists
from typing import TYPE_CHECKING, Any

import pytest

from ... import plugin
from ...base import text
from ...channel.order import Order
from ...channel.pipes import Events, decode, print_to_log
from ...channel.stopping import Stopper, in_background
from .. import bytecode, no_input, on_failure, unset_variables
from ..assertions import imports, reached
from .addopts import Addopts
from .capture import LiveCapture
from .cases import Cases
from .collection import Collection, case_id_of
from .options import ProjectOptions
from .required import stand_in_for_wheel
from .runner import Progress, as_arguments
from .xdist_controller import POLL_SECONDS, STOP_FILE

if TYPE_CHECKING:
    from collections.abc import Generator

# Buffered by the line, which keeps workers from garbling each other's lines in the log.
_STDOUT = sys.stdout


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    stand_in_for_wheel(pluginmanager)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, None]:
    # xdist has pointed standard output at the null device.
    print_to_log(sys.stderr.fileno())
    bytecode.spare_young_sources()
    imports.install([])
    unset_variables.watch()
    known = early_config.known_args_namespace
    known.file_or_dir = [path for path in known.file_or_dir if path in early_config.invocation_params.args]
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, None]:
    brief = decode(getattr(config, "workerinput")["test_envs"])  # noqa: B009
    order = config.stash[plugin.ORDER] = Order(brief["order"])
    text.hide(order.secrets)
    reached.harness += order.harness
    events = Events(os.open(brief["events"], os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)))
    unset_variables.report_to(events)
    events.requests.folder = os.path.dirname(brief["events"])
    on_failure.is_owed = order.has_on_failure
    stopper = Stopper(events)
    progress = Progress(events, stopper)
    progress.cases = Cases(config, order, events, stopper, None)
    collection = Collection(config, order, as_arguments(order.paths), events)
    addopts = Addopts(config, order, brief["args"], events)
    capture = LiveCapture(order.spool_dir, events, stopper, is_worker=True)
    no_input.replace_input(events)
    if config.getoption("capture", "no") in ("no", "tee-sys"):
        no_input.refuse_reads(events)
    for each in (plugin, progress, ProjectOptions(config, order), collection, addopts, capture, _Worker(events)):
        config.pluginmanager.register(each)
    stop_file = os.path.join(os.path.dirname(brief["events"]), STOP_FILE)
    in_background(lambda: _await_stop(stop_file, stopper))
    yield
    stopper.is_over = True
    capture.close()


def _await_stop(stop_file: str, stopper: Stopper) -> None:
    while not exists(stop_file):
        stopper.sleep(POLL_SECONDS)
    stopper.stop()
    stopper.interrupt()
    _STDOUT.flush()


class _Worker:
    def __init__(self, events: Events) -> None:
        self._events = events

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        """Only what the cases print belongs in the log: the controller writes the summary."""
        reporter: Any = config.pluginmanager.get_plugin("terminalreporter")
        if reporter:
            reporter._tw._file = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115
            config.add_cleanup(reporter._tw._file.close)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._events.send("case_ids", {item.nodeid: case_id_of(item) for item in session.items})
