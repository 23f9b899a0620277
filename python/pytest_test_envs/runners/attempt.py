"""One try of one case, from `case_start` to `case_end`."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from ..base import faults, text
from . import console_marks, on_failure
from .assertions.reached import Asserted

if TYPE_CHECKING:
    from ..channel.pipes import Events

_MAX_FAULTS = 50
"""A loop of subtests can fail thousands of times."""


class Attempt:
    # Kept on the class, where libraries that freeze time do not look.
    _clock = staticmethod(time.perf_counter)

    def __init__(self, events: Events, case_id: str, is_hil: bool = False) -> None:
        self.id = case_id
        self.status = "not_run"
        self.fault_count = 0
        self.asserted = Asserted()
        self._reason: str | None = None
        self._is_hil = is_hil
        self._subtests_run = self._subtests_skipped = 0
        self._subtest_reason: str | None = None
        self._events = events
        events.start_case(case_id)
        self._started = self._clock()

    def conclude(self, status: str, reason: str | None = None) -> None:
        """Takes an outcome that is no failure. It cannot undo one."""
        if not self.fault_count:
            self.status, self._reason = status, reason

    def count_subtest(self, is_skipped: bool, reason: str | None = None) -> None:
        if is_skipped:
            self._subtests_skipped += 1
            self._subtest_reason = self._subtest_reason or reason
        else:
            self._subtests_run += 1

    def fail(self, status: str, phase: str, fault: faults.Fault) -> None:
        self.fault_count += 1
        self.status, self._reason = "failed" if self.status == "failed" else status, None
        if self.fault_count <= _MAX_FAULTS or phase == "teardown":
            self._events.send("case_fault", {"id": self.id, "status": status, "fault": {"phase": phase, **fault}})
        elif self.fault_count == _MAX_FAULTS + 1:
            self._events.send("warning", f"{self.id}: only its first {_MAX_FAULTS} failures are kept.")
        self.hold_for_on_failure()

    def hold_for_on_failure(self) -> None:
        began = self._clock()
        on_failure.hold(self._events, self.id)
        self._started += self._clock() - began

    def end(self, output: str | None = None) -> None:
        if self._subtests_skipped and self.status in ("passed", "not_run"):
            self._judge_skipped_subtests()
        body: dict[str, Any] = {
            "id": self.id,
            "status": self.status,
            "seconds": round(self._clock() - self._started, 6),
        }
        if asserted := self.asserted.facts(has_passed=self.status == "passed"):
            body["asserted"] = asserted
        if self._reason:
            body["reason"] = text.clip(self._reason, faults.MAX_MESSAGE)
        if output:
            body["output"] = text.mask(output)[-8000:]
        if self.status != "skipped":
            console_marks.send(self._events, self.id, has_passed=not self.fault_count)
        self._events.send("case_end", body)

    def _judge_skipped_subtests(self) -> None:
        if not self._subtests_run:
            self.conclude("skipped", self._subtest_reason)
            return
        self.conclude("passed")
        if self._is_hil:
            self._events.send("deselected", self._subtests_skipped)
