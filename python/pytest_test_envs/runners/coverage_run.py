"""Measures coverage with coverage.py, with a context for each case."""

from __future__ import annotations

import json
import os
import sys
import warnings
from typing import TYPE_CHECKING, Any

from ..base import faults, places, text

if TYPE_CHECKING:
    from ..channel.pipes import Events


def start(settings: dict[str, Any], events: Events) -> CoverageRun | None:
    """Coverage is an extra: whatever goes wrong with it is a warning, and the tests still run."""
    try:
        return CoverageRun(settings, events)
    except ImportError:
        message = f"coverage.py is not installed for {sys.executable}. Run `test-envs setup`."
    except Exception as error:
        message = text.headline(error)
    events.send("warning", text.clip(f"No coverage was measured: {message}", faults.MAX_MESSAGE))
    return None


class CoverageRun:
    def __init__(self, settings: dict[str, Any], events: Events) -> None:
        import coverage

        self._settings = settings
        self._events = events
        sources = [os.path.abspath(name) if os.path.isdir(name) else _module(name) for name in settings["source"]]
        self._coverage = coverage.Coverage(data_file=None, source=sources or [places.ROOT])
        omitted = [*(self._coverage.get_option("run:omit") or ()), *settings["omit"], f"{places.PACKAGE}/*"]  # type: ignore[misc]
        options: dict[str, Any] = {"omit": omitted, "dynamic_context": None, "context": None, "relative_files": False}
        for name, value in {**options, "parallel": False}.items():
            self._coverage.set_option(f"run:{name}", value)
        # The default core of Python 3.14 has no contexts.
        chosen = os.environ.get("COVERAGE_CORE")
        os.environ["COVERAGE_CORE"] = "pytrace" if chosen == "pytrace" else "ctrace"
        try:
            self._coverage.start()
        finally:
            del os.environ["COVERAGE_CORE"]
            if chosen is not None:
                os.environ["COVERAGE_CORE"] = chosen

    def switch_to(self, case_id: str) -> None:
        self._coverage.switch_context(case_id)

    def finish(self) -> None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._coverage.stop()
                os.chdir(places.ROOT)
                self._write_data()
                self._coverage.report(show_missing=True, ignore_errors=True, file=sys.stdout)
                if self._settings["html"]:
                    self._coverage.html_report(directory=self._settings["html"], ignore_errors=True, show_contexts=True)
        except Exception as error:
            self._events.send("warning", text.clip(f"No coverage report: {text.headline(error)}", faults.MAX_MESSAGE))

    def _write_data(self) -> None:
        import coverage

        data, files = self._coverage.get_data(), {}
        for file in sorted(data.measured_files()):
            try:
                _, statements, _, missing, _ = self._coverage.analysis2(file)
            except coverage.CoverageException:  # Deleted since, or not Python.
                continue
            cases = {case for contexts in data.contexts_by_lineno(file).values() for case in contexts if case}
            files[places.relative(file)] = {"statements": statements, "missing": missing, "cases": sorted(cases)}
        path = self._settings["data"]
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(f"{path}.partial", "w", encoding="utf-8", errors="replace") as output:
            json.dump({"files": files}, output, ensure_ascii=False)
        os.replace(f"{path}.partial", path)


def _module(name: str) -> str:
    """coverage.py takes folders and module names, but not files."""
    return name.removesuffix(".py").removeprefix("./").removeprefix("src/").replace("/", ".")
