"""A shared fixture is set up in one case. Its steps count for every case that uses it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from collections.abc import Generator

    from ..step_trace import StepTrace


class SharedFixtures:
    def __init__(self, trace: StepTrace) -> None:
        self._trace = trace

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        with self._trace.setting_up(fixturedef.argname):
            yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        self._trace.use(getattr(item, "fixturenames", ()))
