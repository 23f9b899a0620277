"""Runs unittest cases for the supervisor, without pytest."""

from __future__ import annotations

import argparse
import signal
import sys
import unittest
import warnings
from typing import TYPE_CHECKING, Any, NoReturn

from ... import gate
from ...base import faults, text
from ...channel.order import ids_where_defined
from ...channel.stopping import functions_on_stack, is_tearing_down
from .. import on_failure, unrun
from ..attempt import Attempt
from .loader import Loader

if TYPE_CHECKING:
    from types import FrameType

    from ...channel.order import Order
    from ..launch import Launch

# The same as pytest's.
_PASSED, _FAILED, _INTERRUPTED, _USAGE_ERROR, _NO_TESTS = 0, 1, 2, 4, 5


class _Stopped(BaseException):
    """After a KeyboardInterrupt unittest runs no teardown. After this, it does."""


class _StoppedInSharedSetUp(Exception):
    """Around `setUpClass` and `setUpModule` unittest catches only an Exception."""


class _Arguments(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__(add_help=False)
        self.add_argument("-k", dest="names", action="append", default=[])
        self.add_argument("-p", "--pattern", default="test*.py")
        self.add_argument("-f", "--failfast", action="store_true")
        self.add_argument("-v", "--verbose", "-q", "--quiet", "-b", "--buffer", "--locals", action="store_true")

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}. The unittest runner takes -k, --pattern and --failfast.")


def run(launch: Launch) -> int:
    events = launch.channel
    order = launch.await_order({})
    sys.argv = ["python -m unittest", *launch.args]
    try:
        arguments = _Arguments().parse_args(launch.args)
        if order.mode == "hil" and not gate.is_open():
            raise ValueError(gate.CLOSED)
    except ValueError as error:
        events.send("collection_error", faults.saying(str(error)))
        return _USAGE_ERROR
    try:
        loader = Loader(order, events, arguments.pattern, arguments.names)
        cases = loader.load()
        if loader.has_failed:
            return _INTERRUPTED
        result = _Result(launch, cases)
        result.failfast = arguments.failfast
        result.run(order)
    except (KeyboardInterrupt, _Stopped) as error:
        events.send("aborted", faults.of_exception(error))
        return _INTERRUPTED
    except SystemExit as error:
        events.send("suite_error", faults.of_exception(error))
        return _FAILED
    events.end_cases()
    print(*result.tracebacks, f"Ran {result.testsRun} of {len(cases)} tests", sep="\n")
    return _INTERRUPTED if result.is_interrupted else _FAILED if result.tracebacks else _PASSED if cases else _NO_TESTS


