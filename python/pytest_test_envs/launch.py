"""The life of a runner process: take the pipes, warm up, pause for the order, run, and say how it ended."""

from __future__ import annotations

import gc
import os
import signal
import sys
from typing import TYPE_CHECKING

from . import bytecode, places, text
from .channel import Channel
from .order import Order
from .stopping import Stopper

if TYPE_CHECKING:
    from collections.abc import Iterable

    from .coverage_run import CoverageRun
    from .standby import Standby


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
            from . import standby

            self.standby = standby.Standby()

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


def main(argv: list[str]) -> int:
    runner, start, count, *rest = argv
    launch = Launch(rest[: int(count)], rest[int(count) :], is_standby=start == "standby")
    sys.path.insert(0, places.ROOT)
    # An inherited "ignore" would make a stop skip every teardown.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if runner == "unittest":
        from . import unittest_runner

        return launch.finish(unittest_runner.run(launch))

    try:
        import pytest
    except Exception as error:
        is_missing = isinstance(error, ModuleNotFoundError) and error.name == "pytest"
        return _refuse(launch, "is not installed" if is_missing else f"cannot be imported ({text.headline(error)})")
    if not hasattr(pytest, "StashKey"):
        return _refuse(launch, "7 or newer is not installed")
    from . import pytest_runner

    return launch.finish(pytest_runner.run(launch))


def _refuse(launch: Launch, state: str) -> int:
    message = (
        f"pytest {state} for {sys.executable}. Run `test-envs setup`, "
        "or set `python` in test_envs.toml to a virtualenv that has it."
    )
    launch.channel.send("problem", {"outcome": "environment_error", "message": message})
    return 1
