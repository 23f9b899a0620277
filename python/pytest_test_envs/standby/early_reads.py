"""Notes what installed plugins read while a standby warms up, since they keep what they saw.

Functions are wrapped until the pause. An audit hook could not be removed again, and would slow every case.
"""

from __future__ import annotations

import builtins
import io
import os
import sys
from typing import TYPE_CHECKING, Any, Callable

from ..base import places

if TYPE_CHECKING:
    from types import FrameType

_PER_RUN_VARIABLES = ("TEST_ID", "TEST_EXECUTION_ID", "TEST_REQUEST")
_NO_FILES = ("/proc/", "/sys/", "/dev/")
_READERS = (
    (builtins, ("open",)),
    (io, ("open",)),
    (os, ("open", "stat", "access", "listdir", "scandir")),
    (os.path, ("exists", "isfile", "isdir")),
)
# What these read is checked in other ways.
_ACCOUNTED_FOR = {
    "importlib",
    "_frozen_importlib",
    "_frozen_importlib_external",
    "_pytest",
    "pluggy",
    places.PACKAGE_NAME,
}
_STANDARD_LIBRARY = (os.path.join(os.path.dirname(os.__file__), ""), "<frozen ")


class EarlyReads:
    def __init__(self) -> None:
        self.is_everywhere = False
        """Preloaded modules also read settings outside the project, such as ~/.pyvisarc."""
        self._existed: dict[str, bool] = {}
        self._listed: set[str] = set()
        self._exists = os.path.lexists
        self._wrappers = [
            (owner, name, _Noting(getattr(owner, name), self._note)) for owner, names in _READERS for name in names
        ]
        for owner, name, wrapper in self._wrappers:
            setattr(owner, name, wrapper)
        self._environ, self._environ_class = os.environ, type(os.environ)
        self._environ.__class__ = type("_Environ", (self._environ_class,), {"__getitem__": _variable})

    def stop(self) -> list[str]:
        """The files that were read and the folders that were listed."""
        self._environ.__class__ = self._environ_class
        for owner, name, wrapper in self._wrappers:
            wrapper.note = None
            if getattr(owner, name) is wrapper:
                setattr(owner, name, wrapper.function)
        return [path for path in self._existed if os.path.isfile(path) or path in self._listed]

    def has_any_come_or_gone(self) -> bool:
        return any(self._exists(path) != existed for path, existed in self._existed.items())

    def _note(self, function: str, target: object) -> None:
        if not isinstance(target, (str, bytes, os.PathLike)):
            return
        path = os.path.abspath(os.fsdecode(target))
        is_own = places.is_in_root(path) and not places.is_library(path)
        if (is_own or (self.is_everywhere and not path.startswith(_NO_FILES))) and _is_plugin(sys._getframe(2)):
            self._existed.setdefault(path, self._exists(path))
            if function in ("listdir", "scandir"):
                self._listed.add(path)


class _Noting:
    """Like the built-in function that it wraps, it binds to no class and is found in sets such as `os.supports_fd`."""

    def __init__(self, function: Callable[..., Any], note: Callable[[str, object], None]) -> None:
        self.function = function
        self.note: Callable[[str, object], None] | None = note

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        if self.note:
            self.note(self.function.__name__, args[0] if args else options.get("file", options.get("path", ".")))
        return self.function(*args, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "function"), name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.function

    def __hash__(self) -> int:
        return hash(self.function)


def _variable(environ: Any, name: str) -> Any:
    """These have no value yet, so a copy of the environment does not ask for them."""
    if name in _PER_RUN_VARIABLES:
        os._exit(0)
    return os._Environ.__getitem__(environ, name)


def _is_plugin(frame: FrameType | None) -> bool:
    """Whether the nearest caller outside the standard library is other than pytest itself or the import system."""
    while frame:
        package, file = str(frame.f_globals.get("__name__")).partition(".")[0], frame.f_code.co_filename
        if package in _ACCOUNTED_FOR:
            return False
        # argparse reads the `@file` arguments.
        if package == "argparse":
            return True
        if package != "iniconfig" and ("-packages" in file or not file.startswith(_STANDARD_LIBRARY)):
            return True
        frame = frame.f_back
    return False
