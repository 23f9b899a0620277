"""Notes the variables that tests look for in vain. The supervisor knows which of them it has held back."""

from __future__ import annotations

import os
import sys
from os import fsdecode
from typing import TYPE_CHECKING, Any, NoReturn

from ..base import places

if TYPE_CHECKING:
    from types import FrameType

    from ..channel.pipes import Events

_MAX_NAMES = 1000
# What these ask for shapes their output, or the supervisor already knows that it matters.
_RUNNERS = {"_pytest", "pluggy", "pygments", "coverage", "xdist", "execnet", places.PACKAGE_NAME}
_STANDARD_LIBRARY = (os.path.join(os.path.dirname(os.__file__), ""), "<frozen ")
_IMPORT_SYSTEM = "<frozen importlib"

_names: set[str] = set()
_listeners: list[Events] = []


class _Noting(dict[Any, Any]):
    """Takes the place of the dict behind `os.environ`, so reading a variable that is set costs nothing."""

    def __missing__(self, key: Any) -> NoReturn:
        name = fsdecode(key)
        if name not in _names and len(_names) < _MAX_NAMES and _is_for_tests(sys._getframe(1)):
            _names.add(name)
            for events in _listeners:
                events.send("unset_variable", name)
        raise KeyError(key)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def watch() -> None:
    views: list[Any] = [os.environ, getattr(os, "environb", os.environ)]
    if hasattr(views[0], "_data"):
        views[0]._data = views[1]._data = _Noting(views[0]._data)


def report_to(events: Events) -> None:
    _listeners.append(events)
    for name in sorted(_names):
        events.send("unset_variable", name)


def _is_for_tests(frame: FrameType | None) -> bool:
    """Whether the nearest caller outside the standard library is the project or one of its packages."""
    while frame:
        file = frame.f_code.co_filename
        if file.startswith(_IMPORT_SYSTEM) or str(frame.f_globals.get("__name__")).partition(".")[0] in _RUNNERS:
            # The standby wraps `os.environ` too, and is not the one that asks.
            if not file.endswith("early_reads.py"):
                return False
        elif "-packages" in file or not file.startswith(_STANDARD_LIBRARY):
            return True
        frame = frame.f_back
    return False
