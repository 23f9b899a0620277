"""How often run, diagnose and cause show a one-line bug that was planted in a published package.

Usage: python benches/cause.py BINARY [--bugs 6] [--seed 1] [--packages NAME==VERSION ...]

The interpreter needs pytest. Each package's source archive must hold its tests, and they must need nothing else.
"""

from __future__ import annotations

import argparse
import io
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PACKAGES = ["inflection==0.5.1", "semver==3.0.2", "cachetools==5.5.0", "sqlparse==0.5.3"]
COMMITS = 12
PAIRS = [("==", "!="), ("<", "<="), (">", ">="), ("+", "-"), ("+=", "-="), ("and", "or"), ("True", "False")]
SWAPS = {**dict(PAIRS), **{other: one for one, other in PAIRS}, "0": "1", "1": "2", "2": "3", "not": ""}
PYTEST_ARGS = ["-o", "addopts=", "-p", "no:cacheprovider"]


@dataclass
class Bug:
    path: str
    number: int
    line: str


class Package:
    def __init__(self, requirement: str, folder: Path, binary: Path) -> None:
        name = requirement.partition("==")[0]
        download = ["download", "--quiet", "--no-deps", "--no-binary", name, "--dest", str(folder), requirement]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
        shutil.unpack_archive(next(folder.glob("*.tar.gz")), folder / "source", filter="data")
        self.root, self.binary = next((folder / "source").iterdir()), binary
        self.tests = [path.name for path in self.root.glob("test*") if path.is_dir() or path.suffix == ".py"]
        self.import_path = "src" if (self.root / "src").is_dir() else "."
        module = name.removeprefix("python-").replace("-", "_")
        sources = sorted(
            [
                *self.root.glob(f"{self.import_path}/{module}/**/*.py"),
                *self.root.glob(f"{self.import_path}/{module}.py"),
            ]
        )
        self.sources = {path.relative_to(self.root).as_posix(): path.read_text("utf-8") for path in sources}
        self.variables = {
            "TEST_ENVS_STATE_DIR": str(folder / "state"),
            "TEST_ENVS_SCRATCH_DIR": str(folder / "scratch"),
        }
        (self.root / ".gitignore").write_text("reports/\n__pycache__/\n")
        (self.root / "test_envs.toml").write_text(
            f"version = 1\n[project]\ntimeout_seconds = 60\npython = {json.dumps(sys.executable)}\n"
            f"env = {{ PYTHONPATH = '{self.import_path}' }}\n"
            f"[unittest.suite]\npath = {json.dumps(self.tests)}\nargs = {json.dumps(PYTEST_ARGS)}\n"
        )

    def bugs(self, chance: random.Random) -> Iterator[Bug]:
        """Changes of one token that make a test fail, in a seeded order."""
        found = []
        for path, source in self.sources.items():
            for token in tokenize.generate_tokens(io.StringIO(source).readline):
                if token.string in SWAPS:
                    line = source.split("\n")[token.start[0] - 1]
                    found.append(
                        Bug(path, token.start[0], line[: token.start[1]] + SWAPS[token.string] + line[token.end[1] :])
                    )
        chance.shuffle(found)
        return filter(self._is_caught, found)

    def write(self, bug: Bug | None, comments: list[tuple[str, int]]) -> None:
        for path, source in self.sources.items():
            lines = source.split("\n")
            if bug and bug.path == path:
                lines[bug.number - 1] = bug.line
            for number in (number for where, number in comments if where == path):
                lines[number] = "# Reviewed."
            (self.root / path).write_text("\n".join(lines), "utf-8")

    def places_for_comments(self) -> list[tuple[str, int]]:
        """Empty lines outside of strings, so that the other commits touch the same files and move no line."""
        return [
            (path, token.start[0] - 1)
            for path, source in self.sources.items()
            for token in tokenize.generate_tokens(io.StringIO(source).readline)
            if token.type == tokenize.NL and not token.line.strip()
        ]

    def start_afresh(self) -> None:
        for name in (".git", "reports"):
            shutil.rmtree(self.root / name, ignore_errors=True)
        self._git("init", "--quiet")
        self.commit()

    def commit(self) -> str:
        self._git("add", "--all")
        self._git("commit", "--quiet", "--allow-empty", "--message=A change")
        return self._git("rev-parse", "HEAD")

    def call(self, *arguments: str) -> Any:
        command, variables = [str(self.binary), "--json", *arguments], {**os.environ, **self.variables}
        return json.loads(
            subprocess.run(command, cwd=self.root, env=variables, capture_output=True, check=False).stdout
        )

    def _is_caught(self, bug: Bug) -> bool:
        self.write(bug, [])
        command = [sys.executable, "-B", "-m", "pytest", "-x", *PYTEST_ARGS, *self.tests]
        for cache in list(self.root.rglob("__pycache__")):
            shutil.rmtree(cache)
        try:
            variables = {**os.environ, "PYTHONPATH": self.import_path}
            ran = subprocess.run(command, cwd=self.root, env=variables, capture_output=True, timeout=30, check=False)
        except subprocess.TimeoutExpired:
            return False
        return ran.returncode == 1

    def _git(self, *arguments: str) -> str:
        settings = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
        return subprocess.check_output(["git", *settings, *arguments], cwd=self.root, text=True).strip()


