"""Nobody can type into a run. Without capture a test would read an empty line, and might take that for a yes."""

from __future__ import annotations

import io
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..channel.pipes import Events


class _NoInput(io.RawIOBase):
    name, mode = "<stdin>", "rb"

    def __init__(self, events: Events) -> None:
        self._events = events

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def readinto(self, _buffer: Any) -> int:
        self._events.send("warning", "A test read standard input and got an EOFError: nobody can type into a run.")
        raise EOFError("nobody can type into a run of test-envs")


def refuse_reads(events: Events) -> None:
    sys.stdin = io.TextIOWrapper(io.BufferedReader(_NoInput(events)), encoding="utf-8")
