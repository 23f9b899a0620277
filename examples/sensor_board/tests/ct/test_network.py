import statistics

import pytest
from board.network import Link

PAYLOAD = bytes(range(256))


def test_round_trip_time(ct_result):
    link, times = Link(), []
    for _ in range(100):
        before = link.seconds
        assert link.echo(PAYLOAD) == PAYLOAD
        times.append(round((link.seconds - before) * 1000, 4))
    ct_result.statistics["median_ms"] = statistics.median(times)
    ct_result.measure("round_trip", times, unit="ms", max=0.7)


def test_retries_hide_a_noisy_cable(ct_result):
    link = Link(bit_error_rate=1e-5)
    assert all(link.echo(PAYLOAD) == PAYLOAD for _ in range(500))
    ct_result.measure("retries", link.retries, min=1, max=40)


def test_a_broken_cable_times_out():
    with pytest.raises(TimeoutError):
        Link(bit_error_rate=0.5).echo(PAYLOAD)
