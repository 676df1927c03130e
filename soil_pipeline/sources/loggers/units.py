"""The units that each channel is measured in, and whether values can be in them."""

import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np

from soil_pipeline.channels import CHANNELS


class Unit(NamedTuple):
    """A value times `scale`, plus `offset`, is in the channel's own unit."""

    scale: float = 1.0
    offset: float = 0.0

    def applied_to(self, values: Any) -> Any:
        return values if self == Unit() else values * self.scale + self.offset


FAHRENHEIT, PERCENT = Unit(5 / 9, -160 / 9), Unit(0.01)
_GRAMS_PER_MOLE = {"co2": 44.009, "c": 12.011, "co2c": 12.011, "cco2": 12.011}
_PREFIXES = {"n": 1e-3, "u": 1.0, "micro": 1.0, "m": 1e3, "": 1e6}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_FLUX = re.compile(
    r"(?P<prefix>n|u|micro|m|)(?P<amount>mol|g)(?:e?s(?=co2|m2))?(?P<of>co2c|cco2|co2|c|)"
    r"(?=.*m2)(?:m2)?(?P<time>s|sec|second|min|h|hr|hour|d|day)1?(?:m2)?"
)
# By the channel's own unit. Spellings are matched without spaces, signs or slashes.
_SPELLINGS = {
    "°C": {"o?c|celsius": Unit(), "o?f|fahrenheit": FAHRENHEIT, "k|kelvin": Unit(1, -273.15)},
    "m³/m³": {"(c?m3){2}|vv|volvol|frac(tion)?": Unit(), "(vol)?(%|pct|cent)(vol|vv|vwc)?": PERCENT},
    "W/m²": {"w(atts?)?(m2|meter2)?": Unit(), "kw(m2)?": Unit(1000)},
    "mm": {"mm(step)?": Unit(), "cm": Unit(10), "m": Unit(1000), "in(ch|ches)?": Unit(25.4)},
    "g C/m²": {"gc?m2": Unit(), "kgc?m2": Unit(1000), "tc?ha1?": Unit(100)},
}
# The units that are mistaken for one another, and the range in which the middle of a site's readings lies.
_TEMPERATURES = ("°C", "°F", "K")
_RIVALS = {
    "t_soil": (_TEMPERATURES, -45, 45),
    "t_air": (_TEMPERATURES, -60, 45),
    "theta_soil": (("m³/m³", "%"), -0.05, 1),
    "flux": (("µmol m-2 s-1", "mg CO2 m-2 h-1", "mg C m-2 h-1"), -5, 40),
}


def unit_of(channel: str, text: str) -> Unit | None:
    """The unit that the text spells, if the channel can be in it."""
    plain = unicodedata.normalize("NFKC", text).lower()
    # A micro sign that was saved in another encoding arrives as the replacement character.
    plain = re.sub(r"[μ\ufffd](?=mol|g)", "u", plain)
    plain = re.sub(r"\+1|per|deg(rees?)?|[^a-z\d%]", "", plain)
    if channel == "flux":
        return _flux_unit(plain)
    spellings = _SPELLINGS[CHANNELS[channel].unit]
    return next((unit for spelling, unit in spellings.items() if re.fullmatch(spelling, plain)), None)


def _flux_unit(plain: str) -> Unit | None:
    """A mass must say whether it is of CO₂ or of carbon."""
    match = _FLUX.fullmatch(plain)
    if not match or (match["amount"] == "g" and not match["of"]):
        return None
    grams = _GRAMS_PER_MOLE[match["of"]] if match["amount"] == "g" else 1
    return Unit(_PREFIXES[match["prefix"]] / grams / _SECONDS[match["time"][0]])


def usual_units(channel: str) -> tuple[str, ...]:
    return _RIVALS[channel][0] if channel in _RIVALS else (CHANNELS[channel].unit,)


def likelier_units(channel: str, unit: Unit, values: np.ndarray, months: np.ndarray) -> list[str]:
    """The usual units that fit one site's values, if `unit` does not. None fits a dead probe's."""
    if channel not in _RIVALS or not len(values) or _fits(channel, unit, values, months):
        return []
    return [name for name in usual_units(channel) if _fits(channel, unit_of(channel, name) or unit, values, months)]


def _fits(channel: str, unit: Unit, values: np.ndarray, months: np.ndarray) -> bool:
    _, low, high = _RIVALS[channel]
    middle = np.median(values)
    if unit == PERCENT and middle > 0 and np.quantile(values, 0.9) <= 1:
        return False
    summer = values[(months >= 6) & (months <= 9)]
    if unit == FAHRENHEIT and len(summer) and np.median(summer) < 28:
        return False
    return bool(low <= unit.applied_to(middle) <= high)
