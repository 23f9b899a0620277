"""An echo service behind a noisy 10 Mbit/s link. Time is simulated, so the tests neither wait nor vary."""

from __future__ import annotations

import random
import zlib

BITS_PER_SECOND = 10_000_000
# The preamble, the headers up to UDP and the gap between frames.
OVERHEAD_BYTES = 62
RETRY_SECONDS = 0.005
ATTEMPTS = 4


class Link:
    def __init__(self, bit_error_rate: float = 0.0, seed: int = 1) -> None:
        self.bit_error_rate = bit_error_rate
        self.seconds = 0.0
        self.retries = 0
        self._random = random.Random(seed)

    def echo(self, payload: bytes) -> bytes:
        for _ in range(ATTEMPTS):
            request = self._carry(payload)
            self.seconds += self._random.uniform(80e-6, 120e-6)  # The board's interrupt latency.
            answer = None if request is None else self._carry(request)
            if answer is not None:
                return answer
            self.retries += 1
            self.seconds += RETRY_SECONDS
        raise TimeoutError(f"no answer after {ATTEMPTS} attempts")

    def _carry(self, payload: bytes) -> bytes | None:
        """The payload at the far end, or nothing if the frame's checksum shows damage."""
        frame = bytearray(payload + zlib.crc32(payload).to_bytes(4, "little"))
        self.seconds += (len(frame) + OVERHEAD_BYTES) * 8 / BITS_PER_SECOND
        if self._random.random() > (1 - self.bit_error_rate) ** (len(frame) * 8):
            frame[self._random.randrange(len(frame))] ^= 1 << self._random.randrange(8)
        arrived = bytes(frame[:-4])
        return arrived if zlib.crc32(arrived) == int.from_bytes(frame[-4:], "little") else None
