"""Decides what counts as a failing case's output: its `logging` does, and a shared fixture's teardown does not."""

from __future__ import annotations

import contextlib
import sys
from typing import TYPE_CHECKING, Callable

if TYPE_CHECKING:
    import pytest

    from ...channel.pipes import Events


class LastWords:
    def __init__(self, config: pytest.Config, events: Events) -> None:
        self._config = config
        self._events = events
        self._failure: pytest.TestReport | None = None
        self._logged_in_teardown: str | None = None
        """Set once the teardown has reached what is shared."""

    def forget(self) -> None:
        self._failure = self._logged_in_teardown = None

    def note_failure(self, item: pytest.Item, report: pytest.TestReport) -> None:
        if report.when == "teardown":
            return

        def end_output() -> None:
            if self._failure is report:
                self._logged_in_teardown = self._logged_in_phase().strip()
                logged = filter(None, (report.caplog, self._logged_in_teardown))
                self._events.end_output("".join(f"{records}\n" for records in logged))

        self._failure = report
        _before_shared_teardown(item, end_output)

    def note_interrupt(self, item: pytest.Item) -> None:
        _print_logging(self._logged_in_phase())
        self.forget()
        _before_shared_teardown(item, self._events.end_output)

    def conclude(self, report: pytest.TestReport) -> str | None:
        """Takes the last report. Returns the output under xdist, where the log cannot tell cases apart."""
        if self._failure and self._logged_in_teardown is not None:
            logged = "".join(content for _, content in report.get_sections("Captured log teardown"))
            _print_logging(logged.removeprefix(self._logged_in_teardown).lstrip())
            report = self._failure
        else:
            _print_logging(report.caplog)
        self.forget()
        return report.capstdout + report.capstderr + report.caplog if hasattr(self._config, "workerinput") else None

    def _logged_in_phase(self) -> str:
        logging = self._config.pluginmanager.get_plugin("logging-plugin")
        return str(logging.report_handler.stream.getvalue()) if logging else ""


def _before_shared_teardown(item: pytest.Item, action: Callable[[], None]) -> None:
    """Its class or module is the first shared thing to be torn down, and the newest finalizer runs first."""
    with contextlib.suppress(AssertionError):  # It was never set up.
        if item.parent:
            item.parent.addfinalizer(action)


def _print_logging(records: str) -> None:
    """pytest holds back what `logging` wrote. A failing case's records belong with its output."""
    if records:
        with contextlib.suppress(OSError, ValueError):
            print(records.rstrip(), file=sys.__stderr__)
