"""Follows a wait to where the work hangs: into a coroutine, or into another thread.

It looks from outside at code that is still running, so it only reads.
"""

from __future__ import annotations

import gc
import os
import sys
import traceback
from itertools import islice
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import TYPE_CHECKING, Any

from . import faults, places

if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType

    from .faults import Fault, Stack

_MAX_STEPS = 20
_MAX_MEMBERS = 1000
_MAX_OTHERS = 8
_FRAME_AND_AWAITED: dict[type, tuple[str, str]] = {
    CoroutineType: ("cr_frame", "cr_await"),
    AsyncGeneratorType: ("ag_frame", "ag_await"),
    GeneratorType: ("gi_frame", "gi_yieldfrom"),
}
_WRAPPERS = ("async_generator_asend", "async_generator_athrow", "coroutine_wrapper")


def where(frames: dict[int, FrameType], thread: int, message: str) -> Fault:
    """The thread's stack, continued by what it waits for. Its traceback also says where the others are."""
    stack = faults.stack_of(frames.get(thread))
    try:
        waits = _Waits(frames, thread)
        fault = faults.of_frames(waits.extend(stack), message)
        return {**fault, **faults.saying(message, "".join([*islice(waits.others(), _MAX_OTHERS), fault["traceback"]]))}
    except Exception:  # Something changed while it was read.
        return faults.of_frames(stack, message)


class _Waits:
    def __init__(self, frames: dict[int, FrameType], thread: int) -> None:
        threading = sys.modules.get("threading")
        threads = list(getattr(threading, "_active", {}).values())
        self._threads = {
            id(each): (each, faults.stack_of(frames[each.ident]))
            for each in threads
            if each.ident != thread and each.ident in frames
        }
        self._tasks: dict[int, tuple[Any, Stack]] = {}
        for stack in (faults.stack_of(frames.get(thread)), *(stack for _, stack in self._threads.values())):
            for task in _tasks_of_loops(stack):
                self._tasks[id(task)] = (task, _stack_of_coroutine(getattr(task, "coro", None) or task.get_coro()))

    def extend(self, stack: Stack) -> Stack:
        latest, task = stack, None
        for _ in range(_MAX_STEPS):
            awaited = [self._threads.get(id(each)) or self._tasks.get(id(each)) for each in self._awaited(latest, task)]
            # One that is in the project's code says most.
            found = max(filter(None, awaited), key=lambda each: bool(_own(each[1])), default=None)
            if found is None and not any(frame.f_code.co_name == _running_test() for frame, _ in stack):
                found = self._task_of_test()
            if found is None:
                break
            task, latest = found
            self._threads.pop(id(task), None)
            self._tasks.pop(id(task), None)
            stack = stack + latest
        return stack

    def others(self) -> Iterator[str]:
        for kind, waiting in (("thread", self._threads), ("task", self._tasks)):
            for _, stack in waiting.values():
                if own := _own(stack)[-3:]:
                    yield "".join([f"Another {kind}:\n", *traceback.StackSummary.extract(iter(own)).format(), "\n"])

    def _awaited(self, stack: Stack, task: object) -> Iterator[object]:
        """What the library calls below the project's last frame hold: `join` a thread, `run` a task, and so on."""
        values = [getattr(task, "_fut_waiter", None)]
        for frame, _ in reversed(stack):
            if _own([(frame, 0)]) or faults.is_runner(frame):
                break
            if frame.f_code.co_name not in ("_bootstrap", "_bootstrap_inner"):
                values += list(frame.f_locals.values())
        for value in values:
            for member in _members(value):
                yield member
                if type(member).__module__ == "concurrent.futures._base":
                    yield from self._workers_on(member)

    def _workers_on(self, future: object) -> Iterator[object]:
        for thread, stack in self._threads.values():
            jobs = (frame.f_locals.get("self") for frame, _ in stack if frame.f_code.co_name == "run")
            if any(type(job).__name__ == "_WorkItem" and vars(job).get("future") is future for job in jobs):
                yield thread

    def _task_of_test(self) -> tuple[Any, Stack] | None:
        """Some plugins run the test in a task apart from the one that they wait for."""
        name = _running_test()
        tasks = [each for each in self._tasks.values() if _own(each[1])]
        return next((each for each in tasks if any(frame.f_code.co_name == name for frame, _ in each[1])), None)


def _running_test() -> str:
    return os.environ.get("PYTEST_CURRENT_TEST", "").partition("[")[0].rpartition("::")[2].partition(" ")[0]


def _own(stack: Stack) -> Stack:
    return [(frame, line) for frame, line in stack if places.own(frame.f_code.co_filename)]


def _members(value: Any) -> list[object]:
    """The value, or what is in a list, a `gather` or a task group."""
    if str(type(value).__module__).startswith(("asyncio.", "anyio.")):
        value = getattr(value, "_children", None) or getattr(value, "_tasks", None) or value
    elif type(value).__module__ == "trio._core._run":
        value = getattr(value, "main_task", value)
    return list(islice(value, _MAX_MEMBERS)) if type(value) in (list, set, tuple) else [value]


def _tasks_of_loops(stack: Stack) -> Iterator[Any]:
    for frame, _ in stack:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith("asyncio.") and frame.f_code.co_name in ("run", "run_forever"):
            loop = frame.f_locals.get("self") or frame.f_locals.get("loop")
            if loop := getattr(loop, "_loop", loop):
                yield from islice(sys.modules["asyncio"].all_tasks(loop), _MAX_MEMBERS)
        elif module == "trio._core._run" and frame.f_code.co_name == "run":
            yield from list(frame.f_locals["runner"].tasks)[:_MAX_MEMBERS]


def _stack_of_coroutine(coroutine: Any) -> Stack:
    """Empty while it runs, since its frames are then on its thread's stack."""
    stack: Stack = []
    while coroutine is not None and not getattr(coroutine, "cr_running", False):
        if type(coroutine).__name__ in _WRAPPERS:
            coroutine = next(iter(gc.get_referents(coroutine)), None)
            continue
        names = _FRAME_AND_AWAITED.get(type(coroutine))
        if names is None or (frame := getattr(coroutine, names[0])) is None:
            break
        stack.append((frame, frame.f_lineno))
        coroutine = getattr(coroutine, names[1])
    return stack