def with_history(package: Package, bug: Bug, chance: random.Random) -> tuple[bool, int]:
    """It counts if `cause` names the commit and has the line in a hunk."""
    package.write(None, [])
    package.start_afresh()
    if (status := package.call("run", "suite").get("status")) != "PASS":
        sys.exit(f"The tests of {package.root.name} must pass without a bug, and they end as {status}.")
    comments, guilty, commits = (
        chance.choices(package.places_for_comments(), k=2 * COMMITS),
        chance.randrange(COMMITS),
        [],
    )
    for number in range(COMMITS):
        package.write(bug if number >= guilty else None, comments[: 2 * number + 2])
        commits.append(package.commit())
    cause = package.call("cause", package.call("run", "suite")["execution_id"])
    has_line = any(
        hunk["path"] == bug.path and f"+{bug.line.rstrip()}" in hunk["diff"] for hunk in cause.get("hunks", [])
    )
    return has_line and cause["commit"] == commits[guilty], cause["runs"]


def without_history(package: Package, bug: Bug) -> tuple[bool, int]:
    """It counts if the diagnosis or `cause` lists the line with its number."""
    package.write(bug, [])
    package.start_afresh()
    run_id = package.call("run", "suite")["execution_id"]
    source, cause = package.call("diagnose", run_id)["evidence"].get("source", ""), package.call("cause", run_id)
    listings = [source, *(suspect["code"] for suspect in cause.get("suspects", []))]
    line = re.compile(rf"\b{bug.number} +{re.escape(bug.line.strip()[:60])}")
    return any(line.search(listing) for listing in listings), cause["runs"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--bugs", type=int, default=6, help="for each package")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--packages", nargs="+", default=PACKAGES)
    options = parser.parse_args()
    results: dict[str, list[tuple[bool, int]]] = {"with history": [], "without": []}
    for requirement in options.packages:
        chance = random.Random(f"{options.seed} {requirement}")
        with tempfile.TemporaryDirectory() as folder:
            package = Package(requirement, Path(folder), options.binary.resolve())
            for _, bug in zip(range(options.bugs), package.bugs(chance)):
                pair = with_history(package, bug, chance), without_history(package, bug)
                for listed, result in zip(results.values(), pair):
                    listed.append(result)
                print(f"{bug.path}:{bug.number}  {bug.line.strip()[:60]}  {pair}", flush=True)
    for name, listed in results.items():
        runs = [count for _, count in listed]
        median = statistics.median(runs)
        shown = sum(is_shown for is_shown, _ in listed)
        print(f"{name}: {shown} of {len(listed)} shown, in {min(runs)} to {max(runs)} runs, median {median}")


if __name__ == "__main__":
    main()
