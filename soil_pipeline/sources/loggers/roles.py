"""The columns that say when, where and how well a reading was taken."""

import re
from collections.abc import Sequence
from functools import lru_cache

from soil_pipeline.sources.loggers.labels import has_decimals
from soil_pipeline.sources.loggers.names import BRACKETS, OTHER_GAS, lower, words
from soil_pipeline.tables.dates import ZONE_HOURS
from soil_pipeline.tables.numerals import is_number

_ID = "(id|no|nr|num|number|name|code)?"
_WHEN = "(measurement|meas|mess|sample|sampling|start|begin|local|obs|observation)?"
_OF_FLUX = "(f?co2(dry)?|flux|exp|lin(ear)?|fit)*"
# Names are matched in lower case, without spaces or punctuation.
_ROLES = {
    "site": "site(id|name|code)?",
    "block": f"(block|blk|bloc){_ID}",
    "plot": f"(plot|parzelle|parcelle|parcela){_ID}",
    "treatment": rf"(treatments?|treat|trt|trmt|tmt|manipulation|behandlung|variante|traitement|tratamiento){_ID}\d?",
    "subplot": f"(subplot|transect){_ID}",
    "collar": f"(soil)?(collar|ring|port|chamber|kammer){_ID}",
    "label": f"((port|collar|chamber)?label|location|position|point|spot|frame){_ID}",
    "rep": f"rep(licate|lication|etition)?{_ID}",
    "file": "filename",
    "depth": "(soil|sensor|probe|measurement)?(depth|tiefe|profondeur)(cm|mm|m|in)?|z(cm|m)",
    "gas": "gas(name|type|species)?",
    "unit": "(flux|co2)?units?",
    "fit": f"{_OF_FLUX}(adj)?(r2|rsq|rsquared?){_OF_FLUX}",
    "flag": f"{_OF_FLUX}((qc|qa|qaqc|quality)(flag|code)?|flag(ged)?|err(or)?(flag|code)?){_OF_FLUX}",
    "zone": "timezone|tz|utcoffset",
    "stamp": f"{_WHEN}(date(and)?)?time(stamps?)?(start|begin|local|initialvalue)?"
    "|tmstamp|dateiv|(datum)?(uhr)?zeit(stempel)?",
    "start": "start(ed)?|begin|from",
    "end": "(date)?time(stamp)?(end|stop)|(end|stop)(date)?time",
    "date": f"{_WHEN}(date|datum|fecha)",
    "year": "year|yr|yyyy|jahr",
    "month": "month|mon?|monat",
    "day": "day|dy|dayofmonth",
    "doy": "doy|yday|jday|dayofyear|julian(day)?",
    "hour": "hours?|hr|hh|hhmm|hourminute|timeofday|clock(time)?|stunde|hora|heure",
    "minute": "min(ute)?s?",
    "second": "sec(ond)?s?",
}
_PATTERNS = {role: re.compile(pattern) for role, pattern in _ROLES.items()}
DAY_ROLES = ("stamp", "start", "end", "date", "year", "month", "doy")  # A table's time needs one of these.
TIME_ROLES = (*DAY_ROLES, "day", "hour", "minute", "second")
STANDARD_TIME = ("lst", "cst", "ist", "ast")  # Each is some zone's winter time.
_ZONE = re.compile(
    rf"(?<![a-z])((?:utc|gmt)(?: ?[-+−]\d\d?(?::?\d\d)?)?|{'|'.join([*ZONE_HOURS, *STANDARD_TIME])})(?![a-z])",
    re.IGNORECASE,
)
_GAS_LABEL = re.compile(rf"(flux.)?{OTHER_GAS.pattern}(.(flux|dry|c|n))?")
_CONTROL = re.compile("control|ctrl|ctl|ambient|untreated|untrenched|kontrolle")
_DATE = re.compile(r"\d[-/.]\d+[-/.]\d|\d[- ][a-z]{3,9}[- ]\d|[a-z]{3} \d\d?, \d{4}|^(19|20)\d{6,12}$", re.IGNORECASE)


@lru_cache(4096)
def role_of(name: str) -> str | None:
    plain = "".join(words(_ZONE.sub("", BRACKETS.sub("", lower(name))))) or "".join(words(lower(name)))
    plain = "utcoffset" if re.match(r"utc.?offset\W*$", lower(name)) else plain
    return next((role for role, pattern in _PATTERNS.items() if pattern.fullmatch(plain)), None)


def role_by_cells(name: str, cells: Sequence[str]) -> str | None:
    """A column's role, where its first cells confirm what its name says, or say what it does not."""
    role, given = role_of(name), set(map(str.lower, cells)) - {""}
    if role == "start":  # It may be a concentration.
        return role if any(has_date(cell) or has_clock(cell) for cell in given) else None
    if role == "flag" and any(map(has_decimals, given)):  # A standard error.
        return None
    if not name or role not in (None, "label") or len(given) > 50:
        return role
    if any(_GAS_LABEL.fullmatch(lower(cell)) for cell in given if cell[0].isalpha()) and all(cells):
        return "gas"
    if any(map(_CONTROL.fullmatch, given)) and all(cells) and len(given) > 1:
        return "treatment"
    if lower(name) == "id" and not all(map(is_number, given)):
        return "label"
    return role


def zone_in(text: str) -> str | None:
    """The zone that a heading like `Date Time, GMT-05:00` states."""
    match = _ZONE.search(text)
    return match[0] if match else None


def has_date(cell: str) -> bool:
    return bool(_DATE.search(cell))


def has_clock(cell: str) -> bool:
    return bool(re.match(r"\d\d?:\d\d", cell))
