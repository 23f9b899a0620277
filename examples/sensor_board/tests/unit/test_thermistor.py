import pytest
from board.thermistor import celsius


@pytest.mark.parametrize(("reading", "expected"), [(3157, 0), (2048, 25), (1082, 50)])
def test_known_points(reading, expected):
    assert celsius(reading) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("reading", [0, 4095])
def test_a_shorted_or_open_sensor_gives_no_temperature(reading):
    with pytest.raises(ValueError, match="shorted or open"):
        celsius(reading)
