"""Judges a number or a series against its limits, and describes it as a `Measurement` (src/record/case.rs)."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

from ..base import text
from ..base.text import json_number
from . import exact
from .exact import Exact, Real

MAX_POINTS = 1000


class Measurement:
    """Rounding to a float keeps the order of numbers, so only those that it makes equal are compared exactly."""

    def __init__(self, name: object, value: object, unit: object, low: object, high: object) -> None:
        self.name = text.clip(text.words(name), 200)
        self.unit = None if unit is None else text.clip(text.words(unit), 40)
        self._limits = {role: self._limit(one, role) for role, one in (("min", low), ("max", high)) if one is not None}
        self._floor = self._limits.get("min", exact.of(-math.inf))
        self._ceiling = self._limits.get("max", exact.of(math.inf))
        if self._floor > self._ceiling:
            raise ValueError(f"measure({self.name!r}): min {low} is above max {high}")

        self.is_series = text.is_series(value)
        given: Any = _points_of(value) if self.is_series else [value]
        self.readings: list[Real] = [
            point if type(point) in (float, int) else self._number(point, "the value") for point in given
        ]
        self.points = [point if type(point) is float else text.as_float(point) for point in self.readings]
        self._numbers = [point for point in self.points if point == point]
        self._nan_count = len(self.points) - len(self._numbers)
        self.lowest = min(self._numbers, default=math.nan)
        self.highest = max(self._numbers, default=math.nan)
        self._extremes = [min(self._exactly(self.lowest)), max(self._exactly(self.highest))] if self._numbers else []
        self.outside = self._count_outside() if self._limits else 0
        # An empty series is no evidence that the limits were kept.
        self.passed = not self._limits or (bool(self.points) and not self.outside)

    def _number(self, value: object, role: str) -> Real:
        if not isinstance(value, (str, bytes, bytearray)) and getattr(getattr(value, "dtype", None), "kind", "") != "c":
            try:
                return exact.real(value)
            except (TypeError, ValueError):
                pass
        raise TypeError(f"measure({self.name!r}): {role} must be a real number, not {text.brief(value)}")

    def _limit(self, value: object, role: str) -> Exact:
        limit = self._number(value, role)
        if limit != limit:
            raise ValueError(f"measure({self.name!r}): a limit cannot be NaN")
        return exact.of(limit)

    def _exactly(self, near: float) -> Counter[Exact]:
        """The readings that round to `near`."""
        readings = Counter(reading for reading, point in zip(self.readings, self.points) if point == near)
        exactly: Counter[Exact] = Counter()
        for reading, count in readings.items():
            exactly[exact.of(reading)] += count
        return exactly

    def _count_outside(self) -> int:
        floor, ceiling = text.as_float(self._floor), text.as_float(self._ceiling)
        close_calls = (
            count
            for limit in {floor, ceiling}
            for reading, count in self._exactly(limit).items()
            if not self._floor <= reading <= self._ceiling
        )
        return sum(not floor <= point <= ceiling for point in self.points) + sum(close_calls)

    @property
    def is_thinned(self) -> bool:
        return len(self.points) > MAX_POINTS

    def decimals(self) -> list[Real]:
        """Each reading with all its digits, but a fraction as a float, since no CSV reader takes 1/3."""
        return [one if getattr(one, "denominator", 1) == 1 else near for one, near in zip(self.readings, self.points)]

    def to_json(self, points_path: str | None) -> dict[str, Any]:
        limits = {role: text.as_float(limit) for role, limit in self._limits.items()}
        fields: dict[str, Any] = {
            "name": self.name,
            "value": list(map(json_number, self._thinned())) if self.is_series else json_number(self.points[0]),
            "unit": self.unit,
            **{role: json_number(limit) for role, limit in limits.items()},
            "passed": self.passed,
        }
        if self._extremes and "min" in limits:
            fields["margin_to_min"] = json_number(exact.difference(self._extremes[0], self._floor))
        if self._extremes and "max" in limits:
            fields["margin_to_max"] = json_number(exact.difference(self._ceiling, self._extremes[1]))
        is_close_call = self.lowest in limits.values() or self.highest in limits.values()
        numbers = [*self._extremes, *self._limits.values()]
        has_long_integer = any(isinstance(number, int) and 10**15 <= abs(number) < 10**21 for number in numbers)
        if (has_long_integer and self._extremes) or (is_close_call and not all(map(exact.fits_a_float, numbers))):
            fields["exact"] = self._shown()
        if self.is_series:
            fields["series"] = {
                "count": len(self.points),
                "min": json_number(self.lowest),
                "max": json_number(self.highest),
                "mean": json_number(self._mean()),
                "out_of_limits": self.outside,
                "nan_count": self._nan_count,
                "path": points_path,
            }
        return fields

    def complaint(self) -> str:
        """Why it failed, in one line."""
        shown = {role: f"{number} {self.unit}" if self.unit else number for role, number in self._shown().items()}
        if self.is_series:
            limits = ", ".join(f"{role} {shown[role]}" for role in self._limits)
            if not self.points:
                return f"{self.name} has no points to hold against its limits ({limits})"
            found = [f"{role} {shown[role]}" for role in ("lowest", "highest") if role in shown]
            found += [f"{self._nan_count} NaN"] if self._nan_count else []
            count = f"{self.outside} of {len(self.points)}"
            return f"{self.name} has {count} points out of limits ({limits}): {', '.join(found)}"
        if not self._extremes:
            return f"{self.name} is NaN, which meets no limit"
        if self._extremes[0] < self._floor:
            return f"{self.name} = {shown['lowest']} is below min {shown['min']}"
        return f"{self.name} = {shown['highest']} is above max {shown['max']}"

    def _shown(self) -> dict[str, str]:
        extremes, limits = exact.shown(self._extremes, list(self._limits.values()))
        return {**dict(zip(("lowest", "highest"), extremes)), **dict(zip(self._limits, limits))}

    def _mean(self) -> float:
        count = len(self._numbers)
        if not (math.isfinite(self.lowest) and math.isfinite(self.highest)):
            return self.lowest + self.highest
        try:
            return math.fsum(self._numbers) / count
        except OverflowError:
            return sum(point / count for point in self._numbers)

    def _thinned(self) -> list[float]:
        """The extremes of each stretch in their order, so that a single spike or NaN still shows in a plot."""
        if not self.is_thinned:
            return self.points
        # Every stretch gets the same room, or the plot's axis would be uneven.
        room = 3 if self._nan_count else 2
        stretches, count = MAX_POINTS // room, len(self.points)
        kept: list[float] = []
        for index in range(stretches):
            stretch = self.points[index * count // stretches : (index + 1) * count // stretches]
            numbers = [point for point in stretch if point == point]
            chosen = sorted((min(numbers), max(numbers)), key=numbers.index) if numbers else []
            filler = math.nan if len(numbers) < len(stretch) else chosen[-1]
            kept += chosen + [filler] * (room - len(chosen))
        return kept


def _points_of(series: Any) -> Any:
    """NumPy and pandas convert a million points faster than a loop does."""
    array = series.to_numpy() if hasattr(series, "to_numpy") else series
    if not hasattr(array, "ravel"):
        return array
    if array.dtype.kind == "f" and array.dtype.itemsize < 8:
        array = array.astype(str).astype(float)  # As `text.as_float` does.
    return array.ravel().tolist()
