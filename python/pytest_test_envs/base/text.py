"""Turns whatever a test made into bounded text and JSON. Secrets are masked before anything is cut."""

from __future__ import annotations

import builtins
import math
import reprlib
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

MASK = "***"
_SHORTEST_FRAGMENT = 4
_LONGEST_ID = 2000

_secrets: list[str] = []
_fragments: list[tuple[str, str]] = []


def hide(secrets: Iterable[str]) -> None:
    """From now on masks these values, as they are and as `repr` writes them."""
    spellings = {spelling for secret in secrets for spelling in (secret, repr(secret)[1:-1], ascii(secret)[1:-1])}
    _secrets[:] = sorted(filter(None, spellings), key=len, reverse=True)
    # pytest and unittest shorten long values in the middle, which leaves both ends of a secret standing.
    _fragments[:] = [
        fragment
        for secret in _secrets
        for length in range(min(len(secret), 240), _SHORTEST_FRAGMENT - 1, -1)
        for fragment in ((secret[:length] + "...", MASK + "..."), ("..." + secret[-length:], "..." + MASK))
    ]


def mask(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, MASK)
    if _fragments and "..." in text:
        for fragment, masked in _fragments:
            text = text.replace(fragment, masked)
    return text


def clip(text: str, limit: int) -> str:
    """At most about `limit` characters: the start and the end."""
    text = mask(text)
    if len(text) <= limit:
        return text
    head, tail = text[: limit * 2 // 3], text[-(limit // 3) :]
    return f"{head} [... {len(text) - len(head) - len(tail)} characters cut ...] {tail}"


def case_ids(names: Iterable[str]) -> list[str]:
    """Ids as the supervisor will store them. A name that repeats is numbered, or it would read as a retry."""
    seen: dict[str, int] = {}
    ids = []
    for name in names:
        case_id = clip(name, _LONGEST_ID)
        if not case_id.isascii():
            case_id = case_id.encode("utf-8", "replace").decode()
        count = seen[case_id] = seen.get(case_id, 0) + 1
        ids.append(case_id if count == 1 else f"{case_id} #{count}")
    return ids


def words(value: object) -> str:
    """`str`, for objects whose `__str__` may raise."""
    try:
        return str(value)
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def headline(error: BaseException) -> str:
    """Such as `ZeroDivisionError: division by zero`."""
    detail = words(error).strip()
    return f"{type(error).__name__}: {detail}" if detail else type(error).__name__


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel = 3
        self.maxdict = self.maxlist = self.maxtuple = self.maxset = 10

    def repr_str(self, x: str, level: int) -> str:
        return builtins.repr(clip(x, 200))

    def repr_instance(self, x: Any, level: int) -> str:
        return clip(builtins.repr(x[:4096] if isinstance(x, (bytes, bytearray)) else x), 200)

    repr_int = repr_instance


_brief = _Brief().repr


def brief(value: object) -> str:
    """A short `repr` that never raises."""
    try:
        return clip(_brief(value), 300)
    except KeyboardInterrupt:
        raise
    except BaseException:  # pytest.fail and SystemExit are no Exception.
        return f"<unprintable {type(value).__name__}>"


def json_number(value: float) -> float | str:
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


class JsonCopy:
    """Copies any value into plain JSON, within one budget for all that it copies."""

    MAX_VALUES = 20_000
    MAX_CHARACTERS = 500_000
    MAX_DEPTH = 16
    MAX_STRING = 10_000
    CUT = "[cut]"

    def __init__(self) -> None:
        self.was_cut = False
        self._values_left = self.MAX_VALUES
        self._characters_left = self.MAX_CHARACTERS
        self._enclosing: list[int] = []

    def of_mapping(self, value: object) -> dict[str, Any]:
        copy = self.of(value)
        return copy if isinstance(copy, dict) else {} if copy is None else {"value": copy}

    def of(self, value: object) -> Any:
        self._values_left -= 1
        if id(value) in self._enclosing or len(self._enclosing) >= self.MAX_DEPTH:
            self.was_cut = True
            return self.CUT
        self._enclosing.append(id(value))
        try:
            return self._convert(value)
        except Exception:
            return self._string(brief(value))
        finally:
            self._enclosing.pop()

    def _convert(self, value: Any) -> Any:
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            return self._string(value)
        if isinstance(value, int):
            return int(value) if -(2**63) <= value < 2**64 else self._string(str(value))
        if isinstance(value, Mapping):
            return {self._string(words(key)): self.of(item) for key, item in self._affordable(value.items())}
        # An iterator is left alone: reading it would use it up, and it may never end.
        if is_series(value) and hasattr(value, "__len__"):
            return [self.of(item) for item in self._affordable(value)]
        if getattr(getattr(value, "dtype", None), "kind", None) in ("b", "i", "u"):
            return value.item()
        if hasattr(type(value), "__float__"):
            return json_number(as_float(value))
        return self._string(words(value))

    def _affordable(self, items: Iterable[Any]) -> Iterable[Any]:
        # Copied in one step first, since another thread may be adding to it.
        for item in list(islice(items, self.MAX_VALUES + 1)):
            if self._values_left <= 0 or self._characters_left <= 0:
                self.was_cut = True
                return
            yield item

    def _string(self, value: str) -> str:
        self.was_cut |= len(value) > self.MAX_STRING
        value = clip(value, self.MAX_STRING)
        self._characters_left -= len(value)
        return value


def is_series(value: object) -> bool:
    is_scalar_array = getattr(value, "ndim", None) == 0
    return (
        isinstance(value, Iterable) and not isinstance(value, (str, bytes, bytearray, Mapping)) and not is_scalar_array
    )


def as_float(value: Any) -> float:
    """A narrow NumPy float becomes the decimal that it prints as: float32(3.4) is 3.4, not 3.4000000953."""
    dtype = getattr(value, "dtype", None)
    if getattr(dtype, "kind", None) == "f" and getattr(dtype, "itemsize", 8) < 8:
        return float(str(value))
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf
