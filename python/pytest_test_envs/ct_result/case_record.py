"""Sends measurements, attachments, devices and the two dicts to the supervisor."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import time
from collections.abc import Mapping
from itertools import count
from typing import TYPE_CHECKING, Any

from ..base import faults, places, text
from .measurements import Measurement

if TYPE_CHECKING:
    from ..channel.pipes import Events

MAX_MEASUREMENTS = 10_000
"""For each case, of the passing ones and of the failing ones."""
_PROMPT_UPDATES = 2000
"""So many changes of a case's progress are sent at once. Later ones wait for the next interval."""
_PROGRESS_SECONDS = 0.25


class CaseRecord:
    """Sends what one attempt of a case records to the supervisor, as it happens."""

    # Kept on the class, where libraries that freeze time do not look.
    _clock = staticmethod(time.perf_counter)

    def __init__(self, events: Events, case_id: str, attachments_dir: str) -> None:
        self._events = events
        self._id = case_id
        self._folder = attachments_dir
        self._counts = {True: 0, False: 0}
        self._dicts: tuple[dict[str, Any], ...] = ({}, {})
        self._warned: set[str] = set()
        self._updates, self._last_share, self._last_update = 0, -1.0, 0.0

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

    def progress(self, done: float, total: float) -> None:
        """A tight loop may call this a million times, and each event stays in the journal."""
        share, now = round(done / total, 3) if total else 0.0, self._clock()
        is_news = share != self._last_share or done == total
        if (is_news and self._updates < _PROMPT_UPDATES) or now - self._last_update > _PROGRESS_SECONDS:
            self._updates, self._last_share, self._last_update = self._updates + 1, share, now
            self._events.send("case_progress", {"id": self._id, "progress": {"done": done, "total": total}})

    def device(self, identity: Mapping[str, object]) -> None:
        if isinstance(build_id := identity.get("build_id"), (bytes, bytearray)):
            is_spelled = re.fullmatch(rb"\s*(0x)?[0-9a-fA-F]{8,}\s*", build_id)
            identity = {**identity, "build_id": build_id.decode().strip() if is_spelled else build_id.hex()}
        copier = text.JsonCopy()
        copied = copier.of_mapping(identity)
        if copier.was_cut:
            self._warn("what it says of its device was too large, too deep or circular, and was cut. Attach a file.")
            copied.update(text.JsonCopy().of_mapping({"build_id": identity.get("build_id")}))
        self._events.send("device", copied)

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
                points, axis = measurement.decimals(), measurement.axis
                file.write("x,value\n" if axis else "index,value\n")
                places_in_series = axis.points if axis else range(len(points))
                file.writelines(f"{place},{point}\n" for place, point in zip(places_in_series, points))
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
