"""A full-speed USB bulk endpoint that echoes what it gets, modelled down to bit stuffing and CRC."""

from __future__ import annotations

MAX_PACKET = 64
BITS_PER_SECOND = 12_000_000
# The token, the handshake, the sync fields and the gaps around one data packet.
OVERHEAD_BITS = 11 * 8
LONGEST_RUN = 6


class CrcError(Exception):
    """A packet was damaged on the wire."""


def crc16(data: bytes) -> int:
    crc = 0xFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xA001 if crc & 1 else 0)
    return crc ^ 0xFFFF


def encode(payload: bytes) -> list[int]:
    """The packet's bits, with a zero after every six ones so that the receiver keeps its clock."""
    bits, ones = [], 0
    for byte in payload + crc16(payload).to_bytes(2, "little"):
        for place in range(8):
            bits.append(byte >> place & 1)
            ones = ones + 1 if bits[-1] else 0
            if ones == LONGEST_RUN:
                bits.append(0)
                ones = 0
    return bits


def decode(wire: list[int]) -> bytes:
    bits, ones = [], 0
    for bit in wire:
        if ones < LONGEST_RUN:
            bits.append(bit)
        ones = ones + 1 if bit else 0
    packet = bytes(sum(bit << place for place, bit in enumerate(bits[at : at + 8])) for at in range(0, len(bits), 8))
    payload, crc = packet[:-2], int.from_bytes(packet[-2:], "little")
    if crc != crc16(payload):
        raise CrcError(f"the packet says {crc:#06x}, its content gives {crc16(payload):#06x}")
    return payload


class Loopback:
    def __init__(self) -> None:
        self.packets = 0
        self.bus_seconds = 0.0

    def echo(self, data: bytes) -> bytes:
        chunks = (data[at : at + MAX_PACKET] for at in range(0, len(data), MAX_PACKET))
        return b"".join(self._carry(self._carry(chunk)) for chunk in chunks)

    def _carry(self, payload: bytes) -> bytes:
        wire = encode(payload)
        self.packets += 1
        self.bus_seconds += (len(wire) + OVERHEAD_BITS) / BITS_PER_SECOND
        return decode(wire)
