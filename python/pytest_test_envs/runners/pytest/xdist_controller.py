"""Under pytest-xdist: passes the workers' events on to the supervisor.

Each worker appends its events to a file of its own, so what it recorded survives its death.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import tempfile
from _thread import RLock
from typing import TYPE_CHECKING, Any

import pytest

from ...base import faults
from ...channel.pipes import decode
from ...channel.stopping import in_background
from ..attempt import Attempt
from .options import set_arguments

if TYPE_CHECKING:
    from ...channel.order import Order
    from ..launch import Launch

STOP_FILE = "stop"
POLL_SECONDS = 0.1
# Every worker collects the whole target, and says the same about it.
_COLLECTION_EVENTS = (
    "collected",
    "deselected",
    "left_out",
    "collection_error",
    "whole_case",
    "warning",
)


class _Worker:
    def __init__(self, path: str) -> None:
        self.file = open(path, "w+b", buffering=0)  # noqa: SIM115
        self.unread = b""
        self.running: str | None = None
        self.has_started_a_case = False
        self.has_aborted = False


class Controller:
    def __init__(self, config: pytest.Config, order: Order, launch: Launch) -> None:
        self._config = config
        self._order = order
        self._launch = launch
        self._events = launch.channel
        self._folder = tempfile.mkdtemp(prefix="test-envs-")
        self._workers: dict[str, _Worker] = {}
        self._lock = RLock()
        self._said_in_collection: set[bytes] = set()
        self._case_ids: dict[str, str] = {}
        self._has_collected = False
        self._has_stack = False
        launch.stopper.delegate = self._stop_workers
        config.add_cleanup(self._clean_up)
        self._events.requests.folder = self._folder
        in_background(self._relay_now_and_then)

    def pytest_xdist_setupnodes(self) -> None:
        plugins = ("-p", "no:test_envs", "-p", f"{__package__}.xdist_worker")
        set_arguments(self._config, [*self._config.invocation_params.args, *plugins])

    def pytest_configure_node(self, node: Any) -> None:
        path = os.path.join(self._folder, f"{len(self._workers)}.jsonl")
        with self._lock:
            self._workers[node.gateway.id] = _Worker(path)
        brief = {"order": self._order.fields, "args": self._launch.args, "events": path}
        node.workerinput["test_envs"] = json.dumps(brief)

    def pytest_xdist_node_collection_finished(self) -> None:
        self._has_collected = True
        self._relay()

    def pytest_runtest_logstart(self) -> None:
        self._relay()

    def pytest_testnodedown(self, error: object) -> None:
        self._relay()
        if error and not self._has_collected and not self._launch.stopper.is_stopping:
            self._start_no_more_workers()
            cause = str(error).strip().rpartition("\n")[2]
            self._events.send("collection_error", faults.saying(f"xdist: a worker died early: {cause}", str(error)))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._relay()
        if str(report.when) != "???" or self._launch.stopper.is_stopping:
            return
        worker = self._workers[getattr(report, "node").gateway.id]  # noqa: B009
        if worker.has_aborted:
            return
        fault = faults.saying(f"xdist: {report.longrepr}")
        if worker.running is None:
            attempt = Attempt(self._events, self._case_ids.get(report.nodeid, report.nodeid))
            attempt.fail("error", "setup", fault)
            attempt.end()
        else:
            case = {"id": worker.running, "status": "error"}
            self._events.send("case_fault", {**case, "fault": {**fault, "phase": "call"}})
            self._events.send("case_end", {**case, "seconds": 0})

    def _relay_now_and_then(self) -> None:
        """A worker that waits for the reply to a request makes xdist call no hook."""
        while not self._launch.stopper.is_over:
            self._launch.stopper.sleep(POLL_SECONDS)
            with contextlib.suppress(OSError, ValueError):
                self._relay()

    def _relay(self) -> None:
        with self._lock:
            for worker in self._workers.values():
                *lines, worker.unread = (worker.unread + worker.file.read()).split(b"\n")
                for line in filter(None, lines):
                    self._pass_on(worker, line)

    def _pass_on(self, worker: _Worker, line: bytes) -> None:
        try:
            ((kind, body),) = decode(line.decode()).items()
        except ValueError:  # Cut short by an interrupt.
            return
        if kind in _COLLECTION_EVENTS and not worker.has_started_a_case:
            if line in self._said_in_collection:
                return
            self._said_in_collection.add(line)
        if kind == "case_ids":
            self._case_ids.update(body)
        elif kind == "case_start":
            worker.running, worker.has_started_a_case = body, True
            self._events.start_case(body)
        elif kind != "stack" or worker.running:
            self._events.send(kind, body)
            worker.running = None if kind == "case_end" else worker.running
            self._has_stack |= kind == "stack"
            if kind == "aborted":
                worker.has_aborted = True
                self._start_no_more_workers()

    def _start_no_more_workers(self) -> None:
        session: Any = self._config.pluginmanager.get_plugin("dsession")
        session._max_worker_restart = 0

    def _stop_workers(self) -> bool:
        with self._lock:
            if not self._workers:
                return False
            self._start_no_more_workers()
            os.close(os.open(os.path.join(self._folder, STOP_FILE), os.O_CREAT | os.O_WRONLY))
        self._launch.stopper.sleep(3 * POLL_SECONDS)
        self._relay()
        return self._has_stack

    def _clean_up(self) -> None:
        with self._lock:
            self._relay()
            for worker in self._workers.values():
                worker.file.close()
            self._workers.clear()
        shutil.rmtree(self._folder, ignore_errors=True)
