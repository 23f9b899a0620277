"""Records what a release stores, for tests/interface/stored.rs: python tests/data/record.py BINARY VENV FOLDER

VENV is a virtualenv with pytest. It needs Linux, git and nats-server. FOLDER gets:

    project/        a registry, results, notes, published pages and a finished batch
    answers.json    what the release answered in that project, by command
    station/        the files that a station added, with one result that it has yet to deliver
    messages.json   all that the caller and the station sent through the broker
    power-cut/      the files that a batch added before it was killed in a HIL run
    state/          the equipment folder after that, with a mark and a hold
"""

from __future__ import annotations

import base64
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any, Callable

# Results hold absolute paths, so everything happens in a folder that says nothing about the machine.
WORK = Path("/tmp/sample")
PROJECT = WORK / "rig"
PORT = 24222

REGISTRY = """\
version = 1

[project]
name = "rig"
python = "../venv"
source = ["tests"]
pass_env = ["BOARD_*"]
env = { SUPPLY_PORT = "COM3" }
timeout_seconds = 600
grace_seconds = 5
standby = false
standby_idle_seconds = 60

[reports]
dir = "reports"
docs_dir = "docs/tests"
max_log_mb = 8

[equipment.psu]
check = ["true"]
safe_state = ["sh", "-c", "echo off $SUPPLY_PORT $BOARD_NAME >> supply.log"]
timeout_seconds = 60

[equipment.scope]

[pytest.CT-PWR]
path = "tests/test_power.py"
description = "The rails are in range"
category = "power"
fixture_id = "FIXTURE-1"
fixture_modes = ["hil", "mock"]
default_mode = "hil"
equipment = ["psu"]
allow_skips = true
artifacts = ["firmware.bin"]
collect = ["uart.txt"]
verifies = ["REQ-1"]
prompt = "Check the divider first."

[pytest.CT-PWR.hil]
prepare = [["true"]]

[unittest.crc]
command = ["sh", "-c", "while test -e wait; do touch waiting; sleep 0.1; done; cp crc.xml \\"$0\\"", "{junit}"]
"""

TESTS = """\
import os
import time

import pytest


def test_rails(ct_result):
    ct_result.device(serial="A1")
    ct_result.metrics["boots"] = 2
    ct_result.attach("uart.txt")
    ct_result.measure("ripple", [10, 30, 20], unit="mV", max=50)
    ct_result.measure("vcc", float(os.environ.get("BOARD_VCC", 3.3)), unit="V", min=3.2, max=3.4)


def test_soak(ct_result):
    ct_result.measure("idle", 11.5, unit="mA", max=20)
    while os.path.exists("wait"):
        open("waiting", "w").close()
        time.sleep(0.1)


def test_probe():
    pytest.skip("no probe")
"""

CRC = (
    "<testsuite><testcase name='empty'/>"
    "<testcase name='long'><failure message='expected 7, got 9'>crc.c:12</failure></testcase></testsuite>\n"
)

ENV = {
    "PATH": "/usr/bin:/bin",
    "USER": "alice",
    "TEST_NAME": "bench",
    "BOARD_NAME": "A1",
    "PYTEST_HIL_ALLOW": "true",
    "MKDOC_UPDATE": "true",
    "TEST_ENVS_STATE_DIR": str(WORK / "state"),
}


def start(line: str, folder: Path = PROJECT, **env: str) -> subprocess.Popen[bytes]:
    words = [word.replace("+", " ") for word in line.split()]
    return subprocess.Popen([WORK / "test-envs", *words, "--json"], cwd=folder, env=ENV | env, stdout=subprocess.PIPE)


def ask(line: str, folder: Path = PROJECT, **env: str) -> Any:
    reply = json.loads(start(line, folder, **env).communicate()[0])
    assert "error" not in reply, reply
    return reply


def until(condition: Callable[[], object]) -> None:
    deadline = time.time() + 60
    while not condition():
        assert time.time() < deadline
        time.sleep(0.05)


def keep(source: Path, target: Path, known: set[Path]) -> None:
    """Copies the files that are not `known` yet, without locks, Python's files and what hides them from git."""
    for path in sorted(source.rglob("*")):
        name = path.relative_to(source)
        is_wanted = name.name not in (".gitignore", "supply.log", "wait", "waiting") and name.suffix != ".lock"
        is_cache = {".git", "__pycache__", ".pytest_cache", ".cache"} & set(name.parts) and ".sqlite" not in name.name
        if path.is_file() and is_wanted and not is_cache and name not in known:
            known.add(name)
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target / name)


