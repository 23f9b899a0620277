"""Judges a number or a series against its limits, and describes it as a `Measurement` (src/record/case.rs)."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

from ..base import text
from ..base.text import json_number
from . import exact
from .exact import Exact, Real
from .readings import Readings
from .x_axis import XAxis

MAX_POINTS = 1000


class Measurement:
    """Rounding to a float keeps the order of numbers, so only those that it makes equal are compared exactly."""

    def __init__(self, name: object, value: object, unit: object, low: object, high: object) -> None:
        self.name = text.clip(text.words(name), 200)
        given = Readings(self.name, value, unit, low, high)
        self.unit = None if given.unit is None else text.clip(text.words(given.unit), 40)
        self._limits = given.limits
        self._floor = self._limits.get("min", exact.of(-math.inf))
        self._ceiling = self._limits.get("max", exact.of(math.inf))
        self.is_series = given.is_series
        self.axis: XAxis | None = None
        self.readings = given.values
        self._overloads, self._first_code = given.overloads, given.first_code
        self.points = [point if type(point) is float else text.as_float(point) for point in self.readings]
        self._numbers = [point for point in self.points if point == point]
        self._nan_count = len(self.points) - len(self._numbers)
        self.lowest = min(self._numbers, default=math.nan)
        self.highest = max(self._numbers, default=math.nan)
        self._extremes = [min(self._exactly(self.lowest)), max(self._exactly(self.highest))] if self._numbers else []
        self.outside = self._count_outside() if self._limits else 0
        # An empty series is no evidence that the limits were kept.
        self.passed = not self._limits or (bool(self.points) and not self.outside)

    def set_axis(self, values: object, unit: object, name: object) -> None:
        self.axis = XAxis(self.name, len(self.points) if self.is_series else None, values, unit, name)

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
        # An overload says only that the instrument could not measure, so a limit on the other side is not met either.
        open_ends = [end for end in (self._floor, self._ceiling) if end in (math.inf, -math.inf) and self._overloads]
        overloads = sum(self.readings.count(float(end)) for end in open_ends if self._floor <= end <= self._ceiling)
        return sum(not floor <= point <= ceiling for point in self.points) + sum(close_calls) + overloads

    @property
    def is_thinned(self) -> bool:
        return len(self.points) > MAX_POINTS

    def decimals(self) -> list[Real]:
        """Each reading with all its digits, but a fraction as a float, since no CSV reader takes 1/3."""
        return [one if getattr(one, "denominator", 1) == 1 else near for one, near in zip(self.readings, self.points)]

    def to_json(self, points_path: str | None) -> dict[str, Any]:
        limits = {role: text.as_float(limit) for role, limit in self._limits.items()}
        kept = self._kept()
        points = [json_number(self.points[index]) for index in kept]
        fields: dict[str, Any] = {
            "name": self.name,
            "value": points if self.is_series else points[0],
            "unit": self.unit,
            **{role: json_number(limit) for role, limit in limits.items()},
            "passed": self.passed,
        }
        if self._extremes and "min" in limits and not self._overloads:
            fields["margin_to_min"] = json_number(exact.difference(self._extremes[0], self._floor))
        if self._extremes and "max" in limits and not self._overloads:
            fields["margin_to_max"] = json_number(exact.difference(self._ceiling, self._extremes[1]))
        is_close_call = self.lowest in limits.values() or self.highest in limits.values()
        numbers = [*self._extremes, *self._limits.values()]
        has_long_integer = any(isinstance(number, int) and 10**15 <= abs(number) < 10**21 for number in numbers)
        if (has_long_integer and self._extremes) or (is_close_call and not all(map(exact.fits_a_float, numbers))):
            fields["exact"] = self._shown()
        if self.axis:
            fields["x"] = self.axis.to_json(kept)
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
            found += [f"{self._overloads} overloaded"] if self._overloads else []
            count = f"{self.outside} of {len(self.points)}"
            return f"{self.name} has {count} points out of limits ({limits}): {', '.join(found)}"
        if self._first_code is not None:
            meaning = "an overload" if self._overloads else "no reading"
            return f"{self.name} = {float(self._first_code):g} stands for {meaning}, which meets no limit"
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

    def _kept(self) -> list[int]:
        """The indices of each stretch's extremes, in order, so that a single spike or NaN still shows in a plot."""
        if not self.is_thinned:
            return list(range(len(self.points)))
        # Every stretch gets the same room, or the plot's axis would be uneven.
        room = 3 if self._nan_count else 2
        stretches, count = MAX_POINTS // room, len(self.points)
        kept: list[int] = []
        for index in range(stretches):
            start = index * count // stretches
            stretch = self.points[start : (index + 1) * count // stretches]
            numbers = [point for point in stretch if point == point]
            chosen = sorted(map(stretch.index, (min(numbers), max(numbers)))) if numbers else []
            has_nan = len(numbers) < len(stretch)
            filler = next(place for place, point in enumerate(stretch) if point != point) if has_nan else chosen[-1]
            kept += [start + place for place in chosen + [filler] * (room - len(chosen))]
        return kept
