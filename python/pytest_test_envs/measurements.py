"""Judges a number or a series against its limits, and describes it as a `Measurement` (src/record/case.rs)."""

from __future__ import annotations

import math
from typing import Any

from . import text
from .text import json_number

MAX_POINTS = 1000


class Measurement:
    def __init__(self, name: object, value: object, unit: object, low: object, high: object) -> None:
        self.name = text.clip(text.words(name), 200)
        self.unit = None if unit is None else text.clip(text.words(unit), 40)
        self.low = None if low is None else self._number(low, "min")
        self.high = None if high is None else self._number(high, "max")
        if any(limit is not None and math.isnan(limit) for limit in (self.low, self.high)):
            raise ValueError(f"measure({self.name!r}): a limit cannot be NaN")
        floor = -math.inf if self.low is None else self.low
        ceiling = math.inf if self.high is None else self.high
        if floor > ceiling:
            raise ValueError(f"measure({self.name!r}): min {floor} is above max {ceiling}")

        self.is_series = text.is_series(value)
        self.points = [
            point if type(point) is float else self._number(point, "the value")
            for point in (_points_of(value) if self.is_series else [value])
        ]
        self._numbers = [point for point in self.points if point == point]
        self.lowest = min(self._numbers, default=math.nan)
        self.highest = max(self._numbers, default=math.nan)
        has_limits = low is not None or high is not None
        self.outside = sum(not floor <= point <= ceiling for point in self.points) if has_limits else 0
        # An empty series is no evidence that the limits were kept.
        self.passed = not has_limits or (bool(self.points) and not self.outside)

    def _number(self, value: object, role: str) -> float:
        if not isinstance(value, (str, bytes, bytearray)) and getattr(getattr(value, "dtype", None), "kind", "") != "c":
            try:
                return text.as_float(value)
            except (TypeError, ValueError):
                pass
        raise TypeError(f"measure({self.name!r}): {role} must be a real number, not {text.brief(value)}")

    @property
    def is_thinned(self) -> bool:
        return len(self.points) > MAX_POINTS

    def to_json(self, points_path: str | None) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "name": self.name,
            "value": list(map(json_number, self._thinned())) if self.is_series else json_number(self.points[0]),
            "unit": self.unit,
            "min": None if self.low is None else json_number(self.low),
            "max": None if self.high is None else json_number(self.high),
            "passed": self.passed,
        }
        if self._numbers and self.low is not None:
            fields["margin_to_min"] = _difference(self.lowest, self.low)
        if self._numbers and self.high is not None:
            fields["margin_to_max"] = _difference(self.high, self.highest)
        if self.is_series:
            fields["series"] = {
                "count": len(self.points),
                "min": json_number(self.lowest),
                "max": json_number(self.highest),
                "mean": json_number(self._mean()),
                "out_of_limits": self.outside,
                "path": points_path,
            }
        return fields

    def complaint(self) -> str:
        """Why it failed, in one line."""
        if self.is_series:
            bounds = (("min", self.low), ("max", self.high))
            limits = ", ".join(f"{word} {self._show(limit)}" for word, limit in bounds if limit is not None)
            if not self.points:
                return f"{self.name} has no points to hold against its limits ({limits})"
            not_numbers = len(self.points) - len(self._numbers)
            return (
                f"{self.name} has {self.outside} of {len(self.points)} points out of limits ({limits}): "
                f"lowest {self._show(self.lowest)}, highest {self._show(self.highest)}"
                + (f", {not_numbers} NaN" if not_numbers else "")
            )
        if self.low is not None and self.lowest < self.low:
            return f"{self.name} = {self._show(self.lowest)} is below min {self._show(self.low)}"
        if self.high is not None and self.highest > self.high:
            return f"{self.name} = {self._show(self.highest)} is above max {self._show(self.high)}"
        return f"{self.name} is NaN, which meets no limit"

    def _show(self, value: float) -> str:
        number = str(json_number(value)).removesuffix(".0")
        return f"{number} {self.unit}" if self.unit else number

    def _mean(self) -> float:
        count = len(self._numbers)
        if not (math.isfinite(self.lowest) and math.isfinite(self.highest)):
            return self.lowest + self.highest
        try:
            return math.fsum(self._numbers) / count
        except OverflowError:
            return sum(point / count for point in self._numbers)

    def _thinned(self) -> list[float]:
        """The extremes of each stretch in their order, so that a single spike still shows in a plot."""
        if not self.is_thinned:
            return self.points
        stretches, count = MAX_POINTS // 2, len(self.points)
        kept: list[float] = []
        for index in range(stretches):
            stretch = self.points[index * count // stretches : (index + 1) * count // stretches]
            numbers = [point for point in stretch if point == point]
            kept += sorted((min(numbers), max(numbers)), key=numbers.index) if numbers else (math.nan, math.nan)
        return kept


def _points_of(series: Any) -> Any:
    """NumPy and pandas convert a million points faster than a loop does."""
    array = series.to_numpy() if hasattr(series, "to_numpy") else series
    if not hasattr(array, "ravel"):
        return array
    if array.dtype.kind == "f" and array.dtype.itemsize < 8:
        array = array.astype(str).astype(float)  # As `text.as_float` does.
    return array.ravel().tolist()


def _difference(larger: float, smaller: float) -> float | str:
    """In decimal, so that the margin from 3.3 to 3.4 is 0.1."""
    if not (math.isfinite(larger) and math.isfinite(smaller)):
        return 0.0 if larger == smaller else json_number(larger - smaller)
    from decimal import Context, Decimal

    return json_number(float(Context(prec=34).subtract(Decimal(repr(larger)), Decimal(repr(smaller)))))
