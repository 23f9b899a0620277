"""Keeps the Unity cases that ran on a device, which pytest-embedded otherwise puts only into its JUnit file."""

from __future__ import annotations

import contextlib
import sys
from typing import TYPE_CHECKING, Any

import pytest

from ...base import faults, text
from ..selection import DEVICE_SEPARATOR
from .collection import case_id_of

if TYPE_CHECKING:
    from collections.abc import Generator

    from ...channel.pipes import Events

_STATUSES = {"PASS": "passed", "IGNORE": "skipped"}


class DeviceCases:
    def __init__(self, events: Events) -> None:
        self._events = events
        self._cases: list[dict[str, Any]] = []
        self._failure_is_expected = False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, Any, None]:
        """Sends them when the host case is over, since only its last attempt counts."""
        self._cases, self._failure_is_expected = [], False
        yield
        for case, case_id in zip(self._cases, text.case_ids(case["id"] for case in self._cases)):
            if self._failure_is_expected and case["status"] == "failed":
                case.update(status="xfailed", faults=[])
            self._events.send("whole_case", {**case, "id": case_id})

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        """Reads them before teardown, which takes their messages away."""
        yield
        suites = (getattr(device, "testsuite", None) for device in _devices(item))
        self._cases = [_describe(item, case) for suite in suites for case in getattr(suite, "testcases", ())]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call":
            self._failure_is_expected = report.skipped and hasattr(report, "wasxfail")


def _devices(item: pytest.Item) -> list[object]:
    fixture = (getattr(item, "funcargs", None) or {}).get("dut")
    devices = list(fixture) if isinstance(fixture, (list, tuple)) else [fixture]
    with contextlib.suppress(KeyError, AttributeError):  # Older versions have no factory.
        devices += sys.modules["pytest_embedded.dut_factory"].DutFactory.get_all_duts()
    return list({id(device): device for device in devices}.values())


def _describe(item: pytest.Item, case: Any) -> dict[str, Any]:
    status, details = _STATUSES.get(case.result, "failed"), case.attrs
    message = str(details.get("message") or "").strip()
    described: dict[str, Any] = {"id": f"{case_id_of(item)}{DEVICE_SEPARATOR}{case.name}", "status": status}
    with contextlib.suppress(KeyError, TypeError, ValueError):
        described["duration_seconds"] = round(float(details["time"]) * 1000) / 1000
    if status == "failed":
        fault = faults.saying(message or "failed on the device", str(details.get("stdout") or ""))
        if "file" in details and "line" in details:
            fault["location"] = text.clip(f"{details['file']}:{details['line']}".replace("\\", "/"), 300)
        described["faults"] = [fault]
    elif status == "skipped" and message:
        described["reason"] = text.clip(message, faults.MAX_MESSAGE)
    return described
