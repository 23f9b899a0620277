"""Requests that wait for the supervisor's reply. `Request` in src/run/channel.rs lists them."""

from __future__ import annotations

import json
import os
from io import FileIO
from itertools import count
from os import getpid
from os.path import exists
from time import sleep
from typing import Any, Callable

_POLL_SECONDS = 0.01
# Bound now, like the imported functions, because tests patch them.
_decode = json.JSONDecoder().decode


class Requests:
    def __init__(self, send: Callable[[str, Any], None]) -> None:
        self.folder: str | None = None
        """Under xdist: where the controller leaves the replies for its workers."""
        self._send = send
        self._numbers = count(1)
        self._replies: dict[str, Any] = {}
        self._is_given_up = False

    def make(self, kind: str, body: Any) -> Any:
        """Returns the reply, or None if the run is stopping. An interrupt ends the wait too. For any thread."""
        if self._is_given_up:
            return None
        request_id = f"{getpid()}-{next(self._numbers)}"
        self._send("request", {"id": request_id, "for": {kind: body}})
        while not self._is_given_up:
            if request_id in self._replies:
                return self._replies.pop(request_id)
            if self.folder and exists(path := f"{self.folder}/{request_id}.reply"):
                with FileIO(path) as file:
                    return _decode(file.readall().decode())["body"]
            sleep(_POLL_SECONDS)
        return None

    def deliver(self, line: str) -> None:
        reply = _decode(line)
        if reply["id"].startswith(f"{getpid()}-"):
            self._replies[reply["id"]] = reply["body"]
        elif self.folder:
            path = f"{self.folder}/{reply['id']}"
            try:
                with FileIO(path, "w") as file:
                    file.write(line.encode())
                os.replace(path, f"{path}.reply")
            except OSError:
                pass  # The listener must live on, to obey a stop.

    def give_up(self) -> None:
        """Ends every wait, and lets no new one begin. A teardown is never interrupted, so it needs this."""
        self._is_given_up = True
