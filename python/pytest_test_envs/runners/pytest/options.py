"""Fills in `--fixture-mode` and `--test-id` for a project whose conftest.py defines them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

from .collection import marked_test_id

if TYPE_CHECKING:
    from collections.abc import Generator, Iterator

    from ...channel.order import Order


class ProjectOptions:
    def __init__(self, config: pytest.Config, order: Order) -> None:
        self._config = config
        self._order = order
        self._awaits_mode_option = False

    def arguments(self) -> list[str]:
        """What to add to the command line, once the first conftest.py files have loaded."""
        arguments = []
        if (option := self._find("--fixture-mode")) and self._mode_as_value(option) is not None:
            arguments.append(f"--fixture-mode={self._order.mode}")
        test_id = self._find("--test-id")
        if test_id and test_id.attrs().get("required") and not self._is_given("--test-id"):
            arguments.append(f"--test-id={self._order.test_id}")
        return arguments

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self) -> None:
        self._check_mode_option()

    def pytest_sessionstart(self) -> None:
        self._awaits_mode_option = self._find("--fixture-mode") is None

    def pytest_plugin_registered(self) -> None:
        """A conftest.py that is found during collection can still add the option."""
        if self._awaits_mode_option and (option := self._find("--fixture-mode")):
            self._awaits_mode_option = False
            self._check_mode_option()
            if (value := self._mode_as_value(option)) is not None:
                setattr(self._config.option, option.dest, value)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, None]:
        """Such projects select by the option, so a name that no marker has would select nothing."""
        option = None if self._order.is_scope or self._is_given("--test-id") else self._find("--test-id")
        if option:
            marks = (mark for item in items for mark in item.iter_markers("ct"))
            names = map(marked_test_id, marks)
            if name := next((name for name in names if name.lower() == self._order.test_id.lower()), None):
                is_list = isinstance(getattr(self._config.option, option.dest, None), list) or _takes_many(option)
                setattr(self._config.option, option.dest, [name] if is_list else name)
        yield

    def _mode_as_value(self, option: Any) -> object:
        """None if the option does not take the run's mode."""
        convert, choices = option.attrs().get("type"), option.attrs().get("choices")
        try:
            value = convert(self._order.mode) if callable(convert) else self._order.mode
        except Exception:
            return None
        return None if choices and value not in choices else value

    def _check_mode_option(self) -> None:
        """Left at its default, the option could give a HIL run the mock, or a mock run the hardware."""
        option, mode = self._find("--fixture-mode"), self._order.mode
        if option and self._mode_as_value(option) is None and not self._is_given("--fixture-mode"):
            choices = ", ".join(map(str, option.attrs().get("choices") or ()))
            raise pytest.UsageError(
                f"The project's --fixture-mode does not take {mode!r}{f', only {choices}' if choices else ''}. "
                f"Add that choice, or give the project's word for it in the target's {mode} table: "
                'args = ["--fixture-mode=WORD"].'
            )

    def _is_given(self, name: str) -> bool:
        return any(str(argument).partition("=")[0] == name for argument in self._config.invocation_params.args)

    def _find(self, name: str) -> Any:
        return next((option for option in all_options(self._config) if name in option.names()), None)


def set_arguments(config: pytest.Config, args: list[str]) -> None:
    """pytest-xdist starts its workers with these."""
    old = config.invocation_params
    config.invocation_params = type(old)(args=args, plugins=old.plugins, dir=old.dir)


def all_options(config: pytest.Config) -> Iterator[Any]:
    parser = config._parser
    return (option for group in (parser._anonymous, *parser._groups) for option in group.options)


def _takes_many(option: Any) -> bool:
    action = getattr(option, "_action", None)  # pytest 9 keeps argparse's action; older versions keep its name.
    kind = type(action).__name__ if action else str(option.attrs().get("action"))
    return "append" in kind.lower() or option.attrs().get("nargs") in ("*", "+")
