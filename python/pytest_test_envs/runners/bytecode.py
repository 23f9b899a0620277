"""Decides what is cached as bytecode, so that a quick edit is never missed.

Python and older pytests trust a cached .pyc while its source has the same size and the same whole second as its
time. An agent can edit, run and edit again within one second, and would then test the old code. So a source that young
is not cached.
"""

from __future__ import annotations

import sys
from importlib.machinery import SourceFileLoader
from os import W_OK, access, stat, stat_result
from os.path import exists
from time import time
from typing import Any

from ..base import places

# FAT file systems count in steps of two seconds.
_YOUNG_SECONDS = 2


def cache_own_package() -> None:
    """PYTHONDONTWRITEBYTECODE is meant for the project. The runner is in test-envs' own cache, and never changes."""
    cached = __spec__.cached
    if sys.dont_write_bytecode and cached and not exists(cached) and access(places.PACKAGE, W_OK):
        from compileall import compile_dir

        compile_dir(places.PACKAGE, quiet=2)


def spare_young_sources() -> None:
    set_data = SourceFileLoader.set_data

    def set_unless_young(loader: SourceFileLoader, path: str, *args: Any, **options: Any) -> None:
        if not (path.endswith(".pyc") and _is_young(stat(loader.path))):
            set_data(loader, path, *args, **options)

    setattr(SourceFileLoader, "set_data", set_unless_young)  # noqa: B010

    rewrite = sys.modules.get("_pytest.assertion.rewrite")
    if write_pyc := getattr(rewrite, "_write_pyc", None):

        def write_unless_young(*args: Any) -> bool:
            is_young = any(isinstance(argument, stat_result) and _is_young(argument) for argument in args)
            return not is_young and bool(write_pyc(*args))

        setattr(rewrite, "_write_pyc", write_unless_young)  # noqa: B010


def _is_young(source: stat_result) -> bool:
    return time() - source.st_mtime < _YOUNG_SECONDS
