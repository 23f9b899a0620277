"""The board's power switch and debug probe: `board.py check|on|off|where`.

The board is QEMU, and it stays on until it is told otherwise. For a physical board, this is the file to replace.
"""

import json
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

QEMU = "qemu-system-arm"
BUILD = Path(__file__).resolve().parent.parent / "build"
POWERED = BUILD / "powered.json"
PATIENCE_SECONDS = 20


def check() -> None:
    subprocess.run([QEMU, "--version"], check=True)


def on() -> str:
    """Returns the UART's pyserial URL."""
    off()
    name = str(uuid.uuid4())
    uart, control = _free_ports()
    draft = POWERED.with_suffix(".tmp")  # Renamed into place, so that `off` never finds half of it.
    draft.write_text(json.dumps({"name": name, "control": control}))
    draft.replace(POWERED)
    command = [QEMU, "-M", "mps2-an385", "-name", name, "-kernel", str(BUILD / "firmware.elf")]
    command += ["-display", "none", "-monitor", "none", "-nic", "none"]
    command += ["-serial", f"tcp:127.0.0.1:{uart},server=on,wait=off,nodelay=on"]
    command += ["-qmp", f"tcp:127.0.0.1:{control},server=on,wait=off"]
    board = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not _tell("query-status"):
        if board.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError("QEMU did not start: see what it printed")
        time.sleep(0.02)
    print("board: power on")
    return f"socket://127.0.0.1:{uart}"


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
        with socket.create_connection(("127.0.0.1", board["control"]), PATIENCE_SECONDS) as link:
            lines = link.makefile("rb")

            def ask(request: str, arguments: object = None) -> bytes:
                link.sendall(json.dumps({"execute": request, "arguments": arguments or {}}).encode() + b"\n")
                return next((line for line in lines if line.startswith((b'{"return"', b'{"error"'))), b"")

            if b"QMP" not in lines.readline():
                return b""
            ask("qmp_capabilities")
            # After a reboot the port may belong to another QEMU.
            return ask(command, arguments) if board["name"].encode() in ask("query-name") else b""
    except ConnectionError:
        return b""


def _free_ports() -> tuple[int, int]:
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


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
