"""Decides which cases may touch hardware."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Iterable

CLOSED = "A HIL run needs PYTEST_HIL_ALLOW=true in the environment."
RESERVED = "needs hardware: only a HIL-only TEST ID lists it"


def is_open() -> bool:
    return os.environ.get("PYTEST_HIL_ALLOW", "").strip().lower() == "true"


def reason_to_skip(marks: Iterable[Any], obeys_ct_marker: bool) -> str | None:
    """Why a case with these pytest marks, closest first, must not start outside a HIL run."""
    for mark in marks:
        if mark.name in ("hil", "hardware"):
            return f"needs hardware: marked {mark.name}, and this is not a HIL run"
        if obeys_ct_marker and mark.name == "ct" and "fixture_mode" in mark.kwargs:
            if str(mark.kwargs["fixture_mode"]).lower() == "hil":
                return 'needs hardware: marked ct(fixture_mode="hil"), and this is not a HIL run'
            obeys_ct_marker = False
    return None
