"""Runs pytest for the supervisor: pauses it before any conftest.py, and reports how the session goes."""

from __future__ import annotations

import os
import sys
import traceback
from typing import TYPE_CHECKING, Any

import pytest

from ... import plugin
from ...base import faults
from ..selection import Selection
from .addopts import Addopts
from .capture import LiveCapture
from .cases import Cases
from .collection import Collection, root_cause
from .options import ProjectOptions, set_arguments
from .required import stand_in_for_wheel
from .terminal import Terminal

if TYPE_CHECKING:
    from collections.abc import Generator

    from ...channel.order import Order
    from ...channel.pipes import Events
    from ...channel.stopping import Stopper
    from ..launch import Launch

    Wrapper = Generator[None, Any, None]

# What pytest imports only after the pause.
_LATE_IMPORTS = (
    "pdb",
    "faulthandler",
    "tracemalloc",
    "unittest",
    "getpass",
    "readline",
    "decimal",
    "_pytest._argcomplete",
    "pygments.lexers.python",
    "pygments.formatters.terminal",
)


def run(launch: Launch) -> int:
    paths = as_arguments(launch.paths)
    arguments = [*paths, *launch.args]
    sys.argv = [os.path.join(os.path.dirname(pytest.__file__), "__main__.py"), *arguments]
    progress = Progress(launch.channel, launch.stopper)
    start = Start(launch, progress)
    try:
        return int(pytest.main(arguments, plugins=[plugin, progress, start]))
    except BaseException as error:
        traceback.print_exc()
        progress.report(error)
        return int(pytest.ExitCode.INTERNAL_ERROR)
    finally:
        if start.capture:
            start.capture.close()


def as_arguments(paths: list[str]) -> list[str]:
    return [f"./{path}" if path.startswith(("-", "@")) else path for path in paths]


class Start:
    """Holds pytest until the order comes, then fits the command line to it."""

    def __init__(self, launch: Launch, progress: Progress) -> None:
        self._launch = launch
        self._progress = progress
        self._order: Order
        self._added: list[str] = []
        """The options that would make plain pytest do what this run does."""
        self.capture: LiveCapture | None = None

    def pytest_addoption(self, pluginmanager: pytest.PytestPluginManager) -> None:
        pluginmanager.set_blocked("test_envs")  # The wheel's copy of `plugin`.
        stand_in_for_wheel(pluginmanager)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config, args: list[str]) -> Wrapper:
        launch, config = self._launch, early_config
        tools = {"pytest": pytest.__version__}
        tools.update((dist.project_name, dist.version) for _, dist in config.pluginmanager.list_plugin_distinfo())
        if launch.standby:
            launch.standby.import_ahead(_LATE_IMPORTS, _pythonpath(config))
        order = self._order = launch.await_order(tools, [str(config.inipath)] if config.inipath else [])

        paths = as_arguments(order.paths)
        rest = list(config.invocation_params.args[len(launch.paths) :])
        args[-len(config.invocation_params.args) :] = sys.argv[1:] = paths + rest
        config.known_args_namespace.file_or_dir = paths
        if launch.coverage:
            if getattr(config.known_args_namespace, "cov_source", None):
                launch.channel.send("warning", "`coverage` replaced pytest-cov, so no fail-under limit was checked.")
                self._added.append("--no-cov")
            config.known_args_namespace.cov_source = []  # Two tracers would blind each other.
        project_options = ProjectOptions(config, order)
        config.stash[plugin.ORDER] = order
        self.capture = LiveCapture(order.spool_dir, launch.channel, launch.stopper)
        for each in (project_options, self.capture, Terminal(order, launch.channel)):
            config.pluginmanager.register(each)
        config.pluginmanager.register(Collection(config, order, paths, launch.channel))
        config.pluginmanager.register(Addopts(config, order, launch.args, launch.channel))
        if launch.steps:
            from .shared_fixtures import SharedFixtures

            config.pluginmanager.register(SharedFixtures(launch.steps))
        self._progress.cases = Cases(config, order, launch.channel, launch.stopper, launch.coverage)
        yield
        added = project_options.arguments()
        args += added
        self._added += added
        set_arguments(config, [*paths, *rest, *added])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Wrapper:
        if hasattr(config.option, "numprocesses") and (self._order.mode == "hil" or self._launch.coverage):
            self._added += ["-n0"] if config.option.numprocesses or config.option.tx else []
            vars(config.option).update(numprocesses=0, dist="no", distload=False, tx=[])
        if getattr(config.option, "dist", None) == "each":
            # One worker's pass would read as a retry of another's failure.
            config.option.dist = "load"
            self._added.append("--dist=load")
            self._launch.channel.send("warning", "`--dist each` ran as `--dist load`, so each case ran only once.")
        if hasattr(config.option, "looponfail"):
            config.option.looponfail = False
        if not getattr(config.option, "newfirst", False):
            # For --new-first, pytest would sort and rewrite every node id that the project ever had, in every run.
            config.pluginmanager.set_blocked("nfplugin")
        paths = as_arguments(Selection(self._order.only).node_ids() or self._order.paths)
        self._launch.channel.send("command", [sys.executable, "-m", "pytest", *paths, *self._launch.args, *self._added])
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if session.config.pluginmanager.has_plugin("dsession"):
            from .xdist_controller import Controller

            self._progress.cases = None
            session.config.pluginmanager.register(Controller(session.config, self._order, self._launch))


class Progress:
    """Reports what ends a session early."""

    def __init__(self, events: Events, stopper: Stopper) -> None:
        self.cases: Cases | None = None
        self._events = events
        self._stopper = stopper
        self._has_collected = False
        self._reported: BaseException | None = None

    def report(self, error: BaseException) -> None:
        if error is self._reported:
            return
        self._reported = error
        if isinstance(error, (KeyboardInterrupt, pytest.exit.Exception)):
            if self.cases:
                self.cases.send_dicts()
            self._events.send("aborted", faults.of_exception(error))
        elif isinstance(error, pytest.UsageError):
            self._events.send("collection_error", faults.saying(_without_usage("\n".join(map(str, error.args)))))
        else:
            kind = "suite_error" if self._has_collected else "collection_error"
            self._events.send(kind, faults.of_exception(root_cause(error)))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_parse(self) -> Wrapper:
        outcome = yield
        if outcome.excinfo:
            self.report(outcome.excinfo[1])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self) -> Wrapper:
        outcome = yield
        if outcome.excinfo:
            self.report(outcome.excinfo[1])

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.report(excinfo.value)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest and xdist raise their own kinds of KeyboardInterrupt after collection errors, at --maxfail and so on.
        if excinfo.typename != "Interrupted":
            self.report(excinfo.value)
            if self.cases:
                self.cases.close_interrupted(excinfo.value)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Wrapper:
        self._has_collected = True
        self._stopper.on_stop.append(lambda: setattr(session, "shouldstop", "stopped by test-envs"))
        if self.cases:
            # Registered last, so that its wrappers see each report as all other plugins have left it.
            session.config.pluginmanager.register(self.cases)
            if "pytest_embedded" in sys.modules:
                from .device_cases import DeviceCases

                session.config.pluginmanager.register(DeviceCases(self._events))
        yield


def _pythonpath(config: pytest.Config) -> list[str]:
    try:
        return [str(folder) for folder in config.getini("pythonpath")]
    except ValueError:  # Its plugin is switched off.
        return []


def _without_usage(message: str) -> str:
    """argparse puts a line of usage before the cause."""
    return message.partition(": error: ")[2] if message.startswith("usage: ") and ": error: " in message else message
