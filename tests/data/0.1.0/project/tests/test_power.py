import os
import time

import pytest


def test_rails(ct_result):
    ct_result.device(serial="A1")
    ct_result.metrics["boots"] = 2
    ct_result.attach("uart.txt")
    ct_result.measure("ripple", [10, 30, 20], unit="mV", max=50)
    ct_result.measure("vcc", float(os.environ.get("BOARD_VCC", 3.3)), unit="V", min=3.2, max=3.4)


def test_soak(ct_result):
    ct_result.measure("idle", 11.5, unit="mA", max=20)
    while os.path.exists("wait"):
        open("waiting", "w").close()
        time.sleep(0.1)


def test_probe():
    pytest.skip("no probe")
