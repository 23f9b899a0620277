"""Describes an exception or a stack as a `Fault` (src/record/case.rs)."""

from __future__ import annotations

import linecache
import traceback
from typing import TYPE_CHECKING, Any

from . import places, text

if TYPE_CHECKING:
    from types import FrameType

Fault = dict[str, Any]
Stack = list[tuple["FrameType", int]]

MAX_MESSAGE = 2000
MAX_TRACEBACK = 16_000
_OUTER_FRAMES, _INNER_FRAMES = 4, 8
_MAX_LOCALS = 25
_RUNNERS = {
    "_pytest",
    "pluggy",
    "unittest",
    "importlib",
    "xdist",
    "execnet",
    "__channelexec__",
    "__main__",
    places.PACKAGE_NAME,
}


def saying(message: str, details: str = "") -> Fault:
    return {"message": text.clip(message, MAX_MESSAGE), "traceback": text.clip(details, MAX_TRACEBACK)}


def of_exception(error: BaseException, prefix: str = "") -> Fault:
    message = text.headline(error)
    if message.startswith("AssertionError: assert "):
        message = message.removeprefix("AssertionError: ")
    try:
        members = getattr(error, "exceptions", None)
        if isinstance(members, tuple):
            message += "".join(f"\n{text.headline(member)}" for member in members[:10])
        fault = saying(prefix + message, _format(error))
        fault.update(_locate(_deepest_own_stack(error), with_locals=True))
        if isinstance(error, SyntaxError) and (path := places.own(error.filename or "")):
            fault["location"] = f"{path}:{error.lineno or 1}"
    except Exception:  # The test's patches of `os` or `open` are still in place.
        return saying(prefix + message)
    return fault


def of_stack(frame: FrameType | None, message: str, with_locals: bool = False) -> Fault:
    return of_frames(stack_of(frame), message, with_locals)


def stack_of(frame: FrameType | None) -> Stack:
    return list(traceback.walk_stack(frame))[::-1] if frame else []


def of_frames(stack: Stack, message: str, with_locals: bool = False) -> Fault:
    try:
        shown = stack[next((index for index, (each, _) in enumerate(stack) if not is_runner(each)), 0) :]
        lines = traceback.StackSummary.extract(iter(shown)).format()
        return {**saying(message, "".join(["Stack (most recent call last):\n", *lines])), **_locate(stack, with_locals)}
    except Exception:
        return saying(message)


def function_names(error: BaseException) -> set[str]:
    return {frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)}


def is_runner(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _RUNNERS


def _format(error: BaseException) -> str:
    start = error.__traceback__
    while start and is_runner(start.tb_frame):
        start = start.tb_next
    return "".join(traceback.format_exception(type(error), error, start))


def _deepest_own_stack(error: BaseException) -> Stack:
    """The exception's stack. Where that never enters the project, the stack of what it wraps."""
    for _ in range(10):
        stack = list(traceback.walk_tb(error.__traceback__))
        members = getattr(error, "exceptions", None)
        inner = members[0] if isinstance(members, tuple) and members else error.__cause__
        if not isinstance(inner, BaseException) or any(places.own(frame.f_code.co_filename) for frame, _ in stack):
            break
        error = inner
    return stack


def _locate(stack: Stack, with_locals: bool) -> Fault:
    own = [(path, frame, line or 0) for frame, line in stack if (path := places.own(frame.f_code.co_filename))]
    if len(own) > _OUTER_FRAMES + _INNER_FRAMES:
        del own[_OUTER_FRAMES:-_INNER_FRAMES]
    frames = [
        {
            "path": path,
            "line": max(line, 0),
            "function": frame.f_code.co_name,
            "code": text.clip(linecache.getline(frame.f_code.co_filename, line).strip(), 300),
            "locals": _locals(frame) if with_locals else {},
        }
        for path, frame, line in own
    ]
    return {"location": "{path}:{line}".format(**frames[-1]) if frames else None, "frames": frames}


def _locals(frame: FrameType) -> dict[str, str]:
    if frame.f_locals is frame.f_globals:
        return {}
    # pytest's assertion rewriting adds names that start with "@".
    named = [(name, value) for name, value in frame.f_locals.items() if not str(name).startswith(("@", "__", "."))]
    return {str(name): text.brief(value) for name, value in named[:_MAX_LOCALS]}
