"""The board's power switch and debug probe: `board.py check|on|off|where`.

The board is QEMU, and it stays on until it is told otherwise. For a physical board, this is the file to replace.
"""

import json
import socket
import subprocess
import sys
import uuid
from pathlib import Path
from typing import IO

QEMU = "qemu-system-arm"
BUILD = Path(__file__).resolve().parent.parent / "build"
POWERED = BUILD / "powered.json"
ANSWER_SECONDS = 20


def check() -> None:
    subprocess.run([QEMU, "--version"], check=True)


def on() -> str:
    """Returns the UART's pyserial URL."""
    off()
    name = str(uuid.uuid4())
    command = [QEMU, "-M", "mps2-an385", "-name", name, "-kernel", str(BUILD / "firmware.elf")]
    command += ["-display", "none", "-monitor", "none", "-nic", "none", "-qmp", "stdio"]
    # QEMU picks the ports itself, so that two boards never get the same one.
    for label in ("uart", "control"):
        command += ["-chardev", f"socket,id={label},host=127.0.0.1,port=0,server=on,wait=off,nodelay=on"]
    command += ["-serial", "chardev:uart", "-mon", "control,mode=control"]
    command += ["-S"]  # The core stands still until `off` can reach it.
    board = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert board.stdin and board.stdout
    with board.stdin, board.stdout:
        answer = _greet(board.stdout, board.stdin) and _ask(board.stdout, board.stdin, "query-chardev")
    if not answer:
        raise RuntimeError("QEMU did not start: see what it printed")
    # Each name is like `disconnected:tcp:127.0.0.1:41234,server=on`.
    ports = {each["label"]: each["filename"].split(",")[0].split(":")[-1] for each in json.loads(answer)["return"]}
    draft = POWERED.with_suffix(".tmp")  # Renamed into place, so that `off` never finds half of it.
    draft.write_text(json.dumps({"name": name, "control": int(ports["control"])}))
    draft.replace(POWERED)
    _tell("cont")
    print("board: power on")
    return f"socket://127.0.0.1:{ports['uart']}"


def off() -> None:
    """Safe to call at any time, and any number of times."""
    if POWERED.exists():
        _tell("quit")
        POWERED.unlink()
    print("board: power off")


def where() -> None:
    """Halts the core for a moment, and prints its registers. R15 is the program counter."""
    if not (POWERED.exists() and _tell("stop")):
        print("board: not powered")
        return
    print(json.loads(_tell("human-monitor-command", {"command-line": "info registers"}))["return"])
    _tell("cont")


def _tell(command: str, arguments: object = None) -> bytes:
    """Gives QEMU a command over QMP. Returns its answer, or nothing if it was not there."""
    board = json.loads(POWERED.read_text())
    try:
        with socket.create_connection(("127.0.0.1", board["control"]), ANSWER_SECONDS) as link:
            lines, requests = link.makefile("rb"), link.makefile("wb")
            # After a reboot the port may belong to another QEMU.
            is_ours = _greet(lines, requests) and board["name"].encode() in _ask(lines, requests, "query-name")
            return _ask(lines, requests, command, arguments) if is_ours else b""
    except ConnectionError:
        return b""


def _greet(lines: IO[bytes], requests: IO[bytes]) -> bool:
    return b"QMP" in lines.readline() and bool(_ask(lines, requests, "qmp_capabilities"))


def _ask(lines: IO[bytes], requests: IO[bytes], command: str, arguments: object = None) -> bytes:
    requests.write(json.dumps({"execute": command, "arguments": arguments or {}}).encode() + b"\n")
    requests.flush()
    return next((line for line in lines if line.startswith((b'{"return"', b'{"error"'))), b"")


if __name__ == "__main__":
    if sys.argv[1:] == ["check"]:
        check()
    elif sys.argv[1:] == ["on"]:
        print(on())
    elif sys.argv[1:] == ["off"]:
        off()
    elif sys.argv[1:] == ["where"]:
        where()
    else:
        sys.exit(__doc__)
