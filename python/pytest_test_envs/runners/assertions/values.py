"""The values that a case was parametrized with, as text that is equal from run to run."""

from __future__ import annotations

from enum import Enum
from types import SimpleNamespace
from typing import Any

from ...base import places

_MAX_DEPTH = 4
_PLAIN = frozenset((bool, float, complex, bytes, bytearray, range, type(None)))
# By name, since importing these would slow down every run.
_NUMBERS = ("decimal.Decimal", "fractions.Fraction", "datetime.timedelta")


def in_words(value: Any, depth: int = 0) -> str:
    """An object that is more than data is known by its type: it may hold an address, or a path on this machine."""
    kind = type(value)
    if kind is int:
        return hex(value)
    if kind is str:
        return repr(value.replace(places.ROOT, ""))
    if kind in _PLAIN or f"{kind.__module__}.{kind.__name__}" in _NUMBERS:
        return repr(value)
    if depth >= _MAX_DEPTH or (items := _items(value)) is None:
        return kind.__name__
    words = [in_words(item, depth + 1) for item in items]
    return f"[{','.join(sorted(words) if kind in (set, frozenset) else words)}]"


def _items(value: Any) -> list[Any] | None:
    kind = type(value)
    if kind in (list, set, frozenset):
        return list(value)
    if issubclass(kind, tuple):
        return list(tuple.__iter__(value))
    if issubclass(kind, dict):
        return list(dict.items(value))
    if issubclass(kind, Enum):
        return [value._name_]
    if kind is SimpleNamespace:
        return list(vars(value).items())
    if kind.__name__.startswith("Approx") and kind.__module__.startswith("_pytest."):
        return [getattr(value, name, None) for name in ("expected", "abs", "rel")]
    fields = getattr(kind, "__dataclass_fields__", None)
    # Only what was given to it: a field that it fills itself can differ in each run.
    given = [name for name, field in fields.items() if field.init and field.compare] if fields else []
    return [getattr(value, name, None) for name in given] or None
