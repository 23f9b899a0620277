"""Tells the project's files from other people's."""

from __future__ import annotations

import os
import sys
from functools import cache

ROOT = os.getcwd()
PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
PACKAGE_NAME = __name__.partition(".")[0]


def _folder(path: str) -> str:
    return os.path.join(os.path.normcase(path), "")


_LIBRARY_FOLDERS = tuple(
    map(_folder, (PACKAGE, os.path.dirname(os.__file__), os.path.join(sys.base_exec_prefix, "DLLs")))
)


def is_library(path: str) -> bool:
    """Whether the file belongs to Python, to an installed package or to test-envs."""
    path = os.path.normcase(path)
    return path.startswith(_LIBRARY_FOLDERS) or not {"site-packages", "dist-packages", "lib-dynload"}.isdisjoint(
        path.split(os.sep)
    )


def is_pythons(path: str) -> bool:
    """Whether the file is of the standard library."""
    return is_library(path) and "-packages" not in path


def is_in_root(path: str) -> bool:
    return _folder(path).startswith(_folder(ROOT))


def of_module(name: str) -> str | None:
    """The file of a module that has been imported."""
    file = getattr(sys.modules.get(name), "__file__", None)
    return file if isinstance(file, str) else None


@cache
def relative(path: str) -> str:
    """The path as replies give it: from the project root, with `/`."""
    try:
        path = os.path.relpath(os.path.join(ROOT, path), ROOT)
    except ValueError:  # On another drive.
        return path.replace(os.sep, "/")
    return path.replace(os.sep, "/")


@cache
def own(filename: str) -> str | None:
    """The relative path of a code object's file, if that is the project's own."""
    path = os.path.normpath(os.path.join(ROOT, filename))
    if is_library(path) or not is_in_root(path) or not os.path.isfile(path):
        return None
    return relative(path)
