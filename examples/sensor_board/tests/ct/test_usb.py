import pytest
from board import usb

PATTERNS = {"zeros": bytes(4096), "counting": bytes(range(256)) * 16, "ones": b"\xff" * 4096}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_loopback(pattern, ct_result):
    endpoint, data = usb.Loopback(), PATTERNS[pattern]
    assert endpoint.echo(data) == data
    ct_result.metrics["packets"] = endpoint.packets
    ct_result.measure("throughput", round(len(data) / endpoint.bus_seconds / 1000, 1), unit="kB/s", min=500)


def test_every_flipped_bit_is_noticed():
    wire = usb.encode(b"23.5 C")
    for place in range(len(wire)):
        with pytest.raises(usb.CrcError):
            usb.decode([bit ^ (index == place) for index, bit in enumerate(wire)])
