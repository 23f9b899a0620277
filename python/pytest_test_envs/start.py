"""Picks the runner that the supervisor asked for."""

from __future__ import annotations

import signal
import sys

from .base import places, text
from .runners.launch import Launch


def main(argv: list[str]) -> int:
    runner, start, preload, count, *rest = argv
    launch = Launch(rest[: int(count)], rest[int(count) :], start == "standby", preload)
    sys.path.insert(0, places.ROOT)
    # An inherited "ignore" would make a stop skip every teardown.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if runner == "unittest":
        from .runners.unittest import runner as unittest_runner

        return launch.finish(unittest_runner.run(launch))

    try:
        import pytest
    except Exception as error:
        is_missing = isinstance(error, ModuleNotFoundError) and error.name == "pytest"
        return _refuse(launch, "is not installed" if is_missing else f"cannot be imported ({text.headline(error)})")
    if not hasattr(pytest, "StashKey"):
        return _refuse(launch, "7 or newer is not installed")
    from .runners.pytest import runner as pytest_runner

    return launch.finish(pytest_runner.run(launch))


def _refuse(launch: Launch, state: str) -> int:
    message = (
        f"pytest {state} for {sys.executable}. Run `test-envs setup`, "
        "or set `python` in test_envs.toml to a virtualenv that has it."
    )
    launch.channel.send("problem", {"outcome": "environment_error", "message": message})
    return 1
