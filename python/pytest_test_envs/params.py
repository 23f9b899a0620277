"""`ct_params` under plain pytest: the registry's defaults, and the values of TEST_PARAM_* variables.

The rules are those of src/registry/params.rs.
"""

from __future__ import annotations

import os
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Iterable

_PREFIX = "TEST_PARAM_"
_FILE_NAME = "test_envs.toml"


class Params(dict[str, Any]):
    """Says why a name has no value, once a test asks for it."""

    def __init__(self, values: dict[str, Any], reasons: dict[str, str] | None = None) -> None:
        super().__init__(values)
        self._reasons = reasons or {}

    def __missing__(self, name: str) -> Any:
        __tracebackhide__ = True
        known = ", ".join(self) or "none"
        raise KeyError(self._reasons.get(name, f"{_FILE_NAME} gives this test no parameter {name}. It has: {known}"))


def from_registry(test_files: set[Path], start: Path) -> Params:
    """Those of the target in TEST_ID, or else of all that list one of the files. A wrong value is a ValueError."""
    registry = _locate([start, *sorted(test_files)[:1]])
    # pytest itself depends on tomli where there is no tomllib.
    toml = import_module("tomllib" if sys.version_info >= (3, 11) else "tomli")
    tables = toml.loads(registry.read_text("utf-8-sig")) if registry else {}
    targets = {name.lower(): table for kind in ("pytest", "unittest") for name, table in tables.get(kind, {}).items()}
    declared = {_PREFIX + name.upper() for table in targets.values() for name in table.get("params", ())}
    if unknown := sorted(name for name in os.environ if name.startswith(_PREFIX) and name not in declared):
        raise ValueError(f"{unknown[0]} is set, but no target in {_FILE_NAME} has that parameter.")

    if named := targets.get(os.environ.get("TEST_ID", "").lower()):
        chosen = [named]
    else:
        chosen = [table for table in targets.values() if registry and _lists_any(registry.parent, table, test_files)]
    found: dict[str, list[Any]] = {}
    for table in chosen:
        for name, rule in table.get("params", {}).items():
            found.setdefault(name, []).append(_value(name, rule))
    values, reasons = {}, {}
    for name, (first, *others) in found.items():
        variable = _PREFIX + name.upper()
        if any(other != first for other in others):
            reasons[name] = f"the targets of these tests disagree on the parameter {name}. Set {variable} or TEST_ID"
        elif first is None:
            reasons[name] = f"the parameter {name} has no default. Set {variable}"
        else:
            values[name] = first
            os.environ.setdefault(variable, str(first).lower() if isinstance(first, bool) else str(first))
    return Params(values, reasons)


def _locate(starts: Iterable[Path]) -> Path | None:
    if named := os.environ.get("TEST_ENVS_REGISTRY", "").strip():
        return Path(named, _FILE_NAME) if os.path.isdir(named) else Path(named)
    places = (folder / _FILE_NAME for start in starts for folder in (start, *start.parents))
    return next((place for place in places if place.is_file()), None)


def _lists_any(root: Path, table: dict[str, Any], files: set[Path]) -> bool:
    paths = table.get("path", []) if table.get("params") else []
    written = [paths] if isinstance(paths, str) else paths
    listed = {(root / path.partition("::")[0].replace("\\", "/")).resolve() for path in written}
    return bool(listed) and any(not listed.isdisjoint((file, *file.parents)) for file in map(Path.resolve, files))


def _value(name: str, rule: dict[str, Any]) -> Any:
    declared = rule.get("choices") or [rule[key] for key in ("min", "max") if key in rule] or [""]
    has_fraction = any(isinstance(value, float) for value in (*declared, rule.get("default")))
    kind = float if has_fraction else type(declared[0])
    variable = _PREFIX + name.upper()
    if variable not in os.environ:
        return kind(rule["default"]) if "default" in rule else None
    written = os.environ[variable]
    try:
        value = {"true": True, "false": False}[written.lower()] if kind is bool else kind(written)
    except (KeyError, ValueError):
        value = None
    if value is None or not _allows(rule, value):
        allowed = {key: rule[key] for key in ("min", "max", "choices", "pattern") if key in rule}
        raise ValueError(f"{variable}={written} is not allowed. {_FILE_NAME} declares {allowed}.")
    return value


def _allows(rule: dict[str, Any], value: Any) -> bool:
    if "choices" in rule:
        return value in rule["choices"]
    if "pattern" in rule:
        return re.fullmatch(rule["pattern"], value) is not None
    return "min" in rule and "max" in rule and bool(rule["min"] <= value <= rule["max"])
