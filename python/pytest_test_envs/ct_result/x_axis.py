"""What a series was measured against, as an `Axis` (src/record/case.rs)."""

from __future__ import annotations

import math
from typing import Any

from ..base import text
from .readings import Readings


class XAxis:
    def __init__(self, measurement: str, count: int | None, values: object, unit: object, name: object) -> None:
        """`count` is the length of the series, and None for a single value."""
        call = f"measure({measurement!r})"
        if values is None or count is None:
            raise TypeError(f"{call}: an x axis needs a series as the value, and one number for each point as x=")
        given = Readings(f"{measurement}: x", values, unit, None, None)
        self.points = [text.as_float(point) for point in given.values]
        if not given.is_series or len(self.points) != count:
            raise ValueError(f"{call}: the value has {count} points, and x has {len(self.points)}")
        if not all(map(math.isfinite, self.points)):
            raise ValueError(f"{call}: every number in x must be finite")
        self._unit = None if given.unit is None else text.clip(text.words(given.unit), 40)
        self._name = None if name is None else text.clip(text.words(name), 200)

    def to_json(self, kept: list[int]) -> dict[str, Any]:
        return {"name": self._name, "unit": self._unit, "values": [self.points[index] for index in kept]}
