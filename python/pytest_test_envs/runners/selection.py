"""Narrows a run to the cases that a rerun or a flaky check asks for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..base import faults, text

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..channel.pipes import Events

DEVICE_SEPARATOR = " > "
"""Between the id of a host case and the name of a case that ran on the device."""
_LONGEST_COMMAND = 4000


class Selection:
    def __init__(self, only: list[str] | None) -> None:
        self._only = only
        self._wanted = {name for case_id in only or () for name in _with_hosts(case_id)}
        self._found: set[str] = set()

    def takes(self, case_id: str) -> bool:
        if self._only is None:
            return True
        if case_id in self._wanted:
            self._found.add(case_id)
        return case_id in self._wanted

    def node_ids(self) -> list[str]:
        """The cases as arguments of pytest, unless a command line cannot hold them."""
        ids = list(dict.fromkeys(map(_node_id, self._only or ())))
        return ids if sum(map(len, ids)) <= _LONGEST_COMMAND else []

    def announce(self, events: Events, case_ids: list[str], has_failed: bool) -> None:
        """A case that was asked for and is gone stays in the run as not run, so the rest cannot pass in its name."""
        gone = [case_id for case_id in self._only or () if self._found.isdisjoint(_with_hosts(case_id))]
        if gone and not has_failed:
            names = ", ".join(gone[:5]) + (f" and {len(gone) - 5} more" if len(gone) > 5 else "")
            events.send(
                "warning", text.clip(f"No longer collected: {names}. Run the whole target.", faults.MAX_MESSAGE)
            )
        events.collected(case_ids + gone if case_ids or has_failed else [])

    def skip_file(self, events: Events, file: str, reason: str, verifies: Sequence[str] = ()) -> None:
        """A file that skips itself on import counts as one skipped case."""
        if self._only is None or any(case_id.partition("::")[0] == file for case_id in self._only):
            reason = text.clip(reason, faults.MAX_MESSAGE)
            events.send("whole_case", {"id": file, "status": "skipped", "reason": reason, "verifies": list(verifies)})


def _node_id(case_id: str) -> str:
    host = next((name for name in _with_hosts(case_id) if "[" not in name or name.endswith("]")), case_id)
    name, _, number = host.rpartition(" #")
    return name if name and number.isdigit() else host


def _with_hosts(case_id: str) -> list[str]:
    """The id, and each start of it that could be the host case of a case on a device."""
    parts = case_id.split(DEVICE_SEPARATOR)
    return [DEVICE_SEPARATOR.join(parts[: count + 1]) for count in range(len(parts))]
