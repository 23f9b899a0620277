"""Numbers with all their digits, for the comparisons and messages in which a float would lose some."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Context, Decimal
from numbers import Rational
from typing import TYPE_CHECKING, Any, Union, cast

from ..base import text

# Not imported for real: plain pytest does not, so a project may have a module of that name.
if TYPE_CHECKING:
    from fractions import Fraction

Real = Union[float, int, Decimal, "Fraction"]
Exact = Union[int, Decimal, "Fraction"]

_FEWEST_DIGITS, _MOST_DIGITS = 6, 80
_WRITTEN_DIGITS = 12
"""A limit with more than these was computed, not typed."""


def real(value: Any) -> Real:
    """`value` in a built-in type that loses none of it. Raises if it is no number."""
    if isinstance(value, int) or getattr(getattr(value, "dtype", None), "kind", None) in ("i", "u"):
        return int(value)
    is_fraction = isinstance(value, Rational) and not hasattr(value, "dtype")
    if is_fraction or (isinstance(value, Decimal) and value.is_finite()):
        return cast("Exact", value)
    if getattr(getattr(value, "dtype", None), "itemsize", 8) > 8 and (wide := Decimal(str(value))).is_finite():
        return wide
    return text.as_float(value)


def of(value: Real) -> Exact:
    """A float counts as the decimal that it prints as, so that Decimal("3.4") meets the limit 3.4."""
    if isinstance(value, float):
        # 2.0**60 is a whole number to its last digit, while 1e23 stands for a power of ten that no float holds.
        is_whole = value.is_integer() and (abs(value) < 1e15 or float(f"{value:.15g}") != value)
        return int(value) if is_whole else Decimal(repr(value))
    return value


def difference(larger: Exact, smaller: Exact) -> float:
    """In decimal, so that the margin from 3.3 to 3.4 is 0.1."""
    if larger == smaller:
        return 0.0
    return float(Context(prec=34, traps=[]).subtract(_decimal(larger), _decimal(smaller)))


def fits_a_float(value: Exact) -> bool:
    return of(text.as_float(value)) == value


def shown(readings: Sequence[Exact], limits: Sequence[Exact]) -> tuple[list[str], list[str]]:
    """Both as text, with as few digits as show on which side of each limit each reading lies."""
    for digits in range(_FEWEST_DIGITS, _MOST_DIGITS):
        near_readings = [_rounded(reading, digits) for reading in readings]
        near_limits = [_rounded(limit, max(digits, _digits_typed(limit))) for limit in limits]
        if _sides(near_readings, near_limits) == _sides(readings, limits):
            break
    return list(map(_text, near_readings)), list(map(_text, near_limits))


def _sides(readings: Sequence[Exact], limits: Sequence[Exact]) -> list[tuple[bool, bool]]:
    return [(reading < limit, reading > limit) for reading in readings for limit in limits]


def _digits_typed(limit: Exact) -> int:
    return _WRITTEN_DIGITS if _rounded(limit, _WRITTEN_DIGITS) == _rounded(limit, 15) else 0


def _decimal(value: Exact) -> Decimal:
    if isinstance(value, (int, Decimal)):
        return Decimal(value)
    return Context(prec=_MOST_DIGITS).divide(value.numerator, value.denominator)


def _rounded(value: Exact, digits: int) -> Decimal:
    """Keeps every digit before the point of a number that is written without an exponent."""
    number = _decimal(value)
    whole_digits = number.adjusted() + 2 if number.adjusted() < 21 else 0
    return Context(prec=max(digits, whole_digits), traps=[]).normalize(number)


def _text(number: Decimal) -> str:
    return format(number, "f" if -5 < number.adjusted() < 21 else "e")
