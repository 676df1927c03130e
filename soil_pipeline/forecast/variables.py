"""The forecast variables that we use, in every spelling, and how they become our channels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Variable(NamedTuple):
    """As channels, `precip` is in mm per hour and `ssrd` in W/m²: means over the `hours` before each lead."""

    channel: str
    unit: str
    convert: Callable[[np.ndarray], np.ndarray]
    hours: int = 0


def _kelvin(channel: str) -> Variable:
    return Variable(channel, "K", lambda kelvin: kelvin - 273.15)


def _rain(hours: int) -> Variable:
    return Variable("precip", "m", lambda metres: np.maximum(metres, 0) * (1000 / hours), hours)


def _sunlight(hours: int) -> Variable:
    return Variable("ssrd", "J/m²", lambda joules: np.maximum(joules, 0) / (3600 * hours), hours)


_PERIODS = (6, 1, 3, 12, 24)  # Hours.
# Of a channel's spellings, the first that a file has is read.
VARIABLES = {
    "t2m": _kelvin("t_air"),
    "t2m0": _kelvin("t_air"),
    "tp06": _rain(6),
    "tp6": Variable("precip", "ln(1 + m / 1e-8)", lambda log: np.expm1(np.maximum(log, 0)) * (1e-5 / 6), 6),
    "tp1h": _rain(1),
    "tp03": _rain(3),
    "tp12": _rain(12),
    "tp24": _rain(24),
    "stl1": _kelvin("t_soil"),
    "swvl1": Variable("theta_soil", "m³/m³", lambda fraction: np.maximum(fraction, 0)),
    "ssrd06": _sunlight(6),
    "ssrd1h": _sunlight(1),
    **{f"tp:sum:{hours}h": _rain(hours) for hours in _PERIODS},
    **{f"ssrd:sum:{hours}h": _sunlight(hours) for hours in _PERIODS},
}


def plain_ssrd(unit: str, step_hours: int) -> Variable:
    """`ssrd` does not name its period. It covers the time since the previous lead."""
    return Variable("ssrd", unit, np.asarray, step_hours) if unit.startswith("W") else _sunlight(step_hours)


def spellings(channel: str) -> list[str]:
    return [name for name, variable in VARIABLES.items() if variable.channel == channel]
