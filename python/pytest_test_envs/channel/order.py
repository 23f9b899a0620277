"""What the supervisor tells a paused runner to do."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ..base import places
from .pipes import decode

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator


class Order:
    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields
        self.paths: list[str] = fields["paths"]
        self.env: dict[str, str] = fields["env"]
        self.params: dict[str, Any] = fields["params"]
        self.mode: str = fields["mode"]
        self.test_id: str = fields["test_id"]
        self.is_scope: bool = fields["is_scope"]
        self.only: list[str] | None = fields["only"]
        self.secrets: list[str] = fields["secrets"]
        self.grace_seconds: float = fields["grace_seconds"]
        self.marker: str = fields["marker"]
        self.harness: list[str] = fields["harness"]
        self.attachments_dir: str = fields["attachments_dir"]
        self.spool_dir: str = fields["spool_dir"]
        self.has_on_failure: bool = fields["has_on_failure"]
        self.consoles: list[str] = fields["consoles"]
        self.coverage: dict[str, Any] | None = fields["coverage"]
        self.steps: str | None = fields["steps"]
        self._hil_only = PathSet(fields["hil_only"] if self.is_scope else ())
        self._mockable = PathSet(fields["mockable"] if self._hil_only else ())

    @classmethod
    def parse(cls, line: str) -> Order:
        return cls(decode(line))

    def reserves_for_hil(self, node_id: str, other_ids: Iterable[str]) -> bool:
        """Whether this is a scope, and only HIL-only TEST IDs list the case, here or where it is defined."""
        if not self._hil_only or self._mockable.covers(node_id):
            return False
        return any(self._hil_only.covers(name) and not self._mockable.covers(name) for name in (node_id, *other_ids))


def ids_where_defined(owner: type | None, function: object, name: str) -> Iterator[str]:
    """The node ids that a case has in the files that it was imported or inherited from."""
    method, bracket, parameters = name.partition("[")
    for source in owner.__mro__ if owner else (function,):
        if file := places.of_module(getattr(source, "__module__", "")):
            path = getattr(source, "__qualname__", method).replace(".", "::")
            yield f"{file}::{path}::{name}" if owner else f"{file}::{path}{bracket}{parameters}"
        if owner and method in vars(source):
            return


class PathSet:
    """Folders, files and node ids, relative to the project root. Each covers all that is below it."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._whole: set[str] = set()
        self._names_by_file: dict[str, set[str]] = {}
        self._verdicts: dict[str, bool | set[str]] = {}
        for path in paths:
            file, _, name = path.partition("::")
            for spelling in _spellings(file):
                if name:
                    self._names_by_file.setdefault(spelling, set()).add(name)
                else:
                    self._whole.add(spelling)

    def __bool__(self) -> bool:
        return bool(self._whole or self._names_by_file)

    def covers(self, node_id: str) -> bool:
        file, _, name = node_id.partition("::")
        if file not in self._verdicts:
            self._verdicts[file] = self._judge(file)
        verdict = self._verdicts[file]
        return verdict if isinstance(verdict, bool) else not verdict.isdisjoint(enclosing_names(name))

    def _judge(self, file: str) -> bool | set[str]:
        """The answer for all of the file's cases, or else the names in it that are listed."""
        names: set[str] = set()
        for path in _spellings(file) if self else ():
            names.update(self._names_by_file.get(path, ()))
            below = ""
            while path != below:
                if path in self._whole:
                    return True
                below, path = path, os.path.dirname(path)
        return names or False


def _spellings(file: str) -> set[str]:
    """A link must not carry a hardware test past the gate."""
    path = os.path.normpath(os.path.join(places.ROOT, file))
    return {os.path.normcase(path), os.path.normcase(os.path.realpath(path))}


def enclosing_names(name: str) -> Iterator[str]:
    """`A::b[c]`, `A::b` and `A`."""
    yield name
    name = name.partition("[")[0]
    while name:
        yield name
        name = name.rpartition("::")[0]
