"""The private pipes to the supervisor: orders in, events out, one line each."""

from __future__ import annotations

import io
import json
import os
import sys
from _thread import RLock
from os import read, write
from typing import Any

from .requests import Requests

# Bound now, because tests patch `json` and `os`.
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode
decode = json.JSONDecoder().decode

_IDS_PER_EVENT = 500


class Events:
    """Writes events to a file descriptor, from any thread. Forked children write nothing."""

    def __init__(self, descriptor: int) -> None:
        self._events = descriptor
        self._lock = RLock()
        self._is_open = True
        self._at_line_start = False
        self.requests = Requests(self.send)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._leave_to_parent)

    def send(self, kind: str, body: Any) -> None:
        if not self._is_open:
            return
        line = f'{{"{kind}":{_encode(body)}}}\n'.encode("utf-8", "replace")
        with self._lock:
            # A start-up script may have printed, or an interrupt may have cut the last line short.
            if not self._at_line_start:
                line = b"\n" + line
            self._at_line_start = False
            try:
                while line:
                    line = line[write(self._events, line) :]
            except OSError:
                return  # The supervisor is gone, and teardown must still run.
            self._at_line_start = True

    def start_case(self, case_id: str) -> None:
        self.send("case_start", case_id)

    def end_output(self, last_words: str = "") -> None:
        """What is printed from here to the next case belongs to none."""

    def collected(self, case_ids: list[str]) -> None:
        for start in range(0, len(case_ids), _IDS_PER_EVENT):
            self.send("collected", case_ids[start : start + _IDS_PER_EVENT])

    def _descriptors(self) -> tuple[int, ...]:
        return (self._events,)

    def _leave_to_parent(self) -> None:
        self.requests.give_up()
        if self._is_open:
            self._is_open = False
            for descriptor in self._descriptors():
                os.close(descriptor)


class Channel(Events):
    """Takes over standard input and output. Tests then read the null device and print to the log."""

    def __init__(self) -> None:
        self._control, self._log = os.dup(0), os.dup(2)
        super().__init__(os.dup(1))
        self._unread = b""
        self.marker = b""
        if os.name == "nt":
            import msvcrt

            for descriptor in self._descriptors():
                msvcrt.setmode(descriptor, os.O_BINARY)  # type: ignore[attr-defined,unused-ignore]
        point_at_null(0)
        print_to_log(2)

    def receive(self) -> str | None:
        """The supervisor's next line, or None once it is gone."""
        while b"\n" not in self._unread:
            try:
                chunk = read(self._control, 1 << 16)
            except OSError:
                return None
            if not chunk:
                return None
            self._unread += chunk
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode().strip()

    def start_case(self, case_id: str) -> None:
        self._mark_log()
        self.send("case_start", case_id)

    def end_output(self, last_words: str = "") -> None:
        if self.marker:
            self._mark_log(last_words.encode("utf-8", "backslashreplace"))
            self.send("output_end", {})

    def end_cases(self) -> None:
        """Keeps the runner's closing summary out of the last case's output."""
        self._mark_log()
        self.marker = b""

    def withdraw(self) -> None:
        """Tells the supervisor to forget this runner and start a new one. It hears nothing more."""
        self.marker = b""
        self.send("stale", {})

    def _mark_log(self, last_words: bytes = b"") -> None:
        """Tells the supervisor where in the log one case's output ends and the next one's begins."""
        if self._is_open and self.marker:
            try:  # noqa: SIM105
                write(self._log, last_words + self.marker)
            except OSError:
                pass

    def _descriptors(self) -> tuple[int, ...]:
        return (self._events, self._control, self._log)


def print_to_log(descriptor: int) -> None:
    # Under pytest's capture no character makes `print` fail, and none may without it.
    # This comes first, because a stream that began as a file cannot be reconfigured once it is a pipe.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    os.dup2(descriptor, 1)


def point_at_null(*descriptors: int) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(null, descriptor)
    os.close(null)
