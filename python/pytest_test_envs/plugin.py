"""The fixtures, the markers and the HIL gate. With the wheel installed, they also work under plain pytest."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Callable

import pytest

from . import gate, params
from .ct_result import CaseRecord, CtResult, questions

if TYPE_CHECKING:
    from collections.abc import Iterator

    from .channel.order import Order

ORDER: pytest.StashKey[Order] = pytest.StashKey()
"""On the config, when test-envs runs pytest."""
RECORD: pytest.StashKey[Callable[[], CaseRecord | None]] = pytest.StashKey()
"""On the config, when test-envs runs pytest: gives the record of the running case."""
PERSON: pytest.StashKey[questions.Person] = pytest.StashKey()
"""On the config: answers the questions of a HIL run."""
RESERVED_FOR_HIL: pytest.StashKey[bool] = pytest.StashKey()
CT_RESULT: pytest.StashKey[CtResult] = pytest.StashKey()
_MODE: pytest.StashKey[str] = pytest.StashKey()
_OBEYS_CT_MARKER: pytest.StashKey[bool] = pytest.StashKey()

_MARKERS = (
    "ct(test_id, category, fixture_id, fixture_mode, test_prompt): the TEST ID that this case belongs to",
    "hil: needs hardware, so it is skipped outside a HIL run",
    "hardware: the same as hil",
    "verifies(*requirements): the requirements that this case is evidence for",
)


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    order = config.stash.get(ORDER, None)
    mode = order.mode if order else _mode_asked_for(config)
    if mode == "hil" and not gate.is_open():
        raise pytest.UsageError(gate.CLOSED)
    config.stash[_MODE] = mode or "mock"
    if not order:
        config.stash[PERSON] = _at_the_terminal(config)
    config.stash[_OBEYS_CT_MARKER] = order.is_scope if order else mode is None


def _at_the_terminal(config: pytest.Config) -> questions.Person:
    keyboard = questions.Keyboard()

    def ask(question: questions.Question) -> str:
        __tracebackhide__ = True
        capture: Any = config.pluginmanager.get_plugin("capturemanager")
        if not capture:
            return keyboard.ask(question)
        capture.suspend(in_=True)
        try:
            return keyboard.ask(question)
        finally:
            capture.resume()

    return ask


def _mode_asked_for(config: pytest.Config) -> str | None:
    mode = os.environ.get("TEST_FIXTURE_MODE", "").strip().lower()
    if mode not in ("", "mock", "hil"):
        raise pytest.UsageError(f"TEST_FIXTURE_MODE must be mock or hil, not {mode!r}.")
    option = config.getoption("--fixture-mode", None)
    return mode or (option if option in ("mock", "hil") else None)


def _reason_to_skip(item: pytest.Item) -> str | None:
    settings = item.config.stash
    if settings[_MODE] == "hil":
        return None
    if RESERVED_FOR_HIL in item.stash:
        return gate.RESERVED
    return gate.reason_to_skip(item.iter_markers(), settings[_OBEYS_CT_MARKER])


def pytest_collection_finish(session: pytest.Session) -> None:
    # Registered after every conftest.py, so that it comes before all of them.
    if any(map(_reason_to_skip, session.items)):
        session.config.pluginmanager.register(_Gate())


class _Gate:
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        """Skips a hardware case without calling the set-up and teardown hooks, which may switch a bench."""
        if not _reason_to_skip(item):
            return None
        hooks, stops = item.ihook, (pytest.exit.Exception, KeyboardInterrupt)

        def report(call: pytest.CallInfo[None]) -> None:
            hooks.pytest_runtest_logreport(report=hooks.pytest_runtest_makereport(item=item, call=call))

        hooks.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        report(pytest.CallInfo.from_call(lambda: pytest_runtest_setup(item), "setup", stops))
        # Earlier cases may have left fixtures open for this one.
        report(pytest.CallInfo.from_call(lambda: item.session._setupstate.teardown_exact(nextitem), "teardown", stops))
        hooks.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    """Also catches a case that was added or marked after collection."""
    if reason := _reason_to_skip(item):
        raise pytest.skip.Exception(reason, _use_item_location=True)


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """Reached only if the test's body raised nothing."""
    __tracebackhide__ = True
    if CT_RESULT in item.stash and (failure := item.stash[CT_RESULT].take_failure()):
        raise failure


@pytest.fixture(scope="session")
def fixture_mode(pytestconfig: pytest.Config) -> str:
    """The run's mode: "mock" or "hil"."""
    return pytestconfig.stash[_MODE]


@pytest.fixture(scope="session")
def ct_params(request: pytest.FixtureRequest) -> dict[str, Any]:
    """The run's parameters, each in the type that test_envs.toml declares."""
    __tracebackhide__ = True
    if order := request.config.stash.get(ORDER, None):
        return params.Params(order.params)
    return params.from_registry({item.path for item in request.session.items}, request.config.rootpath)


@pytest.fixture
def ct_result(request: pytest.FixtureRequest) -> Iterator[CtResult]:
    """Records measurements with limits, metrics, statistics, attachments and devices, and asks a person."""
    __tracebackhide__ = True
    running_record = request.config.stash.get(RECORD, None)
    person = request.config.stash[PERSON] if request.config.stash[_MODE] == "hil" else None
    result = request.node.stash[CT_RESULT] = CtResult(running_record() if running_record else None, person)
    yield result
    if failure := result.take_failure():
        raise failure
