import binascii
import time

import pytest

pytestmark = pytest.mark.hil


def test_identity(uart, ct_result):
    product, version = uart.ask("ID").split()
    ct_result.device(product=product, firmware=version, build_id=uart.ask("BUILD"))
    assert product == "thermometer"


def test_temperature_accuracy(uart, ct_result):
    codes = list(range(0, 4096, 195))
    errors = [int(uart.ask(f"TEMP {code}")) / 1000 - (code * 330 / 4095 - 50) for code in codes]
    ct_result.measure("conversion_error", errors, unit="°C", min=-0.01, max=0.01, x=codes, x_name="ADC code")


def test_recovers_from_a_line_that_is_too_long(uart):
    assert uart.ask("CRC " + "x" * 200) == "ERROR"
    assert uart.ask("TEMP 0") == "-50000"


def test_crc(uart, ct_result):
    text = "The quick brown fox"
    start = time.perf_counter()
    reply = uart.ask(f"CRC {text}")
    ct_result.measure("round_trip", (time.perf_counter() - start) * 1000, unit="ms")
    assert int(reply) == binascii.crc_hqx(text.encode(), 0xFFFF)
