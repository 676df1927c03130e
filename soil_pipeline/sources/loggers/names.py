"""What a column's name says of its values: their channel, unit and depth."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from soil_pipeline.channels import CHANNELS
from soil_pipeline.config.inbox import DAILY_EXTREMES
from soil_pipeline.sources.loggers.units import masses_of, unit_of

SOIL_CHANNELS = ("t_soil", "theta_soil")
# Columns of a daily table that give `t_air`. A bare "temperature" is the air's only beside the other two.
LOWEST, HIGHEST, BARE_TEMPERATURE = EXTREMES = (*DAILY_EXTREMES, "temperature")

_T = "t(emp(eratur(e|a)?)?)?"
# Names are matched in lower case, without spaces or punctuation.
_SPELLINGS = {name: name.replace("_", "") for name in CHANNELS} | {
    "t_soil": f"(soil|ground|boden){_T}c?|{_T}(soil|boden)|ts|stemp|soilpt",
    "theta_soil": "(soil)?(vwc|swc|vsm)(soil)?|theta(soil|v)?|sm|bodenfeuchte|msoil|soilpm"
    "|(vol|volumetric)?(soil)?(vol|volumetric)?(moist(ure)?(content)?|watercontent)",
    "t_air": f"(air|luft){_T}c?|{_T}air|ta",
    "ssrd": "ssrd|swin|swdown|ghi|slr(fd)?|(solar|global|shortwave)(rad(iation)?|irradiance)",
    "precip": "precip(itation)?|prcp|ppt|p?rain(fall)?(amount)?|niederschlag",
    "flux": "(soil)?(co2|carbon)?(c)?(ef)?flux(co2)?(lin|linear|exp)?|fco2(dry)?(lin|exp)?|(exp|lin|linear)flux"
    "|soilresp(iration)?(rate)?|respiration|rsoil|bodenatmung|rs|sr|co2c?(emissions?)?",
    LOWEST: f"min(imum)?(air)?{_T}(air)?|(air)?{_T}c?(air)?min(imum)?|tamin|tn",
    HIGHEST: f"max(imum)?(air)?{_T}(air)?|(air)?{_T}c?(air)?max(imum)?|tamax|tx",
    BARE_TEMPERATURE: f"{_T}(avg|mean)?|tg",
}
_PATTERNS = {channel: re.compile(f"(?P<stem>{pattern})(?P<number>\\d*)") for channel, pattern in _SPELLINGS.items()}
_ONLY_WITH_A_UNIT = re.compile("rs|sr|co2c?(emissions?)?")  # To a weather station, Rs is sunlight.
BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_NUMBER = r"\d+(?:[.,]\d+)?"
_DEPTH = re.compile(  # Not the 2 of CO2, nor the 3 of m3.
    rf"(?<!co)(?<![m\d])(?:(?P<top>{_NUMBER})[ _]?(?:-|–|to)[ _]?|(?P<zero>0)_)?(?P<bottom>{_NUMBER})[ _]?"
    r"(?P<unit>cm|mm|m|inch(?:es)?|in)(?![a-z\d^]|[-+−]\d)"
)
CENTIMETRES = {"cm": 1.0, "mm": 0.1, "m": 100.0, "in": 2.54, "inch": 2.54, "inches": 2.54}
SCREEN_HEIGHT_CM = 200
_PLACE = re.compile(r"(?<![a-z])(port|probe|sensor|plot|collar|chamber|ring)[ _#]?(\d+)(?!\d)")
_FILLER = re.compile("avg|mean|average|tot|total|sum|smp|initial|value|iv|daily|at|depth|port|probe|sensor|plot|collar")
OTHER_GAS = re.compile(r"(?<![a-z])f?(ch4|n2o|h2o|nh3|methane|nitrous|nee|gpp)(?![a-z\d])")
_OTHER_QUANTITY = re.compile(r"\b(max|maximum|minimum|sd|se|std|stdev|gravimetric|wfps|cumulative)\b")


class Name(NamedTuple):
    channel: str
    unit: str
    stem: str  # The words that name the channel.
    depth_cm: float | None = None  # For the air, the height.
    indices: tuple[int, ...] = ()
    place: tuple[str, str] = ("", "")  # Like ("collar", "3") or ("port", "1").


@lru_cache(4096)
def understand(name: str, unit: str = "") -> Name | None:
    """The channel that a column holds, if every word of its name is accounted for. `unit` is from a row of units."""
    text = lower(name)
    place = _PLACE.search(text := re.sub(r"\([^()]*s/n[^()]*\)", " ", text))
    text = _PLACE.sub(" ", text)
    found = _understood(_DEPTH.sub(" ", text), unit)
    if found and found.channel not in ("flux", "precip", "ssrd"):
        found = found._replace(depth_cm=depth_in(text))
    else:  # The 1 of rain_1_mm is no depth.
        found = _understood(text, unit)
    if found and found.channel == BARE_TEMPERATURE and found.depth_cm == SCREEN_HEIGHT_CM:
        found = found._replace(channel="t_air")
    if found and place:
        in_a_chamber = place[1] == "chamber" and quantity_of(found.channel) == "t_air"
        return None if in_a_chamber else found._replace(place=(place[1], place[2]))
    return found


def depth_in(text: str) -> float | None:
    """In cm: the depth that a text like `5 cm` states, or the middle of a layer like `0-10cm`."""
    if not (match := _DEPTH.search(lower(text))):
        return None
    ends = [float(end.replace(",", ".")) for end in match.group("top", "zero", "bottom") if end]
    return sum(ends) / len(ends) * CENTIMETRES[match["unit"]]


def quantity_of(channel: str) -> str:
    return "t_air" if channel in EXTREMES else channel


def _understood(text: str, unit: str) -> Name | None:
    asides = [aside.strip(" ,@") for aside in BRACKETS.findall(text)]
    if any(_OTHER_QUANTITY.search(aside) for aside in asides):
        return None
    indices = [int(number) for aside in asides if re.fullmatch(r"[\d, ]+", aside) for number in words(aside)]
    stated = [unit.strip("()[] "), *(aside for aside in asides if not re.fullmatch(r"[\d, ]+|depth", aside))]
    stated = [each for each in stated if each.lower() not in ("", "-", "#", "1", "unitless", "na", "co2")]
    for channel, stem, numbers, rest in _spans([w for w in words(BRACKETS.sub(" ", text)) if not _FILLER.fullmatch(w)]):
        while rest and rest[0].isdecimal():
            numbers.append(int(rest.pop(0)))
        while rest and rest[-1].isdecimal() and not _is_unit(channel, " ".join(rest)):
            numbers.append(int(rest.pop()))
        if rest and not _is_unit(channel, " ".join(rest)):
            continue
        units = [*stated, " ".join(rest)]
        unit = next((each for each in units if _is_unit(channel, each)), units[0])
        if channel == "flux":
            if _is_another_flux(text, stem, unit):
                return None
            if masses_of(unit) and re.search("co2c|carbon|c(ef)?flux", stem):
                unit = masses_of(unit)[1]
        return Name(channel, unit, stem, None, (*numbers, *indices))
    return None


def _is_unit(channel: str, text: str) -> bool:
    return bool(unit_of(quantity_of(channel), text) or (channel == "flux" and masses_of(text)))


def _is_another_flux(name: str, stem: str, unit: str) -> bool:
    if OTHER_GAS.search(f"{name} {lower(unit)}") or unit_of("ssrd", unit) or re.match("pp[mb]", lower(unit)):
        return True
    return bool(_ONLY_WITH_A_UNIT.fullmatch(stem)) and not _is_unit("flux", unit)


def _spans(words: list[str]) -> Iterator[tuple[str, str, list[int], list[str]]]:
    """Each run of words that names a channel, longest first, with the number that ends it and the other words."""
    for length in range(min(len(words), 5), 0, -1):
        for start in range(len(words) - length + 1):
            run = "".join(words[start : start + length])
            for channel, pattern in _PATTERNS.items():
                if match := pattern.fullmatch(run):
                    if match["number"] and words[start + length - 1].isdecimal():
                        continue  # A shorter run leaves the numbers of TS_1_2_1 apart.
                    number = [int(match["number"])] if match["number"] else []
                    yield channel, match["stem"], number, words[:start] + words[start + length :]


def lower(name: str) -> str:
    return unicodedata.normalize("NFKC", name[:200]).lower()


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+|%", text)
