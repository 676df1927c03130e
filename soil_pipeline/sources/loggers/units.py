"""The units that each channel is measured in, and whether values can be in them."""

import re
import unicodedata
from typing import Any, Literal, NamedTuple

import numpy as np

from soil_pipeline.channels import CHANNELS


class Unit(NamedTuple):
    """A value times `scale`, plus `offset`, is in the channel's own unit, once it is multiplied by `times`."""

    scale: float = 1.0
    offset: float = 0.0
    times: Literal["seconds", "1/seconds", "grams of soil"] | None = None  # In the row's interval, or under a m².

    def applied_to(self, values: Any) -> Any:
        return values if self == Unit() else values * self.scale + self.offset


FAHRENHEIT, PERCENT = Unit(5 / 9, -160 / 9), Unit(0.01)
_GRAMS_PER_MOLE = {"co2": 44.009, "c": 12.011, "co2c": 12.011, "cco2": 12.011}
_MICROS = {"n": 1e-3, "u": 1.0, "micro": 1.0, "m": 1e3, "": 1e6, "k": 1e9, "mega": 1e12}
_SQUARE_METRES = {"m2": 1.0, "centim2": 1e-4, "ha": 1e4}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "y": 365.25 * 86400, "a": 365.25 * 86400}
_FLUX = re.compile(
    r"(?P<prefix>n|u|micro|mega|m|k|)(?P<amount>mol|g)(?:e?s(?=co2|m2))?(?P<of>co2c|cco2|co2|c|)"
    r"(?=.*?(?P<area>centim2|m2|ha))(?:(?P=area)1?)?"
    r"(?P<time>s|sec|second|min|h|hr|hour|d|day|y|yr|year|a)1?(?:(?P=area)1?)?"
)
# By the channel's own unit. Spellings are matched without spaces, signs or slashes.
_SPELLINGS = {
    "°C": {"o?c|celsius": Unit(), "o?f|fahrenheit": FAHRENHEIT, "k|kelvin": Unit(1, -273.15), "01c": Unit(0.1)},
    "m³/m³": {"(c?m3){2}|vv|volvol|frac(tion)?": Unit(), "(vol)?(%|pct|cent)(vol|vv|vwc)?": PERCENT},
    "W/m²": {
        "w(atts?)?(m2|meter2)?": Unit(),
        "kw(m2)?": Unit(1000),
        "mjm2d(ay)?1?": Unit(1e6 / 86400),
        "kwhr?m2d(ay)?1?": Unit(1000 / 24),
        "mjm2": Unit(1e6, times="1/seconds"),
        "whm2": Unit(3600, times="1/seconds"),
    },
    "mm": {
        "mm(step)?|millimet(re|er)s?": Unit(),
        "01mm": Unit(0.1),
        "cm": Unit(10),
        "m": Unit(1000),
        "in(ch|ches)?": Unit(25.4),
        "mmh(r|our)?1?": Unit(1 / 3600, times="seconds"),
        "mmd(ay)?1?": Unit(1 / 86400, times="seconds"),
    },
    "g C/m²": {
        "gc?m2": Unit(),
        "kgc?m2": Unit(1000),
        "kgc?ha1?": Unit(0.1),
        "(t|mg)c?ha1?": Unit(100),
        "(mgc?kg|ugc?g)1?(dry)?(soil)?1?|ppm": Unit(1e-6, times="grams of soil"),
        "(gc?kg|mgc?g)1?(dry)?(soil)?1?": Unit(1e-3, times="grams of soil"),
        "%c?|pct": Unit(1e-2, times="grams of soil"),
    },
}
# The units that are mistaken for one another, and the range in which the middle of a site's readings lies.
_TEMPERATURES = ("°C", "°F", "K")
_RIVALS = {
    "t_soil": (_TEMPERATURES, -45, 45),
    "t_air": (_TEMPERATURES, -60, 48),
    "theta_soil": (("m³/m³", "%"), -0.05, 1),
    "flux": (("µmol m-2 s-1", "mg CO2 m-2 h-1", "mg C m-2 h-1"), -5, 40),
}
_LEAST_PERCENT = 3  # A failed moisture probe reads a little over 1. That is not dry soil in percent.


