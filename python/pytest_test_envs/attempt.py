"""One try of one case, from `case_start` to `case_end`."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from . import faults, text

if TYPE_CHECKING:
    from .channel import Events

_MAX_FAULTS = 50
"""A loop of subtests can fail thousands of times."""


class Attempt:
    # Kept on the class, where libraries that freeze time do not look.
    _clock = staticmethod(time.perf_counter)

    def __init__(self, events: Events, case_id: str) -> None:
        self.id = case_id
        self.status = "not_run"
        self.fault_count = 0
        self._reason: str | None = None
        self._events = events
        events.start_case(case_id)
        self._started = self._clock()

    def conclude(self, status: str, reason: str | None = None) -> None:
        """Takes an outcome that is no failure. It cannot undo one."""
        if not self.fault_count:
            self.status, self._reason = status, reason

    def fail(self, status: str, phase: str, fault: faults.Fault) -> None:
        self.fault_count += 1
        self.status, self._reason = "failed" if self.status == "failed" else status, None
        if self.fault_count <= _MAX_FAULTS or phase == "teardown":
            self._events.send("case_fault", {"id": self.id, "status": status, "fault": {**fault, "phase": phase}})
        elif self.fault_count == _MAX_FAULTS + 1:
            self._events.send("warning", f"{self.id}: only its first {_MAX_FAULTS} failures are kept.")

    def end(self, output: str | None = None) -> None:
        body: dict[str, Any] = {
            "id": self.id,
            "status": self.status,
            "seconds": round(self._clock() - self._started, 6),
        }
        if self._reason:
            body["reason"] = text.clip(self._reason, faults.MAX_MESSAGE)
        if output:
            body["output"] = text.mask(output)[-8000:]
        self._events.send("case_end", body)
