"""Says how long the `collect` files are after each case, so that a crash dump in one goes to the right case."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any

from ..base import places

if TYPE_CHECKING:
    from ..channel.pipes import Events

_HASHED_BYTES = 256
"""Of a file's end. They show later whether the file was written anew (src/firmware/console.rs)."""
_MAX_FILES = 20
_CLOCK_STEP_SECONDS = 0.02

_patterns: list[str] = []
_since = 0.0


def watch(patterns: list[str]) -> None:
    global _patterns, _since
    _patterns, _since = patterns, time.time() - _CLOCK_STEP_SECONDS


def send(events: Events, case_id: str, has_passed: bool) -> None:
    if _patterns:
        try:
            files = _ends()
        except Exception:  # A fixture may have patched anything. Without marks the whole file is searched.
            return
        events.send("case_mark", {"case_id": case_id, "has_passed": has_passed, "files": files})


def _ends() -> dict[str, Any]:
    import glob
    import hashlib

    root = glob.escape(places.ROOT)
    paths = [path for pattern in _patterns for path in glob.glob(os.path.join(root, pattern), recursive=True)]
    ends = {}
    for path in list(filter(os.path.isfile, paths))[:_MAX_FILES]:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            # An older one may be written again with the very same text.
            if status.st_mtime >= _since:
                file.seek(max(0, status.st_size - _HASHED_BYTES))
                digest = hashlib.sha256(file.read(min(status.st_size, _HASHED_BYTES))).hexdigest()
                ends[places.relative(path)] = {"size": status.st_size, "sha256": digest}
    return ends
