"""The life of a runner process: take the pipes, warm up, pause for the order, run, and say how it ended."""

from __future__ import annotations

import gc
import os
import sys
from typing import TYPE_CHECKING

from ..base import text
from ..channel.order import Order
from ..channel.pipes import Channel
from ..channel.stopping import Stopper
from . import bytecode

if TYPE_CHECKING:
    from collections.abc import Iterable

    from ..standby.state import Standby
    from .coverage_run import CoverageRun


class Launch:
    """What the pytest and unittest runners share."""

    def __init__(self, paths: list[str], args: list[str], is_standby: bool) -> None:
        self.paths = paths
        self.args = args
        self.channel = Channel()
        self.stopper = Stopper(self.channel)
        self.coverage: CoverageRun | None = None
        self.standby: Standby | None = None
        if is_standby:
            from ..standby import state

            self.standby = state.Standby()

    def await_order(self, tools: dict[str, str], settings: Iterable[str] = ()) -> Order:
        """Pauses until the supervisor speaks. Does not return if there is nothing to run."""
        watch = self.standby.watched_paths(settings) if self.standby else []
        gc.freeze()
        gc.enable()
        self.channel.send("ready", {"watch": watch})
        line = self.channel.receive()
        if line is None:
            os._exit(0)
        order = Order.parse(line)
        if self.standby and not self.standby.release(order.paths):
            self.channel.send("stale", {})
            os._exit(0)
        os.environ.update(order.env)
        bytecode.spare_young_sources()
        text.hide(order.secrets)
        self.channel.marker = order.marker.encode()
        self.channel.send("hello", {"python": sys.version.split()[0], "tools": tools})
        self.stopper.listen(self.channel, order.grace_seconds)
        if order.coverage:
            from . import coverage_run

            self.coverage = coverage_run.start(order.coverage, self.channel)
        return order

    def finish(self, code: int) -> int:
        self.stopper.is_over = True
        self.channel.end_cases()
        if self.coverage:
            self.coverage.finish()
        self.channel.send("finished", code)
        return code
