"""A short description of each format."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from soil_pipeline.sources.loggers import licor, probe_loggers, stations
from soil_pipeline.sources.loggers.account import Account
from soil_pipeline.sources.loggers.egm import egm4_table, egm5_table
from soil_pipeline.sources.loggers.request import Request
from soil_pipeline.tables.sheets import Sheet


@dataclass(frozen=True)
class Format:
    name: str
    mark: str  # Found in the rows down to the header, joined by commas and line ends.
    # For a file that is no plain table, makes one. Its mark is then sought in the first rows.
    to_table: Callable[[Sheet, Request, Account], Sheet] | None = None
    standard_time: bool = True
    # Its names in our words, by a pattern for their lower-case words joined by "_". A blank is not read.
    means: Mapping[str, str] = field(default_factory=dict)
    qualifiers: str | None = None  # Parts of a name that mark a derived copy of a column.
    own_units: Mapping[str, str] = field(default_factory=dict)  # For channels whose unit the file leaves unsaid.
    units_by_values: Callable[[Mapping[str, pd.Series]], Mapping[str, str]] | None = None
    no_data: tuple[float, ...] = ()
    rows: Mapping[str, str] = field(default_factory=dict)  # Only the rows with these cells are readings.
    interval_mark: str | None = None  # Found under the header of a column whose stamp ends its interval.
    site_mark: str | None = None  # Finds the site's name above the header.
    chamber: bool = False  # Its flux is surely the soil's, and its air is not the weather.
    tower: bool = False  # Its flux is the ecosystem's.
    zero_is_failure: bool = False  # It writes a flux of 0 where it could not fit one.
    reanalysis: bool = False
    note: str = ""


def _has(*names: str) -> str:
    """The mark of a row that has all these names."""
    return "^" + "".join(f"(?=(.*,)?({name})(,|$))" for name in names)


_CHAMBER = Format(  # Its column "Chamber" is the model's number.
    "", "", means={"chamber": ""}, own_units={"flux": "umol m-2 s-1", "theta_soil": "m³/m³"}, chamber=True
)
_LI8100 = replace(_CHAMBER, name="LI-COR LI-8100", mark=r"\bDate.IV\b|\bObs#")
SMART_CHAMBER = replace(
    _CHAMBER,
    name="LI-COR Smart Chamber",
    mark=r"(^|,)LI.8200\b|\bsoilp.[tm].IV\b",
    means={"file_name": "label", "chamber": ""},
    zero_is_failure=True,
)
OPEN_METEO = Format(
    "Open-Meteo",
    _has("latitude", "utc.offset.seconds"),
    stations.open_meteo_table,
    reanalysis=True,
    note="Open-Meteo's values are a model's, so a site's own outrank them. Its hourly rain and sunlight are those of "
    "the hour before their time.",
)
FORMATS = (
    replace(_LI8100, mark=r"^LI-8100:", to_table=licor.raw_table),
    replace(_CHAMBER, name="PP Systems EGM-4", mark=r"^;?Plot,RecNo,Day,Month", to_table=egm4_table),
    replace(_CHAMBER, name="PP Systems EGM-5", mark=r"^Tag\(M\d\),|^[MR]5,\d\d/", to_table=egm5_table),
    Format(
        "TOMST TMS",
        probe_loggers.TMS_ROW,
        probe_loggers.tms_table,
        note="Moisture is from the raw signal, by the curve of Kopecký et al. (2021) for all soils.",
    ),
    Format("ISMN", stations.ISMN_ROW, stations.ismn_table, own_units={"theta_soil": "m³/m³"}),
    Format("USCRN hourly", stations.USCRN_ROW, stations.uscrn_table, interval_mark="Avg"),
    OPEN_METEO,
    Format("Campbell TOA5", r"^TOA5,", interval_mark="Avg|Tot|Min|Max"),
    replace(_CHAMBER, name="LI-COR LI-8250", mark=r"(^|,)LI.8250,"),
    SMART_CHAMBER,
    _LI8100,
    replace(_CHAMBER, name="Eosense eosFD", mark=_has("Month", "Year", "Flux", "Mode"), rows={"Mode": "0"}),
    Format("METER ZENTRA", r"(^|,)Port ?\d(,.*)?\n(.*\n)?(.*,)?Timestamps?(,|$)"),
    Format("EddyPro", r"^file.info,|" + _has("DOY", "qc.co2.flux"), interval_mark=".*", tower=True),
    Format(
        "ESS-DIVE soil respiration",
        _has("(CSR.)?Timestamp.Begin", "(CSR.)?Flux.CO2"),
        means={
            r"(?:csr_)?t(\d+)": r"t_soil \1cm",
            r"(?:csr_)?sm(\d+)": r"soil moisture \1cm",
            "(?:csr_)?tair": "",  # In the chamber.
            "(?:csr_)?(tair|precip)_amb": r"\1",
            "csr_(.*)": r"\1",
        },
    ),
    Format(
        "AmeriFlux or FLUXNET",
        "|".join([_has("TIMESTAMP.START", "TIMESTAMP.END"), _has("TIMESTAMP(.START)?", "TA.F"), r"_F_MDS|\bSW.IN.F\b"]),
        means={r"p((_\d+)*)": r"precip\1"},
        qualifiers=r"[_ ](PI|F|MDS|A)(?=[_ ]|$)",
        own_units={"theta_soil": "%"},
        site_mark=r"^# ?Site: ?([^,\n]+)",
        tower=True,
    ),
    Format(
        "NOAA GSOD",
        _has("STATION", "DATE", "TEMP", "MAX", "MIN", "PRCP"),
        means={"(max|min)": r"t\1 (°F)", "temp": "tavg (°F)", "prcp": "prcp (in)"},
        no_data=(99.99,),
        standard_time=False,
    ),
    Format(
        "NOAA GHCN-Daily",
        _has("STATION", "DATE", "TMAX|TMIN|PRCP"),
        units_by_values=stations.ghcn_units,
        standard_time=False,
    ),
    Format(
        "DWD daily",
        _has("MESS.DATUM", "TXK", "TNK"),
        means={"txk": "tmax (°C)", "tnk": "tmin (°C)", "tmk": "tavg (°C)", "rsk": "precip (mm)"},
        standard_time=False,
    ),
    Format(
        "NASA POWER daily",
        _has("YEAR", "T2M.MAX", "T2M.MIN"),
        means={"prectot(corr)?": "precip (mm)"},
        standard_time=False,
        reanalysis=True,
    ),
    Format("table", "", standard_time=False),
)


def format_of(rows: list[list[str]], converted: bool) -> Format | None:
    """The first format, of those that are `converted` or of the others, whose mark these rows have."""
    text = "\n".join(",".join(row)[:20_000] for row in rows)
    formats = (each for each in FORMATS if bool(each.to_table) == converted)
    return next((each for each in formats if re.search(each.mark, text, re.MULTILINE | re.IGNORECASE)), None)
