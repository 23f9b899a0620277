"""Python collects all objects at its exit, which takes long. Here it does so only if one has work left to do."""

from __future__ import annotations

import atexit
import gc
import io
import sys
from types import GeneratorType

_BUFFERED = (io.BufferedWriter, io.BufferedRandom, io.TextIOWrapper)
_UNBUFFERED = (io.FileIO, io.BufferedReader, io.BytesIO, io.StringIO)


def skip_if_idle() -> None:
    """Call it early, so that the project's own `atexit` handlers come first."""
    atexit.register(_decide)


def _decide() -> None:
    # Without those that were frozen at the pause, which are pytest's and ours.
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if any("__del__" in vars(base) for base in kind.__mro__)}
    if any(_has_work(each) for each in objects if type(each) in kinds):
        gc.unfreeze()
    else:
        gc.freeze()


def _has_work(candidate: object) -> bool:
    """For an object with a finalizer, which may switch a supply off or write the end of a file."""
    kind = type(candidate)
    if isinstance(candidate, GeneratorType):
        return candidate.gi_frame is not None
    if kind.__module__.startswith("_pytest.") or kind in _UNBUFFERED:
        return False
    try:
        return not (isinstance(candidate, _BUFFERED) and (candidate.closed or candidate in (sys.stdout, sys.stderr)))
    except ValueError:  # Its buffer was detached.
        return False
