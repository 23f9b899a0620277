"""Notes each case's steps from line to line in the project's own code. It needs no coverage.py."""

from __future__ import annotations

import json
import os
import sys
import threading
from array import array
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from ..base import faults, places, text

if TYPE_CHECKING:
    from collections.abc import Generator, Hashable, Iterable
    from types import FrameType

    from ..channel.pipes import Events

    Step = tuple[int, int, int]
    """A file's number, a line, and the line that ran next. Line 0 is outside the function."""


class StepTrace:
    def __init__(self, path: str, events: Events) -> None:
        self._path = path
        self._events = events
        self._files: list[str] = []
        self._file_numbers: dict[str, int | None] = {}
        self._step_numbers: dict[Step, int] = {}
        self._cases: dict[str, array[int]] = {}
        self._case_id = ""
        self._taken: set[Step] = set()
        self._before_case: set[Step] = set()
        self._setups: dict[Hashable, set[Step]] = {}

    def switch_to(self, case_id: str) -> None:
        """An empty id stands for the time between two cases."""
        sys.settrace(None)
        taken, self._taken = self._taken, set()
        if self._case_id:
            numbers = self._step_numbers
            self._cases[self._case_id] = array("L", [numbers.setdefault(step, len(numbers)) for step in list(taken)])
        self._before_case = set() if self._case_id else taken
        self._case_id = case_id
        threading.settrace(self._enter)
        sys.settrace(self._enter)

    @contextmanager
    def setting_up(self, name: Hashable) -> Generator[None, None, None]:
        """Keeps the steps of a setup that later cases may `use` too."""
        outer, self._taken = self._taken, set()
        try:
            yield
        finally:
            self._setups[name] = self._taken
            outer.update(self._taken)
            self._taken = outer

    def use(self, names: Iterable[Hashable]) -> None:
        """Counts the steps of these setups for the current case."""
        for name in names:
            self._taken.update(self._setups.get(name, ()))

    def use_setup_of(self, kind: type) -> None:
        """unittest sets up a module and a class just before their first case."""
        owners = (kind.__module__, kind)
        for owner in owners:
            self._setups.setdefault(owner, self._before_case)
        self.use(owners)

    def finish(self) -> None:
        self.switch_to("")
        sys.settrace(None)
        # A module of constants has no steps, but the cases read it.
        for module in list(sys.modules.values()):
            with suppress(Exception):  # `getattr` would load a lazy module.
                self._number_of(object.__getattribute__(module, "__file__"))
        cases = {case_id: steps.tolist() for case_id, steps in self._cases.items()}
        try:
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            with open(self._path, "w", encoding="utf-8", errors="replace") as output:
                json.dump({"files": self._files, "steps": list(self._step_numbers), "cases": cases}, output)
        except OSError as error:
            self._events.send("warning", text.clip(f"No lines were traced: {text.headline(error)}", faults.MAX_MESSAGE))

    def _enter(self, frame: FrameType, _event: str, _value: object) -> Any:
        file, before = self._number_of(frame.f_code.co_filename), 0
        # A module runs once, in whichever case imports it first.
        if file is None or frame.f_code.co_name == "<module>":
            return None

        def step(frame: FrameType, event: str, _value: object) -> Any:
            nonlocal before
            if event != "exception":
                line = (frame.f_lineno or 0) if event == "line" else 0
                self._taken.add((file, before, line))
                before = line
            return step

        return step

    def _number_of(self, filename: str) -> int | None:
        if filename not in self._file_numbers:
            self._file_numbers[filename] = self._new_number(filename)
        return self._file_numbers[filename]

    def _new_number(self, filename: str) -> int | None:
        try:
            path = places.own(filename)
        except Exception:  # A test has patched `os`.
            return None
        if path is None:
            return None
        self._files.append(path)
        return len(self._files) - 1
