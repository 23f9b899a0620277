"""What a test records besides its verdict."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from itertools import count
from typing import TYPE_CHECKING, Any, SupportsFloat

from . import faults, places, text
from .measurements import Measurement

if TYPE_CHECKING:
    from .channel import Events

MAX_MEASUREMENTS = 10_000
"""For each case, of the passing ones and of the failing ones."""
_COMPLAINTS_SHOWN = 20


class OutOfLimitsError(AssertionError):
    """Fails a case whose measurements were out of limits, once its body has finished."""

    def __init__(self, message: str, origin: faults.Fault) -> None:
        super().__init__(message)
        self.fault = {**origin, "message": text.clip(message, faults.MAX_MESSAGE)}


class CaseRecord:
    """Sends what one attempt of a case records to the supervisor, as it happens."""

    def __init__(self, events: Events, case_id: str, attachments_dir: str) -> None:
        self._events = events
        self._id = case_id
        self._folder = attachments_dir
        self._counts = {True: 0, False: 0}
        self._dicts: tuple[dict[str, Any], ...] = ({}, {})
        self._warned: set[str] = set()

    def measurement(self, measurement: Measurement) -> None:
        self._counts[measurement.passed] += 1
        if self._counts[measurement.passed] > MAX_MEASUREMENTS:
            kind = "passing" if measurement.passed else "failing"
            self._warn(f"only its first {MAX_MEASUREMENTS} {kind} measurements are kept. Record them as one series.")
            return
        path = self._save_points(measurement) if measurement.is_thinned else None
        self._events.send("measure", {"id": self._id, "measurement": measurement.to_json(path)})

    def attachment(self, source: str) -> None:
        name = text.clip(os.path.basename(source), 200)
        try:
            path = self._reserve(name)
            shutil.copyfile(source, path)
        except OSError as error:
            self._warn(f"{name} could not be attached: {error}")
            return
        self._events.send("attach", {"id": self._id, "attachment": {"name": name, "path": places.relative(path)}})

    def device(self, identity: Mapping[str, object]) -> None:
        self._events.send("device", text.JsonCopy().of_mapping(identity))

    def dicts(self, holder: object) -> None:
        """Sends `metrics` and `statistics` if they changed. The holder may be the project's own `ct_result`."""
        copier = text.JsonCopy()
        dicts = tuple(copier.of_mapping(_member(holder, name)) for name in ("metrics", "statistics"))
        if copier.was_cut:
            self._warn("its metrics or statistics were too large, too deep or circular, and were cut. Attach a file.")
        if dicts != self._dicts:
            self._dicts = dicts
            self._events.send("dicts", {"id": self._id, "metrics": dicts[0], "statistics": dicts[1]})

    def _save_points(self, measurement: Measurement) -> str | None:
        try:
            path = self._reserve(f"{measurement.name}.csv")
            with open(path, "w", encoding="ascii") as file:
                file.write("index,value\n")
                file.writelines(f"{index},{point}\n" for index, point in enumerate(measurement.decimals()))
        except OSError as error:
            self._warn(f"the points of {measurement.name} could not be saved: {error}")
            return None
        return places.relative(path)

    def _reserve(self, name: str) -> str:
        """Creates an empty file whose name is valid on every platform and taken by no other case or worker."""
        stem, extension = os.path.splitext(re.sub(r"[^\w.-]+", "_", name).strip("."))
        stem, extension = stem[:60] or "file", extension[:16]
        if re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?", stem):
            stem = f"_{stem}"
        os.makedirs(self._folder, exist_ok=True)
        numbers = _next_numbers.setdefault(stem + extension, count(1))
        while True:
            number = next(numbers)
            path = os.path.join(self._folder, f"{stem}-{number}{extension}" if number > 1 else stem + extension)
            with contextlib.suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666))
                return path

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._events.send("warning", text.clip(f"{self._id}: {message}", faults.MAX_MESSAGE))


_next_numbers: dict[str, count[int]] = {}


def _member(holder: object, name: str) -> object:
    try:
        return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
    except Exception:
        return None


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
