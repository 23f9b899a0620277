"""The temperature input: a 10 kOhm NTC below a 10 kOhm resistor, read by a 12-bit ADC."""

import math

FULL_SCALE = 4096
BETA_KELVIN = 3950
ZERO_CELSIUS = 273.15
NOMINAL_KELVIN = ZERO_CELSIUS + 25


def celsius(reading: int) -> float:
    if not 0 < reading < FULL_SCALE - 1:
        raise ValueError(f"a reading of {reading} means that the sensor is shorted or open")
    relative_resistance = reading / (FULL_SCALE - reading)
    return 1 / (1 / NOMINAL_KELVIN + math.log(relative_resistance) / BETA_KELVIN) - ZERO_CELSIUS
