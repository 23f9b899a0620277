"""Leaves pytest's capture as the project set it, and copies what it captures to the log while the test still runs."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import TYPE_CHECKING, Any

import pytest

from ...channel.spool import Spool
from ...channel.stopping import in_background

if TYPE_CHECKING:
    from ...channel.pipes import Events
    from ...channel.stopping import Stopper

_POLL_SECONDS = 0.05
_POLLS_FOR_A_PART_OF_A_LINE = 100
_CUT = "A test printed more than 64 MB. pytest's hooks and plugins got only the first and the last 32 MB of that."


class LiveCapture:
    def __init__(self, folder: str, events: Events, stopper: Stopper, is_worker: bool = False) -> None:
        self._folder = folder
        self._events = events
        self._stopper = stopper
        self._is_worker = is_worker
        self._spools: dict[str, Spool] = {}
        self._log = 2
        self._is_over = False

    def pytest_plugin_registered(self, plugin: Any) -> None:
        if type(plugin).__name__ != "CaptureManager":
            return
        start = plugin.start_global_capturing

        def start_and_follow() -> None:
            start()
            self._follow(plugin._global_capturing)

        plugin.start_global_capturing = start_and_follow
        if plugin._global_capturing:
            self._follow(plugin._global_capturing)

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        """The stack of a crash must come after the test's last words, which may still be in a spool."""
        module = sys.modules.get("_pytest.faulthandler")
        key = getattr(module, "fault_handler_stderr_fd_key", None) or getattr(module, "fault_handler_stderr_key", None)
        if self._spools and not self._is_worker and key and (target := config.stash.get(key, None)):
            descriptor = target if isinstance(target, int) else target.fileno()
            os.dup2(self._spool("3-crash").writer.fileno(), descriptor, inheritable=False)

    def close(self) -> None:
        self._is_over = True
        self._copy(is_final=True)

    def _follow(self, captures: Any) -> None:
        for name, capture in (("1-out", captures.out), ("2-err", captures.err)):
            if hasattr(capture, "targetfd"):
                self._log = captures.err.targetfd_save
                self._replace_file(capture, self._spool(name))
            elif capture and not hasattr(capture.tmpfile, "_other"):
                _tee(capture)

    def _replace_file(self, capture: Any, spool: Spool) -> None:
        """pytest keeps its objects, but their descriptors now lead to the spool."""
        spool.write(capture.snap().encode())
        os.dup2(spool.writer.fileno(), capture.tmpfile.fileno(), inheritable=False)
        if capture._state == "started":
            os.dup2(spool.writer.fileno(), capture.targetfd)
        capture.tmpfile.buffer.write = spool.write
        capture.snap = lambda: spool.take().decode("utf-8", "replace")
        capture.writeorg = lambda _: None  # It is in the log already.
        self._stopper.outputs.append(lambda: capture._state != "done" and capture.targetfd_save)

    def _spool(self, name: str) -> Spool:
        if not self._spools:
            in_background(self._copy_now_and_then)
        if name not in self._spools:
            path = os.path.join(self._folder, f"{name}-{os.getpid()}")
            self._spools[name] = Spool(path, self._log, self._is_worker, lambda: self._events.send("warning", _CUT))
        return self._spools[name]

    def _copy_now_and_then(self) -> None:
        """For what subprocesses and native code write."""
        polls = 0
        while not self._is_over:
            self._stopper.sleep(_POLL_SECONDS)
            polls += 1
            with contextlib.suppress(OSError, ValueError):  # A test may close any descriptor.
                self._copy(is_final=polls % _POLLS_FOR_A_PART_OF_A_LINE == 0)

    def _copy(self, is_final: bool) -> None:
        for spool in list(self._spools.values()):
            spool.copy(is_final)


def _tee(capture: Any) -> None:
    """With `--capture=sys` only Python's own streams are captured."""
    write, log = capture.tmpfile.buffer.write, capture._old

    def write_both(data: bytes) -> int:
        log.write(bytes(data).decode("utf-8", "replace"))
        return int(write(data))

    capture.tmpfile.buffer.write = write_both
    capture.writeorg = lambda _: None
