"""Fills in `--fixture-mode` and `--test-id` for a project whose conftest.py defines them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from collections.abc import Generator

    from .channel import Events
    from .order import Order


class ProjectOptions:
    def __init__(self, config: pytest.Config, order: Order, events: Events) -> None:
        self._config = config
        self._order = order
        self._events = events
        self._awaits_mode_option = False

    def arguments(self) -> list[str]:
        """What to add to the command line, once the first conftest.py files have loaded."""
        arguments = []
        if self._mode_option():
            arguments.append(f"--fixture-mode={self._order.mode}")
        test_id = self._find("--test-id")
        if test_id and test_id.attrs().get("required") and not self._is_given("--test-id"):
            arguments.append(f"--test-id={self._order.test_id}")
        return arguments

    def pytest_sessionstart(self) -> None:
        self._awaits_mode_option = self._find("--fixture-mode") is None

    def pytest_plugin_registered(self) -> None:
        """A conftest.py that is found during collection can still add the option."""
        if self._awaits_mode_option and self._find("--fixture-mode"):
            self._awaits_mode_option = False
            if option := self._mode_option():
                setattr(self._config.option, option.dest, self._order.mode)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, None]:
        """Such projects select by the option, so a name that no marker has would select nothing."""
        option = None if self._order.is_scope or self._is_given("--test-id") else self._find("--test-id")
        if option:
            marks = (mark for item in items for mark in item.iter_markers("ct"))
            names = (str(mark.kwargs.get("test_id", mark.args[0] if mark.args else "")) for mark in marks)
            if name := next((name for name in names if name.lower() == self._order.test_id.lower()), None):
                is_list = isinstance(getattr(self._config.option, option.dest, None), list) or _takes_many(option)
                setattr(self._config.option, option.dest, [name] if is_list else name)
        yield

    def _mode_option(self) -> Any:
        option = self._find("--fixture-mode")
        choices = option.attrs().get("choices") if option else None
        if choices and self._order.mode not in choices:
            self._events.send(
                "warning", f"The project's --fixture-mode has no choice {self._order.mode!r}: left as it is."
            )
            return None
        return option

    def _is_given(self, name: str) -> bool:
        return any(str(argument).partition("=")[0] == name for argument in self._config.invocation_params.args)

    def _find(self, name: str) -> Any:
        parser = self._config._parser
        options = (option for group in (parser._anonymous, *parser._groups) for option in group.options)
        return next((option for option in options if name in option.names()), None)


def _takes_many(option: Any) -> bool:
    action = getattr(option, "_action", None)  # pytest 9 keeps argparse's action; older versions keep its name.
    kind = type(action).__name__ if action else str(option.attrs().get("action"))
    return "append" in kind.lower() or option.attrs().get("nargs") in ("*", "+")
