"""unittest calls a test method and drops what it returns, so some methods pass without having run."""

from __future__ import annotations

import inspect
import sys
from typing import Any


def reason(case: Any) -> str | None:
    """Why the body of a `TestCase` that passed never ran, if it did not."""
    plain = sys.modules["unittest"].TestCase
    # A subclass that overrides one of these may run a loop of its own.
    if any(getattr(type(case), name) is not getattr(plain, name) for name in ("run", "__call__", "_callTestMethod")):
        return None
    method = getattr(case, case._testMethodName, None)
    if inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method):
        return "an `async def` test never runs in a TestCase: use IsolatedAsyncioTestCase"
    return "a test with `yield` never runs in a TestCase: use subTest" if inspect.isgeneratorfunction(method) else None
