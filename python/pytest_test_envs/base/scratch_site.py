"""The `sitecustomize` of every Python that a run starts in a scratch checkout.

An editable install still points at the real project, so the run would import today's code. This leads each such import
to the same place in the scratch checkout.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing `typing` would slow down every start.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


def _is_in(path: str, folder: str) -> bool:
    return os.path.join(os.path.normcase(path), "").startswith(os.path.join(os.path.normcase(folder), ""))


class Redirect:
    """An import finder that asks the others, and corrects what they find in the real project."""

    def __init__(self, real: str, scratch: str, *staying: str) -> None:
        self._real = real
        self._scratch = scratch
        environments = [folder for folder in (sys.prefix, sys.base_prefix) if not _is_in(real, folder)]
        self._staying = [scratch, os.path.dirname(__file__), *staying, *map(os.path.realpath, environments)]

    def moved(self, path: str) -> str:
        if not os.path.isabs(path) or "site-packages" in path:
            return path
        real = os.path.realpath(path)
        if not _is_in(real, self._real) or any(_is_in(real, folder) for folder in self._staying):
            return path
        return self._scratch + real[len(self._real) :]

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        for finder in later:
            if not hasattr(finder, "find_spec"):
                return None
            if spec := finder.find_spec(name, path, target):
                return self._corrected(spec)
        return None

    def _corrected(self, spec: ModuleSpec) -> ModuleSpec | None:
        folders = spec.submodule_search_locations
        if folders is not None and (moved := [self.moved(folder) for folder in folders]) != list(folders):
            spec.submodule_search_locations = folders = moved
        if not (spec.has_location and spec.origin) or (origin := self.moved(spec.origin)) == spec.origin:
            return spec
        if os.path.exists(origin):
            from importlib.util import spec_from_file_location

            return spec_from_file_location(spec.name, origin, submodule_search_locations=folders)
        if origin.endswith(".py"):
            raise ModuleNotFoundError(f"No module named {spec.name!r} in this version of the code", name=spec.name)
        return spec  # A compiled module, which only the real project has.


def _install(places: str) -> None:
    redirect = Redirect(*places.split("\n"))
    sys.path[:] = map(redirect.moved, sys.path)
    sys.meta_path.insert(0, redirect)


def _run_the_one_that_this_hides() -> None:
    own, here = sys.modules.pop(__name__), os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if os.path.normcase(folder) != os.path.normcase(here)]
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":
    if "TEST_ENVS_SCRATCH_PLACES" in os.environ:
        _install(os.environ["TEST_ENVS_SCRATCH_PLACES"])
    _run_the_one_that_this_hides()