class _Result(unittest.TestResult):
    def __init__(self, launch: Launch, cases: list[tuple[str, unittest.TestCase]]) -> None:
        super().__init__()
        self.tracebacks: list[str] = []
        self.is_interrupted = False
        self._launch = launch
        self._events = launch.channel
        # By identity, since cases with the same method name compare equal.
        self._waiting = {id(case): (case_id, case) for case_id, case in cases}
        self._attempt: Attempt | None = None
        self._is_hil = False

    def run(self, order: Order) -> None:
        self._is_hil = order.mode == "hil"
        for case_id, case in list(self._waiting.values()):
            if not self._is_hil and (reason := _reason_to_skip(order, case_id, case)):
                self._begin(case, is_run=False).conclude("skipped", reason)
                self._end()
        self._launch.stopper.on_stop.append(self.stop)
        signal.signal(signal.SIGINT, self._interrupt)
        if not self._launch.stopper.is_stopping:
            if not sys.warnoptions:
                warnings.simplefilter("default")  # As `python -m unittest` does, and tests can tell.
            if self._launch.steps:
                self._launch.steps.switch_to("")
            self.startTestRun()
            unittest.TestSuite(case for _, case in self._waiting.values()).run(self)
            self.stopTestRun()

    def _interrupt(self, _number: int, frame: FrameType | None) -> None:
        self.is_interrupted = self.failfast = self.shouldStop = True
        self._events.send("aborted", faults.of_stack(frame, "KeyboardInterrupt"))
        functions = functions_on_stack(frame)
        if is_tearing_down(frame):
            return
        if functions & {"_callSetUp", "_callTestMethod"}:
            raise _Stopped
        if functions & {"setUpClass", "setUpModule"}:
            raise _StoppedInSharedSetUp

    def _begin(self, case: unittest.TestCase, *, is_run: bool = True) -> Attempt:
        case_id, _ = self._waiting.pop(id(case), (case.id(), case))
        self._attempt = Attempt(self._events, case_id, self._is_hil)
        self._attempt.asserted.begin_call(getattr(case, getattr(case, "_testMethodName", ""), None))
        if self._launch.coverage:
            self._launch.coverage.switch_to(case_id)
        if self._launch.steps and is_run:
            self._launch.steps.use_setup_of(type(case))
        return self._attempt

    def _end(self) -> None:
        if self._attempt and (self._attempt.fault_count or self.is_interrupted):
            self._events.end_output()  # A `tearDownClass` may follow.
        if self._attempt and not (self.is_interrupted or self._launch.stopper.is_stopping):
            self._attempt.end()
        self._attempt = None
        if self._launch.coverage:
            self._launch.coverage.switch_to("")

    def _cases_behind(self, fixture: object) -> list[unittest.TestCase]:
        """The cases that will not run because this `setUpClass (module.Class)` or `setUpModule (module)` raised."""
        function, _, owner = str(fixture).removesuffix(")").partition(" (")
        kinds = [(case, type(case)) for _, case in self._waiting.values()]
        if function == "setUpClass":
            return [case for case, kind in kinds if f"{kind.__module__}.{kind.__qualname__}" == owner]
        return [case for case, kind in kinds if function == "setUpModule" and kind.__module__ == owner]

    def _fail(self, test: object, error: BaseException, prefix: str = "") -> None:
        if isinstance(error, (_Stopped, _StoppedInSharedSetUp)):
            return
        fault = faults.of_exception(error, prefix)
        self.tracebacks.append(f"FAILED {text.words(test)}\n{fault['traceback']}")
        if self._attempt:
            self._attempt.asserted.note_error(error)
            functions = faults.function_names(error)
            phase = "setup" if "_callSetUp" in functions else "call"
            phase = "teardown" if functions & {"_callTearDown", "_callCleanup"} else phase
            self._attempt.fail("failed" if phase == "call" else "error", phase, fault)
        elif cases := self._cases_behind(test):
            for case in cases:
                self._begin(case).fail("error", "setup", fault)
                self._end()
        else:
            self._events.send("suite_error", {**fault, "message": f"{test}: {fault['message']}"})
        if self.failfast:
            self.stop()

    def startTest(self, test: unittest.TestCase) -> None:
        super().startTest(test)
        attempt = self._begin(test)
        if on_failure.is_owed:
            on_failure.watch(test, attempt.hold_for_on_failure)

    def stopTest(self, test: unittest.TestCase) -> None:
        self._end()

    def addSuccess(self, test: unittest.TestCase) -> None:
        if reason := unrun.reason(test):
            self._fail(test, TypeError(reason))
        elif self._attempt:
            self._attempt.conclude("passed")

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        self._fail(test, err[1])

    addFailure = addError

    def addSubTest(self, test: unittest.TestCase, subtest: Any, err: Any) -> None:
        if err:
            self._fail(subtest, err[1], f"{subtest._subDescription()} ")
        elif self._attempt:
            self._attempt.count_subtest(is_skipped=False)

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        if self._attempt:
            if hasattr(test, "_subDescription"):
                self._attempt.count_subtest(is_skipped=True, reason=text.words(reason))
            else:
                self._attempt.conclude("skipped", text.words(reason))
            return
        # Python 3.12.1 reports a skipped case without starting it.
        for case in [test] if id(test) in self._waiting else self._cases_behind(test):
            self._begin(case).conclude("skipped", text.words(reason))
            self._end()

    def addExpectedFailure(self, test: unittest.TestCase, err: Any) -> None:
        if self._attempt:
            self._attempt.conclude("xfailed", text.headline(err[1]))

    def addUnexpectedSuccess(self, test: unittest.TestCase) -> None:
        self._fail(test, AssertionError("it is marked expectedFailure, but passed"))


def _reason_to_skip(order: Order, case_id: str, case: unittest.TestCase) -> str | None:
    if order.reserves_for_hil(case_id, ids_where_defined(type(case), None, case._testMethodName)):
        return gate.RESERVED
    # A suite that is also run with pytest may carry its marks.
    marks: list[Any] = []
    kind = type(case)
    for owner in (getattr(case, case._testMethodName, None), *kind.__mro__, sys.modules.get(kind.__module__)):
        found = getattr(owner, "pytestmark", [])
        marks += found if isinstance(found, (list, tuple)) else [found]
    return gate.reason_to_skip(marks, order.is_scope)
