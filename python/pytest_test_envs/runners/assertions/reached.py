"""What the probes have seen of one case."""

from __future__ import annotations

import builtins
import inspect
import traceback
from binascii import crc32
from functools import cache, lru_cache
from types import CodeType
from typing import Any

from ...base import places, text
from ...channel.pipes import decode
from .values import in_words

MARK = "@assertion "
"""Starts the constant of each probe. JSON follows."""
IN_CASE, IN_FIXTURE, HELD, LIMIT = "@reached", "@reached_in_fixture", "@held", "@limit"

# A mistake in a test's own code, which says nothing about the subject.
_SLIPS = ("NameError", "UnboundLocalError", "ImportError", "ModuleNotFoundError", "FixtureLookupError")
_MAX_ASSERTIONS = 200

# For each assertion that began, whether it held the last time.
_in_case: dict[str, bool] = {}
_in_fixture: dict[str, bool] = {}
_held_once: set[str] = set()
# For each of an assertion's limits: the slack, and the number that gives it.
_slack: dict[str, dict[int, tuple[float, float]]] = {}
harness: list[str] = []
"""The files and folders that judge, beside the test files."""


def install(paths: list[str]) -> None:
    harness.extend(paths)
    vars(builtins).update({IN_CASE: _in_case.__setitem__, IN_FIXTURE: _in_fixture.__setitem__})
    vars(builtins).update({HELD: _held_once.add, LIMIT: _note_limit})


def is_harness(path: str) -> bool:
    name = path.rpartition("/")[2]
    is_test = name.startswith("test_") or name.endswith("_test.py") or name in ("test.py", "tests.py", "conftest.py")
    return is_test or any(path == each or path.startswith(f"{each}/") for each in harness)


def _note_limit(probe: str, place: int, sign: int, limit: Any, *steps: str) -> None:
    """Keeps the loosest number that the assertion was given. It calls no property, which might talk to a device."""
    for step in steps:
        is_map = issubclass(type(limit), dict) and dict.__contains__(limit, step)
        limit = dict.__getitem__(limit, step) if is_map else inspect.getattr_static(limit, step, None)
    if type(limit) in (int, float) and abs(limit) < 1e300:
        of_probe = _slack.setdefault(probe, {})
        of_probe[place] = max((sign * limit, limit), of_probe.get(place, (-1e300, 0)))


def digest(words: str) -> str:
    return f"{crc32(words.encode('utf-8', 'replace')):08x}"


class Asserted:
    """One try of one case."""

    def __init__(self) -> None:
        self._reached: dict[str, bool] | None = None
        self._in_traceback: set[str] = set()
        self._code: CodeType | None = None
        self._examples: list[Any] = []
        self._facts: dict[str, Any] = {}
        _in_case.clear()
        _in_fixture.clear()
        _held_once.clear()
        _slack.clear()

    def begin_call(self, function: object, parameters: dict[str, Any] | None = None) -> None:
        """What a fixture's helpers reached does not count: a shared fixture runs for whichever case comes first."""
        _in_case.clear()
        self._code = _code_of(function)
        if parameters:
            self._facts["parameters"] = digest(in_words(list(parameters.values())))

    def end_call(self) -> None:
        self._reached = _in_case.copy()

    def note_overruled(self) -> None:
        """The call raised and a hook made it a pass, so its assertions decided nothing."""
        if self._code:  # A try that a plugin began by itself has none, and the error is that of an earlier try.
            self._reached = {}

    def add_doctest(self, examples: list[Any]) -> None:
        self._examples = examples

    def note_error(self, error: BaseException | None) -> None:
        codes = [frame.f_code for frame, _ in traceback.walk_tb(getattr(error, "__traceback__", None))]
        own = [(code, path) for code in codes if (path := places.own(code.co_filename))]
        self._in_traceback.update(probe for code, _ in own for probe in _read(code)[0])
        if type(error).__name__ in _SLIPS and all(is_harness(path) for _, path in own[-1:]):
            self._facts["has_slip"] = True

    def facts(self, has_passed: bool) -> dict[str, Any]:
        began = {**_in_fixture, **(_in_case if self._reached is None else self._reached)}
        own, body = _read(self._code) if self._code else (frozenset(), None)
        # A helper may also be given what it must refuse, or be under way in another thread.
        failed = {probe for probe, held in began.items() if not held and (probe in own or probe not in _held_once)}
        # An assertion that failed counts only if it failed the case.
        counted = set() if has_passed else failed & self._in_traceback or failed
        reached = began.keys() - (failed - counted)
        found = [
            _assertion(probe, probe in reached, tuple(_slack[probe].values()) if probe in _slack else ())
            for probe in sorted(reached | own)[:_MAX_ASSERTIONS]
        ]
        for example in self._examples[:_MAX_ASSERTIONS]:
            if example.want:
                said = " ".join(f">>> {example.source} gives {example.want}".split())
                found.append({"text": text.clip(said, 200), "key": digest(f"{said}{example.options}")})
        if found:
            self._facts["assertions"] = found
        if body:
            self._facts["body"] = body
        return self._facts


@lru_cache(maxsize=10_000)
def _assertion(probe: str, is_reached: bool, given: tuple[tuple[float, float], ...]) -> dict[str, Any]:
    fields: dict[str, Any] = decode(probe[len(MARK) :])
    if given:
        fields["slack"] = fields.get("slack", []) + [slack for slack, _ in given]
        fields["text"] += f" with {', '.join(str(limit) for _, limit in given)}"
    return fields if is_reached else {**fields, "unreached": True}


def _code_of(function: object) -> CodeType | None:
    function = getattr(function, "__func__", function)
    for _ in range(20):
        if (inner := getattr(function, "__wrapped__", None)) is None:
            break
        function = inner
    code = getattr(function, "__code__", None)
    return code if isinstance(code, CodeType) else None


@cache
def _read(code: CodeType) -> tuple[frozenset[str], str]:
    """The probes of a function, and a digest of what it does that its layout and comments leave alone."""
    probes: set[str] = set()
    parts: list[object] = [crc32(code.co_code), code.co_names, code.co_varnames]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inner, body = _read(constant)
            probes |= inner
            parts.append(body)
        elif isinstance(constant, str):
            if constant.startswith(MARK):
                probes.add(constant)
            parts.append(constant)
        elif not isinstance(constant, frozenset):  # Its order differs from process to process.
            parts.append(constant)
    return frozenset(probes), digest(repr(parts))
