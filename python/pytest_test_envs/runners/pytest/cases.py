"""Reports each case as pytest runs it.

Reports are read as they are made, not as they are logged: plugins that retry hold them back, or log only some.
"""

from __future__ import annotations

import traceback
from typing import TYPE_CHECKING, Any

import pytest

from ... import plugin
from ...base import faults, text
from ...ct_result import CaseRecord, OutOfLimitsError, questions
from .. import on_failure, unrun
from ..attempt import Attempt
from .collection import case_id_of, skip_reason
from .last_words import LastWords
from .wrappers import outermost

if TYPE_CHECKING:
    from collections.abc import Generator
    from warnings import WarningMessage

    from ...channel.order import Order
    from ...channel.pipes import Events
    from ...channel.stopping import Stopper
    from ..assertions.reached import Asserted
    from ..coverage_run import CoverageRun
    from ..step_trace import StepTrace


class Cases:
    def __init__(
        self,
        config: pytest.Config,
        order: Order,
        events: Events,
        stopper: Stopper,
        coverage: CoverageRun | StepTrace | None,
    ) -> None:
        self._config = config
        self._order = order
        self._events = events
        self._stopper = stopper
        self._coverage = coverage
        self._item: pytest.Item | None = None
        self._attempt: Attempt | None = None
        self._is_watched = False
        self._record: CaseRecord | None = None
        self._holder: object = None
        self._last_call: pytest.TestReport | None = None
        self._last_good: pytest.TestReport | None = None
        self._last_words = LastWords(config, events)
        config.stash[plugin.RECORD] = self.record
        config.stash[plugin.PERSON] = questions.through_supervisor(events)
        stopper.on_stop.append(self.send_dicts)

    def record(self) -> CaseRecord | None:
        if self._attempt and not self._record:
            self._record = CaseRecord(self._events, self._attempt.id, self._order.attachments_dir)
        return self._record

    def send_dicts(self) -> None:
        item = self._item
        if self._holder is None and item:
            self._holder = (getattr(item, "funcargs", None) or {}).get("ct_result")
            if self._holder is None and plugin.CT_RESULT in item.stash:
                self._holder = item.stash[plugin.CT_RESULT]
        if self._holder is not None and (record := self.record()):
            record.dicts(self._holder)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> None:
        self._item, self._is_watched = item, False

    @outermost
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, Any, Any]:
        if self._stopper.is_stopping:
            raise item.session.Interrupted("stopped by test-envs")
        if self._attempt:  # A plugin retries it without a report of the first try.
            self._attempt.conclude("failed")
            self._end(None)
        self._item, self._is_watched = item, True
        self._begin(item)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        case = getattr(item, "_testcase", None) if on_failure.is_owed else None
        if case and (attempt := self._attempt) and not item.get_closest_marker("xfail"):

            def has_failed() -> None:
                _stop_timer(item)
                attempt.hold_for_on_failure()

            on_failure.watch(case, has_failed)

    @outermost
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        if self._is_watched:
            self._take(report, call.excinfo.value if call.excinfo else None)
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not self._is_watched and self._item:  # A plugin ran the case elsewhere, as pytest-forked does.
            if not self._attempt:
                self._begin(self._item)
            self._take(report, None)
        elif report is self._last_good and report.failed and self._item:  # A hook failed it after it was made.
            if self._attempt:
                phase = "setup" if report.when == "setup" else "call"
                self._attempt.fail("failed" if phase == "call" else "error", phase, _fault(self._item, report, None))
            else:
                message = f"A hook failed the teardown of {case_id_of(self._item)} after the case was recorded."
                self._events.send("warning", text.clip(message, 500))

    def pytest_warning_recorded(self, warning_message: WarningMessage, nodeid: str) -> None:
        """pytest lets the case pass, though the thread may have been the one that checked the board."""
        if warning_message.category.__name__ == "PytestUnhandledThreadExceptionWarning":
            lines = text.words(warning_message.message).rpartition("most recent call last):\n")[2].splitlines()
            error = next((line for line in lines if not line.startswith(" ")), "")
            self._events.send("warning", text.clip(f"A thread raised during {nodeid}: {error}", 500))

    def close_interrupted(self, error: BaseException) -> None:
        if not (self._attempt and self._item):
            return
        self._last_words.note_interrupt(self._item)
        # unittest skips `tearDown` and cleanups after a KeyboardInterrupt, and they may switch the bench off.
        if isinstance(error, KeyboardInterrupt) and (case := _test_case_in(error)):
            try:
                if "_callTestMethod" in faults.function_names(error):
                    _callTearDown(case)
            except Exception:
                traceback.print_exc()
            case.doCleanups()

    def _begin(self, item: pytest.Item) -> None:
        self._attempt = Attempt(self._events, case_id_of(item), self._order.mode == "hil")
        self._last_call = None
        self._last_words.forget()
        if self._coverage:
            self._coverage.switch_to(self._attempt.id)

    def _take(self, report: pytest.TestReport, error: BaseException | None) -> None:
        attempt, item, phase = self._attempt, self._item, report.when
        if attempt is None or item is None:
            return
        _note_assertions(attempt.asserted, item, phase, error)
        self._last_good = report if report.outcome in ("passed", "skipped") else None
        if phase == "call":
            # Subtests are reported as calls too, ahead of their parent.
            if subtest := self._last_call:
                attempt.count_subtest(subtest.skipped, _why_skipped(subtest) if subtest.skipped else None)
            self._last_call = report
        if report.outcome not in ("passed", "skipped"):
            is_failure = phase == "call" or isinstance(error, OutOfLimitsError)
            known_phase = phase if phase in ("setup", "teardown") else "call"
            self._last_words.note_failure(item, report)
            _stop_timer(item)
            attempt.fail("failed" if is_failure else "error", known_phase, _fault(item, report, error))
        elif report.outcome == "skipped":
            attempt.conclude("xfailed" if hasattr(report, "wasxfail") else "skipped", _why_skipped(report))
        elif phase == "call":
            if (case := getattr(item, "_testcase", None)) and (reason := unrun.reason(case)):
                attempt.fail("failed", "call", _fault(item, report, TypeError(reason)))
            if error is not None:
                attempt.asserted.note_overruled()
            attempt.conclude("passed")
        self.send_dicts()
        if phase not in ("setup", "call"):
            self._end(report)

    def _end(self, report: pytest.TestReport | None) -> None:
        attempt, item = self._attempt, self._item
        if attempt is None or item is None:
            return
        if plugin.CT_RESULT in item.stash:
            # A fixture that outlasts `ct_result` may have measured in its own teardown.
            if failure := item.stash[plugin.CT_RESULT].take_failure():
                attempt.fail("failed", "teardown", failure.fault)
            del item.stash[plugin.CT_RESULT]
        self._attempt = self._record = self._holder = None
        output = self._last_words.conclude(report) if report and attempt.fault_count else None
        # The case in progress at a stop stays open, even if it swallowed the interrupt.
        if not self._stopper.is_stopping:
            attempt.end(output)
        if self._coverage:
            self._coverage.switch_to("")


def _note_assertions(asserted: Asserted, item: pytest.Item, phase: str | None, error: BaseException | None) -> None:
    if phase == "setup":
        function = item.obj if isinstance(item, pytest.Function) else None
        asserted.begin_call(function, getattr(getattr(item, "callspec", None), "params", None))
        asserted.add_doctest(getattr(getattr(item, "dtest", None), "examples", []))
    elif phase == "call":
        asserted.end_call()
    if error is not None:
        asserted.note_error(error)


def _why_skipped(report: pytest.TestReport) -> str:
    return str(report.wasxfail).removeprefix("reason: ") if hasattr(report, "wasxfail") else skip_reason(report)


def _stop_timer(item: pytest.Item) -> None:
    """pytest-timeout stops it after a failure too, but only once `on_failure` has taken its time."""
    if on_failure.is_owed and (cancel := getattr(item, "cancel_timeout", None)):
        cancel()


def _test_case_in(error: BaseException) -> Any:
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    inside = (frame for frame in frames if frame.f_code.co_name in ("_callSetUp", "_callTestMethod"))
    return next((frame.f_locals.get("self") for frame in inside), None)


def _callTearDown(case: Any) -> None:
    """Named as in unittest, so that a stop knows it for a teardown."""
    case.tearDown()


def _fault(item: pytest.Item, report: pytest.TestReport, error: BaseException | None) -> faults.Fault:
    if isinstance(error, OutOfLimitsError):
        return error.fault
    if error is not None and not isinstance(error, pytest.FixtureLookupError):
        subtest = getattr(getattr(item, "_testcase", None), "_subtest", None)
        fault = faults.of_exception(error, f"{text.words(subtest._subDescription())} " if subtest else "")
        if not isinstance(item, pytest.Function):  # Doctests and other kinds of item explain their own failures.
            fault.update(faults.saying(report.longreprtext, report.longreprtext))
    else:
        details = report.longreprtext
        crash = getattr(report.longrepr, "reprcrash", None)
        message = crash.message if crash else getattr(report.longrepr, "errorstring", details)
        fault = faults.saying(message.partition("\n available fixtures")[0], details)
    if not fault.get("location") and item.location[1] is not None:
        fault["location"] = f"{case_id_of(item).partition('::')[0]}:{item.location[1] + 1}"
    return fault
