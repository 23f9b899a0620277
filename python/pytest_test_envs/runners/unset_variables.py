"""Notes the variables that tests look for in vain. The supervisor knows which of them it has held back."""

from __future__ import annotations

import linecache
import os
import re
import sys
from os import fsdecode
from typing import TYPE_CHECKING, Any, NoReturn

from ..base import places

if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType

    from ..channel.pipes import Events

_MAX_NAMES = 1000
# What these ask for shapes their output, or the supervisor already knows that it matters.
_RUNNERS = {"_pytest", "pluggy", "pygments", "coverage", "xdist", "execnet", places.PACKAGE_NAME}
_STANDARD_LIBRARY = (os.path.join(os.path.dirname(os.__file__), ""), "<frozen ")
_IMPORT_SYSTEM = "<frozen importlib"

_names: set[str] = set()
_copiers: set[str] = set()
_listeners: list[Events] = []


class _Noting(dict[Any, Any]):
    """Takes the place of the dict behind `os.environ`, so reading a variable that is set costs nothing."""

    def __missing__(self, key: Any) -> NoReturn:
        name = fsdecode(key)
        if name not in _names and _asker(sys._getframe(1)):
            _note(name)
        raise KeyError(key)

    def __iter__(self) -> Iterator[Any]:
        """Nobody sees what is asked of a copy, so each name in the file that made it counts."""
        file = _asker(sys._getframe(1))
        if file and file not in _copiers and places.own(file):
            _copiers.add(file)
            for name in re.findall(r"""["']([A-Z][A-Z0-9_]+)["']""", "".join(linecache.getlines(file))):
                _note(name)
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _note(name: str) -> None:
    if name not in _names and len(_names) < _MAX_NAMES:
        _names.add(name)
        for events in _listeners:
            events.send("unset_variable", name)


def watch() -> None:
    views: list[Any] = [os.environ, getattr(os, "environb", os.environ)]
    if hasattr(views[0], "_data"):
        views[0]._data = views[1]._data = _Noting(views[0]._data)


def report_to(events: Events) -> None:
    _listeners.append(events)
    for name in sorted(_names):
        events.send("unset_variable", name)


def _asker(frame: FrameType | None) -> str | None:
    """The file of the nearest caller outside the standard library, if that is the project or one of its packages."""
    while frame:
        file = frame.f_code.co_filename
        if file.startswith(_IMPORT_SYSTEM) or str(frame.f_globals.get("__name__")).partition(".")[0] in _RUNNERS:
            # The standby wraps `os.environ` too, and is not the one that asks.
            if not file.endswith("early_reads.py"):
                return None
        elif "-packages" in file or not file.startswith(_STANDARD_LIBRARY):
            return file
        frame = frame.f_back
    return None
