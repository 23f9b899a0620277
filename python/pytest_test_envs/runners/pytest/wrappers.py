"""Hook wrappers for what runs with every case. pluggy's old kind costs several times as much as its new one."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Generator
from typing import Any, Callable

import pluggy
import pytest

Wrapper = Callable[..., Generator[None, Any, Any]]


def outermost(function: Wrapper) -> Wrapper:
    """`function` is of the new kind: its `yield` gives the result or raises, and it returns the result."""
    if hasattr(pluggy, "HookimplOpts"):
        return pytest.hookimpl(wrapper=True, tryfirst=True)(function)

    @functools.wraps(function)
    def old_kind(*args: Any) -> Generator[None, Any, None]:
        steps = function(*args)
        next(steps)
        outcome = yield
        if outcome.excinfo is None:
            try:
                steps.send(outcome.get_result())
            except StopIteration as end:
                outcome.force_result(end.value)

    vars(old_kind)["__signature__"] = inspect.signature(function)
    return pytest.hookimpl(hookwrapper=True, tryfirst=True)(old_kind)
