"""What the probes have seen of one case."""

from __future__ import annotations

import builtins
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
IN_CASE, IN_FIXTURE, LIMIT = "@reached", "@reached_in_fixture", "@limit"

# A mistake in a test's own code, which says nothing about the subject.
_SLIPS = ("NameError", "UnboundLocalError", "ImportError", "ModuleNotFoundError", "FixtureLookupError")
_MAX_ASSERTIONS = 200

_in_case: set[str] = set()
_in_fixture: set[str] = set()
_slack: dict[str, float] = {}
harness: list[str] = []
"""The files and folders that judge, beside the test files."""


def install(paths: list[str]) -> None:

    harness.extend(paths)
    vars(builtins).update({IN_CASE: _in_case.add, IN_FIXTURE: _in_fixture.add, LIMIT: _note_limit})


def is_harness(path: str) -> bool:
    name = path.rpartition("/")[2]
    is_test = name.startswith("test_") or name.endswith("_test.py") or name in ("test.py", "tests.py", "conftest.py")
    return is_test or any(path == each or path.startswith(f"{each}/") for each in harness)


def _note_limit(probe: str, sign: int, limit: Any) -> str:
    """Keeps the loosest number that the assertion was given."""
    if type(limit) in (int, float) and abs(limit) < 1e300:
        _slack[probe] = max(sign * limit, _slack.get(probe, -1e300))
    return probe


def digest(words: str) -> str:
    return f"{crc32(words.encode('utf-8', 'replace')):08x}"


class Asserted:
    """One try of one case."""

    def __init__(self) -> None:
        self._reached: set[str] | None = None
        self._code: CodeType | None = None
        self._examples: list[Any] = []
        self._facts: dict[str, Any] = {}
        _in_case.clear()
        _in_fixture.clear()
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
            self._reached = set()

    def add_doctest(self, examples: list[Any]) -> None:
        self._examples = examples

    def note_error(self, error: BaseException | None) -> None:
        if error is not None and type(error).__name__ in _SLIPS:
            files = (places.own(frame.f_code.co_filename) for frame, _ in traceback.walk_tb(error.__traceback__))
            if all(map(is_harness, list(filter(None, files))[-1:])):
                self._facts["has_slip"] = True

    def facts(self) -> dict[str, Any]:
        reached = (_in_case if self._reached is None else self._reached) | _in_fixture
        own, body = _read(self._code) if self._code else (frozenset(), None)
        found = [
            _assertion(probe, probe in reached, _slack.get(probe)) for probe in sorted(reached | own)[:_MAX_ASSERTIONS]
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
def _assertion(probe: str, is_reached: bool, slack: float | None) -> dict[str, Any]:
    fields: dict[str, Any] = decode(probe[len(MARK) :])
    if slack is not None:
        fields["slack"] = [slack]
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
