"""The runner brings its own plugin, so `required_plugins` is met although the wheel is blocked or not installed."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pytest

_OURS = r"(?i)test[-_.]envs(?![\w.-])"


def stand_in_for_wheel(pluginmanager: pytest.PytestPluginManager) -> None:
    """Call it before pytest reads its settings."""
    config: Any = pluginmanager.get_plugin("pytestconfig")
    validate = config._validate_plugins

    def validate_the_others() -> None:
        required = config.getini("required_plugins")  # pytest keeps this list, and reads it again.
        written = list(required)
        required[:] = [name for name in written if not re.match(_OURS, name)]
        try:
            validate()
        finally:
            required[:] = written

    config._validate_plugins = validate_the_others
