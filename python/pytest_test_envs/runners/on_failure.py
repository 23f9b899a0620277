"""Holds the first failing case before its teardown, while the supervisor runs the target's `on_failure`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    from ..channel.pipes import Events

is_owed = False
"""The target has such commands, and this process has not asked for them yet."""


def hold(events: Events, case_id: str) -> None:
    global is_owed
    if is_owed:
        is_owed = False
        events.requests.make("on_failure", {"case_id": case_id})


def watch(case: Any, has_failed: Callable[[], None]) -> None:
    """For a `unittest.TestCase`. pytest, and Python before 3.11, hear of its failure only after `tearDown`."""
    from unittest import SkipTest

    def is_failure(error: BaseException) -> bool:
        # `pytest.fail` raises `Failed`, which is no Exception.
        is_error = isinstance(error, Exception) or type(error).__name__ == "Failed"
        return is_error and not isinstance(error, SkipTest) and not getattr(case._outcome, "expecting_failure", False)

    def watched(step: Callable[..., None]) -> Callable[..., None]:
        def call(*arguments: Any) -> None:
            try:
                step(*arguments)
            except BaseException as error:
                if is_failure(error):
                    has_failed()
                raise
            if any(error for _, error in getattr(case._outcome, "errors", ())):  # Those of subtests.
                has_failed()

        return call

    case._callSetUp, case._callTestMethod = watched(case._callSetUp), watched(case._callTestMethod)
