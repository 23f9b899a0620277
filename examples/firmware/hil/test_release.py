"""What the `release` plan adds: conditions, power cycles, a known failure and a question."""

import time

import pytest

pytestmark = pytest.mark.hil


@pytest.mark.verifies("REQ-TEMP-1")
def test_reading(uart, ct_params, ct_result):
    """The test plays the sensor and the converter, which has 10 or 12 bits."""
    ambient, step = ct_params["ambient"], 2 ** (12 - ct_params["adc_bits"])
    code = round((ambient + 50) * 4095 / 330 / step) * step
    ct_result.measure("error", int(uart.ask(f"TEMP {code}")) / 1000 - ambient, unit="°C", min=-0.2, max=0.2)


@pytest.mark.verifies("REQ-BOOT-1")
def test_boot(request, ct_result):
    start = time.perf_counter()
    request.getfixturevalue("uart")
    ct_result.measure("boot_time", (time.perf_counter() - start) * 1000, unit="ms", max=20_000)


@pytest.mark.verifies("REQ-UART-2")
def test_crlf(uart):
    assert uart.ask("TEMP 0\r") == "-50000"


@pytest.mark.verifies("REQ-LABEL-1")
def test_label(uart, ct_result):
    assert ct_result.ask(f"Does the label read '{uart.ask('ID')}'?", choices=["yes", "no"]) == "yes"
