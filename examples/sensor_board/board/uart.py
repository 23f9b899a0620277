"""An 8N1 UART whose bit time comes from dividing a clock."""

from __future__ import annotations

from dataclasses import dataclass

CORE_CLOCK_HZ = 48_000_000
OVERSAMPLING = 16
BITS_PER_FRAME = 10


class FramingError(Exception):
    """The line was low where the stop bit should be."""


@dataclass(frozen=True)
class Waveform:
    """Line levels, each of which lasts one bit time. After them the line idles high."""

    levels: list[int]
    bit_seconds: float

    def level_at(self, seconds: float) -> int:
        index = int(seconds / self.bit_seconds)
        return self.levels[index] if index < len(self.levels) else 1

    def falling_edges(self) -> list[float]:
        before = [1, *self.levels]
        return [index * self.bit_seconds for index, level in enumerate(self.levels) if before[index] > level]


def transmit(data: bytes, baud: int, clock_hz: float = CORE_CLOCK_HZ) -> Waveform:
    """What the board sends. Its divider is a whole number, so the real rate is only near `baud`."""
    divider = round(CORE_CLOCK_HZ / (OVERSAMPLING * baud))
    levels = [level for byte in data for level in (0, *(byte >> bit & 1 for bit in range(8)), 1)]
    return Waveform(levels, OVERSAMPLING * divider / clock_hz)


def receive(line: Waveform, baud: int) -> bytes:
    """What an exact receiver reads: it waits for a start bit, then samples the middle of each bit."""
    data = bytearray()
    busy_until = 0.0
    for start in line.falling_edges():
        if start < busy_until:
            continue
        *bits, stop = (line.level_at(start + (bit + 0.5) / baud) for bit in range(1, BITS_PER_FRAME))
        if not stop:
            raise FramingError(f"no stop bit in byte {len(data)} at {baud} baud")
        data.append(sum(level << bit for bit, level in enumerate(bits)))
        busy_until = start + (BITS_PER_FRAME - 0.5) / baud
    return bytes(data)
