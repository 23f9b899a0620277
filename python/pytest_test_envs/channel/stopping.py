"""Stops a run on request, so that teardowns still run."""

from __future__ import annotations

import _thread
import atexit
import os
import signal
import sys
import time
import traceback
from typing import TYPE_CHECKING, Callable

from ..base import waits
from .pipes import point_at_null

if TYPE_CHECKING:
    from types import FrameType

    from .pipes import Channel, Events

# The functions of pytest and unittest that run teardowns.
_TEARDOWNS = {
    "teardown_exact",
    "_teardown_yield_fixture",
    "pytest_runtest_teardown",
    "pytest_sessionfinish",
    "_ensure_unconfigure",
    "_callTearDown",
    "doCleanups",
    "doClassCleanups",
    "_tearDownPreviousClass",
    "_handleModuleTearDown",
}
# Those that run a case's set-up and body.
_TEST_CODE = {"call_fixture_func", "pytest_pyfunc_call", "_callSetUp", "_callTestMethod"}


def functions_on_stack(frame: FrameType | None) -> set[str]:
    return {each.f_code.co_name for each, _ in traceback.walk_stack(frame)} if frame else set()


def is_tearing_down(frame: FrameType | None) -> bool:
    return not _TEARDOWNS.isdisjoint(functions_on_stack(frame))


class Stopper:
    """Made on the thread that runs the tests. Its methods are called from a listener thread."""

    def __init__(self, events: Events) -> None:
        self.is_stopping = False
        self.is_over = False
        self.on_stop: list[Callable[[], None]] = []
        self.delegate: Callable[[], bool] | None = None
        """Where other processes run the tests: stops them, and says whether one of them sent its stack."""
        self.outputs: list[Callable[[], int]] = []
        """Give further descriptors that lead to the log, or 0."""
        self._events = events
        self._is_orphaned = False
        # Registered early, so that it runs after the exit handlers of the tests.
        atexit.register(self._end_group_if_orphaned)
        self._test_thread = _thread.get_ident()
        # Tests patch these.
        self.sleep = time.sleep
        self._frames = sys._current_frames

    def listen(self, channel: Channel, grace_seconds: float) -> None:
        def obey() -> None:
            while (line := channel.receive()) is not None:
                if line == "stop":
                    self.stop()
                elif line == "interrupt":
                    self.interrupt()
                elif line.startswith("reply "):
                    channel.requests.deliver(line.removeprefix("reply "))
            self._is_orphaned = True
            # Nobody reads the log now, and a teardown must not die of its own `print`.
            point_at_null(1, 2, *filter(None, (output() for output in self.outputs)))
            if not self.is_stopping:
                self.stop()
                self.interrupt()
            self.sleep(grace_seconds)
            self._end_group_if_orphaned()
            os._exit(1)

        in_background(obey)

    def end(self) -> None:
        """The listener lives on, and must not keep the tests' objects from their finalizers."""
        self.is_over, self.on_stop, self.delegate = True, [], None

    def _end_group_if_orphaned(self) -> None:
        """With the supervisor gone, nobody else would end what the tests started."""
        if sys.platform != "win32" and self._is_orphaned and os.getpgrp() == os.getpid():
            os.killpg(0, signal.SIGKILL)

    def stop(self) -> None:
        """Lets no further case start, and says where the tests are."""
        self.is_stopping = True
        # No locals: a driver's `repr` may wait for the very lock that the test hangs on.
        stack = waits.where(self._frames(), self._test_thread, "stopped here")
        for action in self.on_stop:
            action()
        self._events.requests.give_up()
        if not (self.delegate and self.delegate()):
            self._events.send("stack", stack)

    def interrupt(self) -> None:
        """Raises KeyboardInterrupt in the running test. A teardown in progress is left to finish."""
        if self.is_over or self.delegate:
            return
        if is_tearing_down(self._frames().get(self._test_thread)):
            in_background(self._interrupt_after_teardown)
        else:
            self._send_sigint()

    def _interrupt_after_teardown(self) -> None:
        """A case can go on after one, as when a fixture changes its parameter."""
        while not self.is_over:
            self.sleep(0.05)
            functions = functions_on_stack(self._frames().get(self._test_thread))
            if functions & _TEST_CODE and not functions & _TEARDOWNS:
                self._send_sigint()
                return

    def _send_sigint(self) -> None:
        if sys.platform == "win32":
            signal.raise_signal(signal.SIGINT)
        else:
            signal.pthread_kill(self._test_thread, signal.SIGINT)


def in_background(work: Callable[[], None]) -> None:
    """Runs on a thread that `threading.enumerate` does not list and that takes none of the tests' signals."""

    def run() -> None:
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        work()

    _thread.start_new_thread(run, ())