def finished_runs() -> dict[str, Any]:
    files = {"test_envs.toml": REGISTRY, "tests/test_power.py": TESTS, "crc.xml": CRC, "uart.txt": "boot\n"}
    for name, text in (files | {"firmware.bin": "1", ".gitignore": "reports\ndocs\n*.log\n__pycache__\n"}).items():
        (PROJECT / name).parent.mkdir(parents=True, exist_ok=True)
        (PROJECT / name).write_text(text)
    for git in ("init -qb main", "add .", "-c user.name=Test -c user.email=test@example.invalid commit -qm Start"):
        subprocess.run(["git", *git.split()], cwd=PROJECT, env=ENV, check=True)
    case = "--case tests/test_power.py::test_rails"
    runs = [
        ask("import crc.xml --as crc --branch main --commit 3f2a9c1 --station ci --mode mock"),
        ask("run --all --no-markdown"),
        failed := ask("run CT-PWR", BOARD_VCC="nan"),
        ask("rerun --no-markdown"),
        ask(f"flaky CT-PWR --mode mock --runs 2 {case}"),
    ]
    ask("note CT-PWR The+probe+is+loose.")
    ask(f"note CT-PWR Drifts+when+warm. {case}")
    ask("publish --all")
    lines = [f"show {run['execution_id']}" for run in runs + runs[1]["pytest"] + runs[1]["unittest"]]
    lines += [f"show {run['execution_id']} {case}" for run in runs[2:]]
    lines += [f"log {failed['execution_id']}", "history CT-PWR", f"history CT-PWR {case}", "history crc", "list --full"]
    return {line: ask(line) for line in lines}


def listen(messages: list[dict[str, str]]) -> None:
    with socket.create_connection(("127.0.0.1", PORT)) as connection, connection.makefile("rb") as lines:
        connection.sendall(b"CONNECT {}\r\nSUB lab.> 1\r\nSUB $JS.API.STREAM.CREATE.* 2\r\nPING\r\n")
        for kind, *words in map(bytes.split, lines):
            if kind == b"PONG":
                messages.clear()
            elif kind == b"MSG":
                subject, payload = words[0].decode(), lines.read(int(words[-1]) + 2)[:-2]
                body = {"base64": base64.b64encode(payload).decode()} if ".file." in subject else None
                message = {"subject": subject} | (body or {"text": payload.decode()})
                if message not in messages and not subject.startswith(("lab.ask.", "lab.answer.")):
                    messages.append(message)


def lab_runs() -> list[dict[str, str]]:
    broker = subprocess.Popen(
        ["nats-server", "-js", "-sd", str(WORK / "broker"), "-a", "127.0.0.1", "-p", str(PORT)], stderr=subprocess.PIPE
    )
    until(lambda: broker.stderr and b"Server is ready" in broker.stderr.readline())
    messages = [{"subject": "not listening yet"}]
    threading.Thread(target=listen, args=[messages], daemon=True).start()
    until(lambda: not messages)
    caller = WORK / "caller"
    caller.mkdir()
    for folder in (caller, PROJECT):
        (folder / "test_envs.toml").write_text(f'{REGISTRY}\n[lab]\nurl = "nats://127.0.0.1:{PORT}"\n')
    station = start("station")
    until(lambda: any(message["subject"] == "lab.station.bench" for message in messages))
    ask("run CT-PWR --station bench", caller, TEST_NAME="desk")

    (PROJECT / "wait").touch()
    waiting = start("run crc --station any", caller, TEST_NAME="desk")
    until((PROJECT / "waiting").exists)
    for process in (waiting, broker):
        process.kill()
        process.wait()
    (PROJECT / "wait").unlink()
    until(lambda: list(PROJECT.glob("reports/results/unittest/crc/*-any_result.json")))
    until(lambda: not list(PROJECT.glob("reports/.live/2*")))
    station.kill()
    station.wait()
    (PROJECT / "waiting").unlink()
    (PROJECT / "test_envs.toml").write_text(REGISTRY)
    return messages


def power_cut() -> None:
    ask("equipment hold scope --reason new+probe")
    (PROJECT / "wait").touch()
    batch = start("run --all")
    until(lambda: any('"idle"' in path.read_text() for path in PROJECT.glob("reports/.live/2*/journal.jsonl")))
    tree = [batch.pid]
    for pid in tree:
        os.kill(pid, signal.SIGSTOP)
        tree += [
            int(child) for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()
        ]
    for pid in reversed(tree):
        os.kill(pid, signal.SIGKILL)
    batch.wait()


def main(binary: str, venv: str, folder: str) -> None:
    target = Path(folder)
    known: set[Path] = set()
    WORK.mkdir()
    shutil.copy(binary, WORK / "test-envs")
    shutil.copytree(venv, WORK / "venv", symlinks=True)
    answers = finished_runs()
    keep(PROJECT, target / "project", known)
    messages = lab_runs()
    keep(PROJECT, target / "station", known)
    power_cut()
    keep(PROJECT, target / "power-cut", known)
    keep(WORK / "state", target / "state", set())
    lines = ",\n".join(f"{json.dumps(line)}: {json.dumps(reply)}" for line, reply in answers.items())
    (target / "answers.json").write_text(f"{{\n{lines}\n}}\n")
    (target / "messages.json").write_text("[\n" + ",\n".join(map(json.dumps, messages)) + "\n]\n")
    shutil.rmtree(WORK)


if __name__ == "__main__":
    main(*sys.argv[1:])
