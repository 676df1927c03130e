"""The faults known in COSORE 0.8.0, and what we do about each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd


class Correction(NamedTuple):
    """Changes a data set's readings: `time` (UTC), `port`, the channels, and `clock`, the instrument's own time."""

    description: str
    apply: Callable[[pd.DataFrame], pd.DataFrame]


def _dropped(channel: str, why: str, since: str = "", before: str = "", port: int | None = None) -> Correction:
    def apply(rows: pd.DataFrame) -> pd.DataFrame:
        bad = rows["time"].between(since or "1900", before or "2100", inclusive="left")
        return rows.assign(**{channel: rows[channel].mask(bad if port is None else bad & (rows["port"] == port))})

    limits = [f"{word} {value}" for word, value in (("of port", port), ("from", since), ("before", before)) if value]
    return Correction(f"{' '.join([channel, *limits])} dropped: {why}", apply)


def _restore_afternoons(rows: pd.DataFrame) -> pd.DataFrame:
    """A 12-hour clock was read as a 24-hour one. The rows are in order, so noon is where a day's clock falls back."""
    day = rows["clock"].dt.floor("D")
    dial = (rows["clock"] - day) % pd.Timedelta(hours=12)
    keys = [rows["port"], day]
    falls = (dial.groupby(keys).diff() < pd.Timedelta(0)).groupby(keys)
    clock = day + dial + falls.cumsum() * np.timedelta64(12, "h")
    return rows.assign(time=rows["time"] + (clock - rows["clock"]))[falls.transform("sum") == 1]


_PERCENT = Correction("theta_soil turned from percent", lambda rows: rows.assign(theta_soil=rows["theta_soil"] / 100))
_AFTERNOONS = Correction("AM and PM restored from the order of rows; unclear days dropped", _restore_afternoons)
_EARLIER = Correction("clock set back 6 hours", lambda rows: rows.assign(time=rows["time"] - np.timedelta64(6, "h")))

CORRECTIONS = {
    "d20190430_DESAI": [_EARLIER],
    "d20190517_MAURITZ": [_PERCENT],
    "d20190526_PENNINGTON": [
        _dropped("t_soil", "stuck at 3.8 °C", before="2019-04-01", port=8),
        _dropped("t_soil", "drifts by 10 °C", since="2019-11-01", port=4),
    ],
    "d20190526_RAICH_diel": [_PERCENT],
    "d20190526_RAICH_survey": [_PERCENT],
    "d20190610_SIHI_H2": [_AFTERNOONS],
    "d20190610_SIHI_H2wetland": [_AFTERNOONS],
    "d20190617_SCOTT_SRM": [_dropped("t_soil", "below 2 °C in a desert spring", "2017-04-11", "2017-05-12")],
    "d20190722_GORRES": [_PERCENT],
    "d20200114_CARBONE_BURNS": [_PERCENT],
    "d20200114_CARBONE_JAMES": [_PERCENT],
    "d20200114_CARBONE_OWENS_GRASS": [_PERCENT],
    "d20200114_CARBONE_OWENS_SHRUB": [_PERCENT],
    "d20200212_KAYE_LSE": [_dropped("t_soil", "up to 15 °C above its neighbour", "2016-02-01", "2016-09-01")],
    "d20200212_KAYE_UNW": [_dropped("theta_soil", "negative", before="2016-06-01")],
    "d20200417_ARAIN_TP74": [_dropped("theta_soil", "not a volume fraction")],
    "d20200417_ARAIN_TPD": [
        _dropped("theta_soil", "not a volume fraction"),
        _dropped("t_soil", "near 1 °C through the summer", before="2015-05-01"),
    ],
    "d20200808_MINIAT": [_PERCENT],
    "d20200825_MINIAT": [_PERCENT],
}

# An embargo, a missing data file and a lack of soil ports are found by reading the data set.
LEFT_OUT = {
    "d20190610_SIHI_H1": "the hour of day is unreliable, even with AM and PM restored",
    "d20191214_PANG": "flux, moisture and temperature are corrupt",
    "d20200213_SEIBT": "its time stamps have no time of day",
    "d20200224_MATHES": "control and disturbed chambers have the same port numbers",
}

_GRADIENT, _FILLED, _MANUAL = "flux probably from a CO₂ gradient", "perhaps gap-filled", "a manual survey"
# Suspicions that nothing can correct. These data sets are used, and the report shows the doubt.
DOUBTS = {
    "d20190424_ZHANG_oak": "moisture does not move in July and August 2011",
    "d20190430_DESAI": "noisy, with many negative values out of range",
    "d20190504_SAVAGE_hf006-03": "flux may be 3.67 times too low (mg C taken for mg CO₂)",
    "d20190504_SAVAGE_hf006-05": "flux may be 3.67 times too low (mg C taken for mg CO₂)",
    "d20190526_MINIONS_EML": "the longitude looks copied from another site",
    "d20190526_RAICH_survey": _MANUAL,
    "d20190527_GOULDEN": "the air is warmest at 07:00",
    "d20190610_SIHI_H2": "growing season only",
    "d20190626_VARGAS": "flux from a CO₂ gradient, after a hurricane; the soil's warmest hour moves between years",
    "d20190918_MIAO": f"the soil is warmest near midnight; {_FILLED}",
    "d20191017_BALDOCCHI": _GRADIENT,
    "d20200114_CARBONE_BURNS": "the soil sensors' clock may be 10 hours off",
    "d20200114_CARBONE_OWENS_SHRUB": "the soil sensors' clock may be 8 hours off",
    "d20200114_CARBONE_SC_EMBUDO": "soil temperature looks interpolated in October and November 2008",
    "d20200212_KAYE_LNE": "moisture jumps in spring 2016",
    "d20200221_MATHES": _MANUAL,
    "d20200229_PHILLIPS": "from climate-controlled chambers",
    "d20200305_VARGAS": "flux from a CO₂ gradient",
    "d20200328_UEYAMA_TESHIO": "ports differ tenfold, and come and go",
    "d20200417_ARAIN_TPD": "the clock may be UTC",
    "d20200423_OYONARTE": _FILLED,
    "d20200423_SANCHEZ-CANETE": _GRADIENT,
    "d20200808_MINIAT": _MANUAL,
    "d20200825_MINIAT": _MANUAL,
}
