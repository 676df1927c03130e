"""What a column's name says about it."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

# Our spelling of the LUCAS columns, and those of the 2009, 2015 and 2018 files where they differ by more than case
# and punctuation.
LUCAS_SPELLINGS = {
    "point_id": (),
    "lat": ("GPS_LAT", "TH_LAT", "latitude"),
    "lon": ("GPS_LONG", "TH_LONG", "long", "longitude"),
    "elevation": ("Elev",),
    "coarse": (),
    "clay": (),
    "silt": (),
    "sand": (),
    "pH_H2O": ("pH_in_H2O", "pH_H20"),
    "pH_CaCl2": ("pH_in_CaCl2",),
    "LC1": ("LC",),
    "LU1": ("LU",),
}
TEXTURE = ("clay|ton|argile|arcilla|argila", "silt|schluff|limon|limo|silte", "sand|sable|arena|areia")

_THING = "site|plot|profile|pedon|point|location|station|core|pit"
_SITE = f"({_THING}) ?(id|code|name|key|no|nr|number)?"
_RECORD_NAME = (
    rf"{_SITE}|(sample|lab|row|object|record) ?(id|code|name|no|nr|num|number)?|fid|index( level \d)?|no|nr|unnamed.*"
)
_REGION = r"country|state|province|county|district|municipality|nuts\d?|fips|zip|postcode|estado|municipio|uf|pais"
_PLACE = rf"{_REGION}|^region|coords?|elevation|elev|altitude|lat|latitude|lon|lng|longitude|northing|easting"
_TIME = "year|month|day|doy|date|ano|jahr|annee"
_DEPTH = r"depth|top|bottom|bot|upper|lower|hzdep[tb]|^from|^to|profund\w*|prof|profondeur|tiefe"
_CLIMATE = r"mat|map|temp|temperature|precip|precipitation|rain|rainfall|aridity|pet|bio\d+|slope|aspect|ndvi"
_REMARK = r"(.* )?(notes?|comments?|remarks?|date|file|url)( .*)?"
_AMOUNT = r"(.* )?(carbono?|c|s?oc|toc|s?om|nitrogen|n|clay|silt|sand|density|bd|e?cec|phosphorus|p|potassium|k)( .*)?"
_CHANGE = r"(.* )?(delta|d13|13|15|d15|change|diff|flux|balance|log|ln|z)( .*)?"


def words(name: str) -> str:
    """`Bulk.Density_ovenDry` as `bulk density oven dry`."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def _bare(name: str) -> str:
    return words(name).replace(" ", "")


_OUR_SPELLING = {_bare(theirs): ours for ours, others in LUCAS_SPELLINGS.items() for theirs in (ours, *others)}


def usual_spelling(name: str) -> str:
    return _OUR_SPELLING.get(_bare(name), name)


def match_columns(names: Iterable[str], columns: Iterable[str]) -> dict[str, str]:
    """The column for each name that has one: spelled the same, or else differing in case, marks or LUCAS's year."""
    names, present = list(names), dict.fromkeys(columns)
    wanted = set(names)
    spare = {_bare(usual_spelling(column)): column for column in present if column not in wanted}
    found = {name: name if name in present else spare.pop(_bare(usual_spelling(name)), None) for name in names}
    return {name: column for name, column in found.items() if column is not None}


def is_record_name(name: str) -> bool:
    """Whether it names a site, a sample or a row."""
    return bool(re.fullmatch(_RECORD_NAME, words(name)))


def is_key(name: str) -> bool:
    """Whether it holds codes: of records, as `smp_id` does, or of classes, as `state_id` does."""
    return has_word(name, "id|uid|uuid|key")


def is_region(name: str) -> bool:
    return has_word(name, _REGION) and not is_measure(name)


def is_ph(name: str) -> bool:
    return has_word(name, "ph") or name.startswith("pH")


def is_measure(name: str) -> bool:
    """As `clay_top` and `rain_mm_year` are, though they hold a word for a depth or a time."""
    return is_amount(name) or is_ph(name) or has_word(name, f"{_CLIMATE}|ha|per|kg|pct|limit")


def context_columns(columns: Iterable[str]) -> list[str]:
    """Places, dates, depths and codes. They say where and when a sample was taken, which its soil cannot tell."""
    columns = list(columns)
    axes = coordinate_columns(columns)
    return [
        name
        for name in columns
        if name in axes or is_key(name) or (has_word(name, f"{_PLACE}|{_TIME}|{_DEPTH}") and not is_measure(name))
    ]


def laboratory_columns(columns: Sequence[str], candidates: np.ndarray) -> np.ndarray:
    """Which of the candidates are neither context, nor climate and terrain."""
    context = set(context_columns(columns))
    return candidates & np.array([name not in context and not has_word(name, _CLIMATE) for name in columns])


def is_remark(name: str) -> bool:
    return bool(re.fullmatch(_REMARK, words(name)))


def is_amount(name: str) -> bool:
    """Whether the quantity cannot be negative, even if a laboratory's subtraction made it so."""
    return bool(re.fullmatch(_AMOUNT, words(name))) and not re.fullmatch(_CHANGE, words(name))


def has_word(name: str, choices: str) -> bool:
    return bool(re.search(rf"\b({choices})\b", words(name)))


def site_column(columns: Iterable[str]) -> str | None:
    """The column that names the widest kind of place: a site before a plot, a plot before a profile."""
    named = [(match[1], column) for column in columns if (match := re.fullmatch(_SITE, words(column)))]
    return min(named, key=lambda pair: _THING.index(pair[0]))[1] if named else None


def coordinate_columns(columns: Iterable[str]) -> list[str]:
    """Latitude and longitude, or northing and easting, or nothing."""
    columns = list(columns)
    for axes in (
        ("lat|latitude", "lon|long|lng|longitude"),
        ("northing|^y$|utm y|coord y|y coord", "easting|^x$|utm x|coord x|x coord"),
    ):
        found = [next((column for column in columns if has_word(column, axis)), None) for axis in axes]
        if all(found):
            return list(map(str, found))
    return []


def texture_sets(columns: Iterable[str]) -> list[tuple[str, ...]]:
    """Clay, silt and sand columns whose names are otherwise alike, or are the only ones of their kind."""
    columns = list(columns)
    parts = [
        {re.sub(rf"\b({part})\b", "", words(column)): column for column in columns if has_word(column, part)}
        for part in TEXTURE
    ]
    if all(len(part) == 1 for part in parts):
        return [tuple(column for part in parts for column in part.values())]
    return [tuple(part[rest] for part in parts) for rest in parts[0] if all(rest in part for part in parts)]
