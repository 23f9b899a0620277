"""Installs a wheel of test-envs into a new virtualenv, and runs tests with it: python scripts/check-wheel.py WHEEL

It is written in Python because it must run on each system that gets a wheel.
"""

import json
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

REGISTRY = """\
version = 1
[pytest.CT-1]
path = "test_it.py"
[unittest.broken]
path = "test_broken.py"
"""

TESTS = """\
import pytest
def test_rail(fixture_mode, ct_result): ct_result.measure("vcc", 3.3, min=3.2, max=3.4)
@pytest.mark.hardware
def test_relay(): assert False
"""


def check(wheel: Path, work: Path) -> None:
    project = work / "my project"
    venv.create(project / ".venv", with_pip=True)
    programs = project / ".venv" / ("Scripts" if os.name == "nt" else "bin")
    environment = {**os.environ, "TEST_ENVS_STATE_DIR": str(work / "state")}

    def run(program: str, *arguments: str, exit_code: int = 0) -> str:
        command = [str(programs / program), *arguments]
        done = subprocess.run(command, cwd=project, env=environment, capture_output=True, encoding="utf-8")
        if done.returncode != exit_code:
            sys.exit(f"{command} ended with {done.returncode}, not {exit_code}:\n{done.stdout}{done.stderr}")
        return done.stdout

    run("python", "-m", "pip", "install", "--quiet", "pytest", str(wheel))
    (project / "test_envs.toml").write_text(REGISTRY)
    (project / "test_it.py").write_text(TESTS)
    (project / "test_broken.py").write_text("def test_sum(): assert 1 + 1 == 3\n")

    passed = json.loads(run("test-envs", "run", "CT-1", "--json"))
    assert "vcc" in (project / passed["reports"]["markdown"]).read_text(encoding="utf-8"), passed
    run("test-envs", "run", "broken", exit_code=1)
    plain = run("python", "-m", "pytest", "--quiet", "--strict-markers", "test_it.py")
    assert "1 passed, 1 skipped" in plain, plain
    print(f"ok: {wheel.name} on {sys.platform} gives a PASS and a FAIL, and its plugin works under plain pytest")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        check(Path(sys.argv[1]).resolve(), Path(folder))
