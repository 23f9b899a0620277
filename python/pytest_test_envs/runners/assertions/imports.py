"""Puts the probes into the harness's files as they are imported."""

from __future__ import annotations

import marshal
import os
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source, source_hash
from types import CodeType
from typing import Any

from ...base import places
from . import reached

# Code with probes is cached apart, because plain Python cannot run it. A change to the probes needs a new tag.
_TAG = "testenvs6"


def install(paths: list[str]) -> None:
    reached.install(paths)
    _probe_what_pytest_rewrites()
    get_code = SourceFileLoader.get_code

    def get_probed_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        return _probed(loader) if _judges(loader) else get_code(loader, name)

    setattr(SourceFileLoader, "get_code", get_probed_code)  # noqa: B010


def _judges(loader: SourceFileLoader) -> bool:
    # A subclass belongs to a tool that changes the code in its own way.
    if type(loader) is not SourceFileLoader or not places.is_in_root(loader.path):
        return False
    return (path := places.own(loader.path)) is not None and reached.is_harness(path)


def _probe_what_pytest_rewrites() -> None:
    rewrite: Any = sys.modules.get("_pytest.assertion.rewrite")
    if not (hasattr(rewrite, "rewrite_asserts") and hasattr(rewrite, "PYC_TAIL")):
        return
    rewrite_asserts = rewrite.rewrite_asserts

    def probe_and_rewrite(tree: Any, source: bytes, path: str | None = None, *more: Any, **options: Any) -> None:
        if path and places.own(path):
            from .probes import add_probes

            add_probes(tree)
        rewrite_asserts(tree, source, path, *more, **options)

    rewrite.rewrite_asserts = probe_and_rewrite
    rewrite.PYC_TAIL = f".{_TAG}{rewrite.PYC_TAIL}"


def _probed(loader: SourceFileLoader) -> CodeType:
    source = loader.get_data(loader.path)
    stamp = source_hash(source + os.fsencode(loader.path))
    cache = cache_from_source(loader.path, optimization=f"{_TAG}o{sys.flags.optimize}")
    try:
        cached = loader.get_data(cache)
        if cached.startswith(stamp) and isinstance(code := marshal.loads(cached[len(stamp) :]), CodeType):
            return code
    except (OSError, EOFError, ValueError):
        pass
    import ast

    from .probes import add_probes

    tree: Any = compile(source, loader.path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    for node in ast.walk(tree) if sys.flags.optimize else ():
        if isinstance(node, ast.Assert):  # Python leaves it out, so it must get no probe.
            node.test = ast.copy_location(ast.Constant(True), node.test)
    add_probes(tree)
    probed: CodeType = compile(tree, loader.path, "exec", dont_inherit=True)
    if not sys.dont_write_bytecode:
        loader.set_data(cache, stamp + marshal.dumps(probed))
    return probed
