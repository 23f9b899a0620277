"""Nobody can type into a run. Without capture a test would read an empty line, and might take that for a yes.

In a HIL run, `input()` becomes a question to a person.
"""

from __future__ import annotations

import builtins
import io
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..channel.pipes import Events

_ADVICE = "To hear from a person, use ct_result.ask(text, mock=...)"
_WITHOUT_PROMPT = "The test waits for a line of input."
# Whoever answers must not get a Python prompt on the bench.
_INTERPRETERS = ("cmd", "code", "pdb")

_is_hil = False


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
        raise EOFError(f"nobody can type into a run of test-envs. {_ADVICE}")


def refuse_reads(events: Events) -> None:
    sys.stdin = io.TextIOWrapper(io.BufferedReader(_NoInput(events)), encoding="utf-8")


def replace_input(events: Events) -> None:
    """Call it before any module can keep the real `input` for itself."""
    real_input = builtins.input

    def ask(prompt: object = "", /) -> str:
        __tracebackhide__ = True
        raw = getattr(getattr(sys.stdin, "buffer", None), "raw", None)
        if not isinstance(raw, _NoInput) and type(sys.stdin).__name__ != "DontReadFromInput":
            return real_input(prompt)  # The test supplies its own lines.
        if not _is_hil or sys._getframe(1).f_globals.get("__name__") in _INTERPRETERS:
            raise EOFError(f"input() reaches a person only from a test in a HIL run. {_ADVICE}")
        from ..ct_result import questions

        question = questions.Question(str(prompt).strip() or _WITHOUT_PROMPT, None, questions.DEFAULT_TIMEOUT)
        if not str(prompt).strip():
            question.follows_output = True
            sys.stdout.flush()
        return questions.through_supervisor(events)(question)

    builtins.input = ask


def set_mode(mode: str) -> None:
    global _is_hil
    _is_hil = mode == "hil"
