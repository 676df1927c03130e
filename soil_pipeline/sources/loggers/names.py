"""What a column's name says: its channel, unit and depth, or its part in the time."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from soil_pipeline.channels import CHANNELS
from soil_pipeline.sources.loggers.units import unit_of

_TEMPERATURE = "t(emp(eratur(e)?)?)?"
# Names are matched in lower case, without spaces or punctuation.
_CHANNEL_NAMES = {
    "t_soil": f"(soil|ground|boden){_TEMPERATURE}c?|{_TEMPERATURE}soil|ts|stemp",
    "theta_soil": "(soil)?(vwc|swc|vsm)(soil)?|theta(soil|v)?|sm|bodenfeuchte"
    "|(vol|volumetric)?(soil)?(vol|volumetric)?(moist(ure)?(content)?|watercontent)",
    "t_air": f"(air|luft){_TEMPERATURE}c?|{_TEMPERATURE}air|ta",
    "ssrd": "ssrd|swin|swdown|ghi|slr(fd)?|(solar|global|shortwave)(rad(iation)?|irradiance)",
    "precip": "precip(itation)?|prcp|rain(fall)?|niederschlag",
    "flux": "(soil)?(co2)?(c)?(ef)?flux(co2)?|fco2(dry)?|(exp|lin)flux|soilresp(iration)?|respiration|rsoil|rs",
}
_ROLES = {
    "site": "site(id|name|code)?",
    "port": "(port|plot|collar|chamber|ring)(id|no|nr|number|name)?",
    "stamp": "(measurement|sample|sampling|start|local|obs)?(date(and)?)?time(stamps?)?(start|local|initialvalue)?"
    "|tmstamp|dateiv|(datum)?(uhr)?zeit(stempel)?",
    "end": "(date)?time(stamp)?end|end(date)?time",
    "date": "(measurement|sample|sampling|start|local|obs)?date|datum",
    "hour": "hours?|hhmm|timeofday|clock(time)?",
    **{part: part for part in ("year", "month", "day", "doy", "minute")},
}
TIME_ROLES = ("stamp", "end", "date", "year")
_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_DEPTH = re.compile(r"(\d+(?:\.\d+)?)[ _]?(cm|in|inch|(?<=\.\d)m|(?<=\.\d\d)m|(?<=\.\d\d )m)(?![a-z\d^]|[-+−]\d)")
_CM = {"cm": 1.0, "m": 100.0, "in": 2.54, "inch": 2.54}
_ZONE = re.compile(r"(?<![a-z])(?:utc|gmt)(?: ?[-+−]\d\d?(?::?\d\d)?)?(?![a-z])", re.IGNORECASE)
_FILLER = re.compile(
    r"avg|mean|average|tot|total|sum|smp|initial|value|at|depth|2m|(port|probe|sensor|plot|collar|chamber)\d*"
)


class Name(NamedTuple):
    channel: str
    unit: str
    depth_cm: float | None = None
    indices: tuple[int, ...] = ()


def role_of(name: str) -> str | None:
    """`site`, `port`, or the column's part in the time."""
    plain = "".join(_words(_ZONE.sub("", _BRACKETS.sub("", _lower(name)))))
    return next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, plain)), None)


def zone_in(text: str) -> str | None:
    """The zone that a heading like `Date Time, GMT-05:00` states."""
    match = _ZONE.search(text)
    return match[0] if match else None


def understand(name: str, unit: str, aliases: Mapping[str, str]) -> Name | None:
    """The channel that a column holds, if every word of its name is accounted for. `unit` is from a row of units."""
    text = _lower(name)
    depth = _DEPTH.search(text)
    depth_cm = float(depth[1]) * _CM[depth[2]] if depth else None
    text = _DEPTH.sub(" ", text)
    asides = [aside.strip(" ,@") for aside in _BRACKETS.findall(text) if "s/n" not in aside]
    indices = [int(number) for aside in asides if re.fullmatch(r"[\d, ]+", aside) for number in _words(aside)]
    stated = [unit.strip("()[] "), *(aside for aside in asides if not re.fullmatch(r"[\d, ]+|depth", aside))]
    unit = next((each for each in stated if each.lower() not in ("", "-", "#", "1", "unitless", "na")), "")
    words = [word for word in _words(_BRACKETS.sub(" ", text)) if not _FILLER.fullmatch(word)]
    for channel, number, rest in _spans(words, aliases):
        while rest and rest[0].isdecimal():
            number.append(int(rest.pop(0)))
        while rest and rest[-1].isdecimal() and not unit_of(channel, "".join(rest)):
            number.append(int(rest.pop()))
        if rest and not unit_of(channel, "".join(rest)):
            continue
        if words == ["rs"] and not unit_of(channel, unit):
            return None  # To a weather station, Rs is sunlight.
        return Name(channel, unit or " ".join(rest), depth_cm, (*number, *indices))
    return None


def _spans(words: list[str], aliases: Mapping[str, str]) -> Iterator[tuple[str, list[int], list[str]]]:
    """Each run of words that names a channel, longest first, with the number that ends it and the other words."""
    patterns = {name: name.replace("_", "") for name in CHANNELS} | _CHANNEL_NAMES
    for length in range(min(len(words), 5), 0, -1):
        for start in range(len(words) - length + 1):
            run = "".join(words[start : start + length])
            for channel, pattern in (*patterns.items(), *aliases.items()):
                if match := re.fullmatch(f"(?:{pattern})(?P<number>\\d*)", run):
                    if match["number"] and words[start + length - 1].isdecimal():
                        continue  # A shorter run leaves the numbers of TS_1_2_1 apart.
                    number = [int(match["number"])] if match["number"] else []
                    yield channel, number, words[:start] + words[start + length :]


def _lower(name: str) -> str:
    return unicodedata.normalize("NFKC", name[:200]).lower()


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+|%", text)
