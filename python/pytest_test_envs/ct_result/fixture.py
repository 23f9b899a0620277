"""The object that a test gets as `ct_result`."""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, SupportsFloat

from ..base import faults, text
from .measurements import Measurement
from .questions import DEFAULT_TIMEOUT, Person, Question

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

    def __init__(self, record: CaseRecord | None = None, person: Person | None = None) -> None:
        """`person` is missing in a mock run."""
        self.metrics: dict[str, Any] = {}
        self.statistics: dict[str, Any] = {}
        self._record = record
        self._person = person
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
        *,
        x: Iterable[SupportsFloat] | None = None,
        x_unit: str | None = None,
        x_name: str | None = None,
    ) -> bool:
        """Records a number or a series, and returns whether it is within its limits, which are inclusive.

        If it is not, the test goes on and fails at its end. `x` gives each point of a series its place in the plot.
        """
        __tracebackhide__ = True
        measurement = Measurement(name, value, unit, min, max)
        if not (x is None and x_unit is None and x_name is None):
            measurement.set_axis(x, x_unit, x_name)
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

    def ask(
        self, text: str, choices: Iterable[object] | None = None, timeout: float = DEFAULT_TIMEOUT, mock: object = None
    ) -> str:
        """Returns a person's answer, or in a mock run `mock`. Without an answer in time, the case is an error."""
        __tracebackhide__ = True
        question = Question(text, choices, timeout)
        return self._person(question) if self._person else question.mock_answer(mock)

    def progress(self, done: SupportsFloat, total: SupportsFloat) -> None:
        """Shows how far a long case has come, while it runs."""
        __tracebackhide__ = True
        done, total = float(done), float(total)
        if not (0 <= done < math.inf and 0 <= total < math.inf):
            raise ValueError(f"progress({done:g}, {total:g}): both numbers must be finite, and not negative")
        if self._record:
            self._record.progress(done, total)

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
