import os

import pytest
import serial

from lab import board


class Uart:
    """Asks the firmware, and keeps a transcript that survives a kill."""

    def __init__(self, port, transcript):
        self.port = port
        self.transcript = transcript

    def ask(self, command):
        print(">", command, file=self.transcript, flush=True)
        self.port.write(command.encode() + b"\n")
        reply = self.port.readline().decode(errors="replace")
        if not reply.endswith("\n"):
            pytest.fail(f"The firmware did not answer {command!r} within {self.port.timeout} s")
        print("<", reply.strip(), file=self.transcript, flush=True)
        if reply.startswith("HardFault"):
            pytest.fail(f"The firmware crashed on {command!r}: {reply.strip()}")
        return reply.strip()


@pytest.fixture(scope="session")
def uart():
    """Powers the board. If this teardown never runs, the registry's `safe_state` switches it off."""
    seconds = float(os.environ.get("REPLY_SECONDS", "5"))
    with open(board.BUILD / "uart.log", "w", encoding="utf-8") as transcript:
        port = serial.serial_for_url(board.on(), baudrate=115200, timeout=seconds)
        uart = Uart(port, transcript)
        uart.ask("HELLO")  # A board that is still starting may lose the first byte, so any answer will do.
        yield uart
        port.close()
    board.off()