def unit_of(channel: str, text: str) -> Unit | None:
    """The unit that the text spells, if the channel can be in it."""
    if channel != "flux":
        spellings = _SPELLINGS[CHANNELS[channel].unit]
        return next((unit for spelling, unit in spellings.items() if re.fullmatch(spelling, _plain(text))), None)
    match = _flux_parts(text)
    if not match or (match["amount"] == "g" and not match["of"]):  # A mass must say whether it is of CO₂ or of C.
        return None
    grams = _GRAMS_PER_MOLE[match["of"]] if match["amount"] == "g" else 1
    return Unit(_MICROS[match["prefix"]] / grams / _SQUARE_METRES[match["area"]] / _SECONDS[match["time"][0]])


def masses_of(text: str) -> list[str]:
    """For a flux in grams that does not say of what: the same unit as CO₂, and as carbon."""
    match = _flux_parts(text)
    if not match or match["amount"] != "g" or match["of"]:
        return []
    prefix, area = match["prefix"].replace("mega", "M"), {"m2": "m-2", "centim2": "cm-2", "ha": "ha-1"}[match["area"]]
    return [f"{prefix}g {of} {area} {match['time']}-1" for of in ("CO2", "C")]


def _flux_parts(text: str) -> re.Match[str] | None:
    plain = _plain(re.sub(r"(?<![a-zA-Z])cm", "centim", text))  # Else mg cm-2 would read as mg C m-2.
    return _FLUX.fullmatch(re.sub(r"^(mg|t|tonnes?)(?=(co2|c)*ha)", "megag", plain))


def _plain(text: str) -> str:
    lower = unicodedata.normalize("NFKC", text).lower()
    # A micro sign that was saved in another encoding arrives as the replacement character.
    return re.sub(r"\+1|per|deg(rees?)?|[^a-z\d%]", "", re.sub(r"[μ\ufffd](?=mol|g)", "u", lower))


def usual_units(channel: str) -> tuple[str, ...]:
    return _RIVALS[channel][0] if channel in _RIVALS else (CHANNELS[channel].unit,)


def is_percent(moisture: np.ndarray) -> bool:
    """Whether more of the values make sense as percent than as fractions."""
    percent, fractions = (moisture >= _LEAST_PERCENT) & (moisture <= 100), (moisture > 0) & (moisture <= 1)
    return bool(percent.sum() > fractions.sum()) and not _is_error_code(moisture)


def likelier_units(channel: str, unit: Unit, values: np.ndarray, months: np.ndarray) -> list[str]:
    """The usual units that fit one probe's values, if `unit` does not. None fits a dead probe's."""
    if channel not in _RIVALS or fits(channel, unit, values, months) or _is_error_code(values):
        return []
    rivals = [name for name in usual_units(channel) if fits(channel, unit_of(channel, name) or unit, values, months)]
    return [name for name in rivals if name != "%" or is_percent(values)]


def _is_error_code(values: np.ndarray) -> bool:
    """Whether a probe gives nothing but a code of failure that could pass for °F or for percent."""
    return len(values) > 1 and np.ptp(values) == 0 and values[0] in (85, 99, 99.9, 99.99, 100)


def fits(channel: str, unit: Unit, values: np.ndarray, months: np.ndarray) -> bool:
    if channel not in _RIVALS:
        return True
    _, low, high = _RIVALS[channel]
    middle = np.median(values)
    if unit == PERCENT and middle > 0 and np.quantile(values, 0.9) <= 1:
        return False
    summer = values[(months >= 6) & (months <= 9)]
    if unit == FAHRENHEIT and len(summer) and np.median(summer) < 28:
        return False
    return bool(low <= unit.applied_to(middle) <= high)
