import pytest
from board import uart

EVERY_BYTE = bytes(range(256))


@pytest.mark.parametrize("baud", [9600, 115200, 230400])
def test_bit_timing(baud, ct_result):
    ct_result.device(board="sensor-board", revision="C", firmware="model")
    # In 0x55 every second bit is a falling edge.
    edges = uart.transmit(b"\x55" * 16, baud).falling_edges()
    measured = 2 * (len(edges) - 1) / (edges[-1] - edges[0])
    ct_result.measure("baud_error", round(100 * (measured / baud - 1), 3), unit="%", min=-2, max=2)


def test_every_byte_arrives_while_the_clock_drifts(ct_result):
    lines = [uart.transmit(EVERY_BYTE, 115200, uart.CORE_CLOCK_HZ * (1 + step / 1000)) for step in range(-10, 11)]
    ct_result.measure("bit_time", [round(line.bit_seconds * 1e6, 4) for line in lines], unit="us", min=8.5, max=8.86)
    assert all(uart.receive(line, 115200) == EVERY_BYTE for line in lines)


def test_a_wrong_clock_shows_as_a_framing_error():
    with pytest.raises(uart.FramingError):
        uart.receive(uart.transmit(b"\x00", 115200, clock_hz=40_000_000), 115200)
