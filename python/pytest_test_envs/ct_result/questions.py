"""Questions to a person: what a test may ask, and the ways in which the question gets there."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from numbers import Real
from typing import TYPE_CHECKING, Callable, TextIO

from ..base import text

if TYPE_CHECKING:
    from queue import SimpleQueue

    from ..channel.pipes import Events

DEFAULT_TIMEOUT = 600
_MAX_TIMEOUT = 7 * 24 * 3600
_MAX_CHOICES_BYTES = 1500


class NoAnswerError(TimeoutError):
    """Nobody answered in time, or the run is stopping."""


class Question:
    def __init__(self, wording: object, choices: Iterable[object] | None, timeout: object) -> None:
        __tracebackhide__ = True
        self.text = text.clip(text.words(wording).strip(), 2000)
        if not self.text:
            raise ValueError("ask(): the question has no text")
        if choices is not None and (isinstance(choices, (str, bytes)) or not isinstance(choices, Iterable)):
            raise TypeError(f"ask(): choices must be a list, such as ['yes', 'no'], not {text.brief(choices)}")
        self.choices = [] if choices is None else list(dict.fromkeys(map(text.words, choices)))
        if choices is not None and not (self.choices and all(map(str.strip, self.choices))):
            raise ValueError("ask(): choices and each of its texts must not be empty. Leave it out to allow any text")
        if len(repr(self.choices).encode()) > _MAX_CHOICES_BYTES:
            raise ValueError(f"ask(): the choices may have {_MAX_CHOICES_BYTES} bytes in all")
        if not (isinstance(timeout, Real) and 0 < float(timeout) <= _MAX_TIMEOUT):
            raise ValueError(f"ask(): timeout must be seconds, above 0 and at most 7 days, not {text.brief(timeout)}")
        self.timeout = float(timeout)
        self.follows_output = False
        """What the case printed last says what the person must do."""

    def mock_answer(self, mock: object) -> str:
        __tracebackhide__ = True
        if mock is None:
            raise RuntimeError(f"ask({self.text!r}): a mock run asks nobody. Give the answer as mock=, or run in HIL")
        if self.choices and text.words(mock) not in self.choices:
            raise ValueError(f"ask({self.text!r}): mock={mock!r} is not one of the choices")
        return text.words(mock)

    def unanswered(self) -> NoAnswerError:
        return NoAnswerError(f"nobody answered within {self.timeout:g} s: {self.text}")


Person = Callable[[Question], str]
"""Gets the answer to a question, or raises NoAnswerError."""


def through_supervisor(events: Events) -> Person:
    def ask(question: Question) -> str:
        __tracebackhide__ = True
        body = {"text": question.text, "choices": question.choices, "timeout_seconds": question.timeout}
        reply = events.requests.make("ask", {**body, "follows_output": question.follows_output})
        if reply is None:
            raise NoAnswerError(f"the run is stopping, so nobody can answer: {question.text}")
        if reply["answer"] is None:
            raise question.unanswered()
        return str(reply["answer"])

    return ask


class Keyboard:
    """Asks at the terminal of plain pytest, whose capture must be off meanwhile."""

    def __init__(self) -> None:
        self._input: TextIO | None = None
        self._line: SimpleQueue[str] | None = None
        """A read cannot be called off, so one that has timed out serves the next question."""

    def ask(self, question: Question) -> str:
        from queue import Empty
        from time import monotonic

        __tracebackhide__ = True
        end = monotonic() + question.timeout
        if self._line and not self._line.empty():
            self._line = None  # It answers a question that is over.
        while True:
            choices = f" [{'/'.join(question.choices)}]" if question.choices else ""
            print(f"\n{question.text}{choices} ", end="", flush=True)
            try:
                line = self._read_line(max(end - monotonic(), 0))
            except Empty:
                raise question.unanswered() from None
            if not line:
                raise NoAnswerError(f"standard input is closed, so nobody can answer: {question.text}")
            typed = line.rstrip("\r\n")
            if typed in question.choices or not question.choices:
                return typed
            alike = [choice for choice in question.choices if choice.lower() == typed.strip().lower()]
            if len(alike) == 1:
                return alike[0]

    def _read_line(self, seconds: float) -> str:
        from queue import SimpleQueue
        from threading import Thread

        # Not `sys.stdin`: Python aborts at its exit if a thread is still reading that.
        source = self._input = self._input or open(  # noqa: SIM115
            os.dup(0), encoding=getattr(sys.__stdin__, "encoding", None), errors="replace"
        )
        if self._line is None:
            pending = self._line = SimpleQueue()
            Thread(target=lambda: pending.put(source.readline()), daemon=True).start()
        line, self._line = self._line.get(timeout=seconds), None
        return line
