"""Turns what a test gave to `measure` into numbers, and refuses whatever would lose its meaning on the way."""

from __future__ import annotations

import math
from collections import UserString
from enum import Enum
from numbers import Number
from typing import Any

from ..base import text
from . import exact
from .exact import Exact, Real

_NO_READING, _OVERLOADS = 9.91, (9.9, 9.9999, 9.99999)
"""SCPI instruments send these times 1E37."""
_SMALLEST_CODE, _LARGEST_CODE = 1e25, 1e50
"""A test may have changed the unit of a code, say from Hz to GHz or from A to pA."""


class Readings:
    """The arguments of one call of `measure`."""

    def __init__(self, name: str, value: object, unit: object, low: object, high: object) -> None:
        self._call = f"measure({name!r})"
        if isinstance(unit, (Number, tuple, list)):
            raise TypeError(f"{self._call}: the third argument is the unit, not {text.brief(unit)}. Use min= and max=")
        given = {role: limit for role, limit in (("min", low), ("max", high)) if limit is not None}
        if unit is None and all(_unit_of(limit) is not None for limit in given.values()):
            unit = _unit_of(value)
        self.unit = unit
        self.limits: dict[str, Exact] = {role: self._limit(limit, role) for role, limit in given.items()}
        if self.limits.get("min", -math.inf) > self.limits.get("max", math.inf):
            raise ValueError(f"{self._call}: min {low} is above max {high}")

        value = self._without_unit(value, "the value")
        self.is_series = text.is_series(value) and not isinstance(value, (memoryview, UserString))
        points = list(self._points_of(value)) if self.is_series else [value]
        self.values: list[Real] = [point if type(point) in (float, int) else self._reading(point) for point in points]
        if any(map(_is_boolean, given.values())) and not all(map(_is_boolean, points)):
            raise TypeError(f"{self._call}: a limit must be a real number, not True or False")

        self.overloads = 0
        self.first_code: Real | None = None
        """The first value that stands for no reading or for an overload."""
        for index, reading in enumerate(self.values):
            is_large = not -_SMALLEST_CODE < reading < _SMALLEST_CODE
            if is_large and (meaning := _meaning_of_code(reading)) is not None:
                self.values[index] = meaning
                self.overloads += math.isinf(meaning)
                self.first_code = self.first_code or reading

    def _limit(self, value: object, role: str) -> Exact:
        limit = self._number(self._without_unit(value, role), role)
        if limit != limit:
            raise ValueError(f"{self._call}: a limit cannot be NaN")
        if limit not in (math.inf, -math.inf) and _meaning_of_code(limit) is not None:
            raise ValueError(f"{self._call}: {role} {value} is an instrument's code for no reading or an overload")
        return exact.of(limit)

    def _reading(self, value: object) -> Real:
        if self.limits and (_is_boolean(value) or isinstance(value, Enum)) and not self._expects_one_state(value):
            raise TypeError(f"{self._call}: the value must be a real number, not {text.brief(value)}. Assert it")
        return self._number(self._without_unit(value, "the value"), "the value")

    def _expects_one_state(self, value: object) -> bool:
        """True, False and a member of an enum name a state. They mean something only to limits that single one out."""
        low, high = self.limits.get("min"), self.limits.get("max")
        return low == high or (_is_boolean(value) and (low, high) in ((1, None), (None, 0)))

    def _number(self, value: Any, role: str) -> Real:
        # `float` would also parse text and buffers, drop an imaginary part or a unit of time, and make 1 of a mock.
        is_number = (
            (hasattr(type(value), "__float__") or hasattr(type(value), "__index__"))
            and _kind(value) in "biuf"
            and not isinstance(value, (str, bytes, complex, UserString))
            and not _is_mock(value)
        )
        if is_number:
            try:
                return math.nan if _kind(value) and getattr(value, "mask", False) else exact.real(value)
            except (TypeError, ValueError):
                pass
        raise TypeError(f"{self._call}: {role} must be a real number, not {text.brief(value)}")

    def _without_unit(self, value: Any, role: str) -> Any:
        """A quantity, as from pint or astropy, as a number in the measurement's unit."""
        own = _unit_of(value)
        if own is None:
            return value
        if self.unit is None and text.words(own) not in ("", "dimensionless"):
            raise TypeError(f"{self._call}: {role} is in {own}. Give `unit`, so that value and limits have the same")
        if self.unit is not None and text.words(own) != text.words(self.unit):
            try:
                value = (getattr(value, "to", None) or value.rescale)(self.unit)
            except Exception as error:
                raise TypeError(f"{self._call}: {role} is in {own}, which does not convert to {self.unit}") from error
        return next((getattr(value, name) for name in ("magnitude", "value") if hasattr(value, name)), value)

    def _points_of(self, series: Any) -> Any:
        """NumPy and pandas convert a million points faster than a loop does."""
        array = series.to_numpy() if hasattr(series, "to_numpy") and not _is_mock(series) else series
        if _is_mock(array) or _kind(array) not in "biufO":
            raise TypeError(f"{self._call}: the value must be a real number, not {text.brief(series)}")
        if not hasattr(array, "ravel"):
            return array
        if _kind(array) == "f" and array.dtype.itemsize < 8:
            array = array.astype(str).astype(float)  # As `text.as_float` does.
        points = array.ravel().tolist()
        return [math.nan if point is None else point for point in points] if hasattr(array, "mask") else points


def _meaning_of_code(value: Real) -> float | None:
    """NaN or an infinity, if the value is none that an instrument can have measured."""
    if value in (math.inf, -math.inf):
        return float(value)
    size = abs(text.as_float(value))
    if not _SMALLEST_CODE < size < _LARGEST_CODE:
        return None
    digits = float(f"{size:.5e}"[:7])  # A code that came as a 32-bit float has no more.
    if digits in _OVERLOADS:
        return math.inf if value > 0 else -math.inf
    return math.nan if digits == _NO_READING else None


def _unit_of(value: object) -> object:
    if type(value) in (float, int) or _is_mock(value):
        return None
    units = (getattr(value, name, None) for name in ("units", "unit"))
    return next((unit for unit in units if unit is not None), None)


def _kind(value: object) -> str:
    """NumPy's letter for its type, or nothing."""
    return str(getattr(getattr(value, "dtype", None), "kind", ""))


def _is_boolean(value: object) -> bool:
    return isinstance(value, bool) or _kind(value) == "b"


def _is_mock(value: object) -> bool:
    return type(value).__module__ in ("unittest.mock", "mock.mock")
