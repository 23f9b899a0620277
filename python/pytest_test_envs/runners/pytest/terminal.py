"""Fits what pytest itself prints to a log that also has the tests' output. No option of pytest's changes for that."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

from ...base import text
from .wrappers import outermost

if TYPE_CHECKING:
    from collections.abc import Generator

    from ...channel.order import Order
    from ...channel.pipes import Channel

_PYTESTS_OWN_HEADER = ("rootdir: ", "configfile: ", "testpaths: ", "plugins: ", "cachedir: ")


class Terminal:
    def __init__(self, order: Order, channel: Channel) -> None:
        self._order = order
        self._channel = channel
        self._owes_header = False

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None, Any, None]:
        reporter: Any = session.config.pluginmanager.get_plugin("terminalreporter")
        if reporter:
            self._fit(reporter)
        outcome = yield
        if self._owes_header and outcome.excinfo is None:
            _print_header(reporter, session.config)

    def _fit(self, reporter: Any) -> None:
        # File names and percentages would land in the middle of what the cases print.
        reporter._showfspath = reporter._show_progress_info = False
        if reporter.verbosity == 0 and type(reporter).__module__ == "_pytest.terminal":
            reporter.__class__ = type("TerminalReporter", (type(reporter),), {"verbosity": -1})
            reporter.report_collect = lambda *_, **__: None
            self._owes_header = not reporter.no_header
        if self._order.secrets:
            # The supervisor masks whole secrets in the log, but pytest's summary shortens them.
            write = reporter._tw.write
            reporter._tw.write = lambda message, **style: write(text.mask(message), **style)

    @outermost
    def pytest_report_teststatus(self) -> Generator[None, Any, Any]:
        """Drops the progress dots."""
        status = yield
        return (status[0], "", status[2]) if status and status[1] else status

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, Any, None]:
        self._channel.end_cases()

        def show_once(report: Any) -> None:
            """What the case printed is in the log already."""
            report.toterminal(terminalreporter._tw)

        terminalreporter._outrep_summary = show_once
        terminalreporter._handle_teardown_sections = terminalreporter.print_teardown_sections = lambda _: None
        yield


def _print_header(reporter: Any, config: pytest.Config) -> None:
    """A quiet reporter prints none, but what the project and its plugins add to it belongs in the log."""
    for part in reversed(config.hook.pytest_report_header(config=config, start_path=config.invocation_params.dir)):
        for line in [part] if isinstance(part, str) else part:
            if not line.startswith(_PYTESTS_OWN_HEADER):
                reporter.write_line(line)
