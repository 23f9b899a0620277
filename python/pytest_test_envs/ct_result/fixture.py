"""The object that a test gets as `ct_result`."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, SupportsFloat

from ..base import faults, text
from .measurements import Measurement

if TYPE_CHECKING:
    from .case_record import CaseRecord

_COMPLAINTS_SHOWN = 20


class OutOfLimitsError(AssertionError):
    """Fails a case whose measurements were out of limits, once its body has finished."""

    def __init__(self, message: str, origin: faults.Fault) -> None:
        super().__init__(message)
        self.fault = {**origin, "message": text.clip(message, faults.MAX_MESSAGE)}


def _current_phase() -> faults.Fault:
    """A failed measurement is raised later, so its fault has to remember the phase in which it was made."""
    found = re.search(r"\((setup|call|teardown)\)$", os.environ.get("PYTEST_CURRENT_TEST", ""))
    return {"phase": found[1]} if found else {}


class CtResult:
    """The `ct_result` fixture. Under plain pytest limits are enforced and nothing is stored."""

    def __init__(self, record: CaseRecord | None = None) -> None:
        self.metrics: dict[str, Any] = {}
        self.statistics: dict[str, Any] = {}
        self._record = record
        self._complaints: list[str] = []
        self._failure_count = 0
        self._first_failure: faults.Fault = {}

    def __repr__(self) -> str:
        return "<ct_result>"

    def measure(
        self,
        name: str,
        value: SupportsFloat | Iterable[SupportsFloat],
        unit: str | None = None,
        min: SupportsFloat | None = None,
        max: SupportsFloat | None = None,
    ) -> bool:
        """Records a number or a series, and returns whether it is within its limits, which are inclusive.

        If it is not, the test goes on and fails at its end.
        """
        __tracebackhide__ = True
        measurement = Measurement(name, value, unit, min, max)
        if self._record:
            self._record.measurement(measurement)
        if not measurement.passed:
            if not self._failure_count:
                self._first_failure = faults.of_stack(sys._getframe(1), "", with_locals=bool(self._record))
                self._first_failure.update(_current_phase())
            self._failure_count += 1
            if len(self._complaints) < _COMPLAINTS_SHOWN:
                self._complaints.append(measurement.complaint())
        return measurement.passed

    def attach(self, path: str | os.PathLike[str]) -> None:
        """Copies a file beside the result, at once."""
        __tracebackhide__ = True
        source = os.fsdecode(path)
        if not os.path.isfile(source):
            raise FileNotFoundError(f"attach({source!r}): there is no such file")
        if self._record:
            self._record.attachment(source)

    def device(self, /, **identity: object) -> None:
        """Records what was tested, such as `serial="A17", firmware="1.4.2"`."""
        if self._record:
            self._record.device(identity)

    def take_failure(self) -> OutOfLimitsError | None:
        """The error for the measurements that have failed since the last call."""
        if not self._failure_count:
            return None
        complaints, hidden = self._complaints, self._failure_count - len(self._complaints)
        self._complaints, self._failure_count = [], 0
        return OutOfLimitsError("; ".join(complaints) + (f"; and {hidden} more" if hidden else ""), self._first_failure)
