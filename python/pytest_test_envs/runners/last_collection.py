"""Python collects all objects at its exit, which takes long. Here it does so only if one has work left to do."""

from __future__ import annotations

import atexit
import gc
import io
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from types import GeneratorType

from ..base import places

_BUFFERED = (io.BufferedWriter, io.BufferedRandom, io.TextIOWrapper)
_UNBUFFERED = (io.FileIO, io.BufferedReader, io.BytesIO, io.StringIO)

_modules_at_pause: set[str] = set()
_preloaded: list[object] = []


def skip_if_idle() -> None:
    """Call it early, so that the project's own `atexit` handlers come first."""
    atexit.register(_decide)


def freeze(has_preloaded: bool) -> None:
    """Takes what exists at the pause out of every collection."""
    _modules_at_pause.update(sys.modules)
    if has_preloaded:
        _preloaded.extend(each for each in _with_finalizers() if not isinstance(each, (io.IOBase, GeneratorType)))
    gc.freeze()


def _decide() -> None:
    # Nobody can see whether an extension's objects hold a device.
    files = filter(None, map(places.of_module, sys.modules.keys() - _modules_at_pause))
    has_extension = any(file.endswith(tuple(EXTENSION_SUFFIXES)) and not places.is_pythons(file) for file in files)
    if has_extension or _preloaded or any(map(_has_work, _with_finalizers())):
        _preloaded.clear()
        gc.unfreeze()
    else:
        gc.freeze()


def _with_finalizers() -> list[object]:
    objects = gc.get_objects()
    # By id, since a class need not be hashable.
    kinds = dict(zip(map(id, map(type, objects)), map(type, objects)))
    wanted = {key for key, kind in kinds.items() if any(map(_defines_finalizer, kind.__mro__))}
    return [each for each in objects if id(type(each)) in wanted]


def _defines_finalizer(kind: type) -> bool:
    return "__del__" in vars(kind) or (kind.__name__, kind.__module__) == ("Connection", "sqlite3")


def _has_work(candidate: object) -> bool:
    """For an object with a finalizer, which may switch a supply off or write the end of a file."""
    kind = type(candidate)
    if isinstance(candidate, GeneratorType):
        return candidate.gi_frame is not None
    if str(kind.__module__).startswith("_pytest.") or any(kind is each for each in _UNBUFFERED):
        return False
    try:
        return not (isinstance(candidate, _BUFFERED) and (candidate.closed or candidate in (sys.stdout, sys.stderr)))
    except ValueError:  # Its buffer was detached.
        return False
