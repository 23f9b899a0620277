"""The life of a runner process: take the pipes, warm up, pause for the order, run, and say how it ended."""

from __future__ import annotations

import gc
import os
import sys
from typing import TYPE_CHECKING

from ..base import text
from ..channel.order import Order
from ..channel.pipes import Channel, decode
from ..channel.stopping import Stopper
from . import bytecode, console_marks, last_collection, no_input, on_failure, unset_variables
from .assertions import imports

if TYPE_CHECKING:
    from collections.abc import Iterable

    from ..standby.preload import Preload
    from ..standby.refusals import Refusals
    from ..standby.state import Standby
    from .coverage_run import CoverageRun
    from .step_trace import StepTrace


class Launch:
    """What the pytest and unittest runners share."""

    def __init__(self, paths: list[str], args: list[str], is_standby: bool, preload: str) -> None:
        self.paths = paths
        self.args = args
        self.channel = Channel()
        self.stopper = Stopper(self.channel)
        self.coverage: CoverageRun | StepTrace | None = None
        self.steps: StepTrace | None = None
        self.standby: Standby | None = None
        self._refusals: Refusals | None = None
        self._preload: Preload | None = None
        bytecode.cache_own_package()
        last_collection.skip_if_idle()
        no_input.refuse_reads(self.channel)
        no_input.replace_input(self.channel)
        unset_variables.watch()
        if preload:
            from ..standby import preload as preloading
            from ..standby import refusals

            self._refusals = refusals.Refusals(decode(preload))
            self._preload = preloading.Preload(self._refusals) if is_standby else None
        if is_standby:
            from ..standby import state
            from .assertions import probes  # noqa: F401 - An edited test file needs them, and now there is time.

            self.standby = state.Standby()

    def await_order(self, tools: dict[str, str], settings: Iterable[str] = ()) -> Order:
        """Pauses until the supervisor speaks. Does not return if there is nothing to run."""
        if self.standby and self._preload:
            self.standby.preload(self._preload)
        watch = self.standby.watched_paths(settings) if self.standby else []
        last_collection.freeze(has_preloaded=bool(self._preload))
        if self._preload:
            self._preload.hide()
        gc.enable()
        self.channel.send("ready", {"watch": watch})
        line = self.channel.receive()
        if line is None:
            os._exit(0)
        order = Order.parse(line)
        # Coverage would miss the lines that an import executes.
        if (self.standby and not self.standby.release(order.paths)) or (self._preload and order.coverage):
            self.channel.withdraw()
            os._exit(0)
        os.environ.update(order.env)
        no_input.set_mode(order.mode)
        bytecode.spare_young_sources()
        imports.install(order.harness)
        text.hide(order.secrets)
        on_failure.is_owed = order.has_on_failure
        console_marks.watch(order.consoles)
        self.channel.marker = order.marker.encode()
        self.channel.send("hello", {"python": sys.version.split()[0], "tools": tools})
        unset_variables.report_to(self.channel)
        self.stopper.listen(self.channel, order.grace_seconds)
        if self._refusals:
            self._offer_preloaded(self._refusals)
        if order.coverage:
            from . import coverage_run

            self.coverage = coverage_run.start(order.coverage, self.channel)
        elif order.steps:
            from . import step_trace

            self.coverage = self.steps = step_trace.StepTrace(order.steps, self.channel)
        return order

    def _offer_preloaded(self, refusals: Refusals) -> None:
        from ..standby.preload import Watch

        def warn(module: str) -> None:
            if reason := refusals.reason(module):
                advice = "Change that, or take it out of `preload` in test_envs.toml."
                self.channel.send("warning", f"`{module}` is not preloaded: {reason}. {advice}")

        for module in refusals.listed:
            warn(module)
        if self._preload:
            self._preload.offer(self._start_again)
        else:
            Watch(refusals, warn)

    def _start_again(self) -> None:
        """Stops as on request, so that what has been set up is torn down first."""
        if not (self.stopper.is_over or self.stopper.is_stopping):
            self.channel.withdraw()
            self.stopper.stop()
            self.stopper.interrupt()

    def finish(self, code: int) -> int:
        self.stopper.end()
        self.channel.end_cases()
        if self.coverage:
            self.coverage.finish()
        self.channel.send("finished", code)
        return code
