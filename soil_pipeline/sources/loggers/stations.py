"""What is particular to the files of weather services and of networks of stations."""

import re
from collections.abc import Iterator, Mapping
from datetime import timedelta, timezone
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from soil_pipeline.errors import SoilError
from soil_pipeline.sources.loggers.account import Account
from soil_pipeline.sources.loggers.names import HIGHEST, LOWEST
from soil_pipeline.sources.loggers.request import Request
from soil_pipeline.tables.sheets import Sheet, sheet_of

_ISMN_TIME = r"\d{4}/\d\d/\d\d \d\d:\d\d"
ISMN_ROW = rf"( +-?\d+\.\d+){{5}} +\S.*\n+{_ISMN_TIME} |^{_ISMN_TIME} {_ISMN_TIME} "
_ISMN_VARIABLES = {"sm": "soil moisture", "ts": "soil temperature", "ta": "air temperature", "p": "precipitation"}
USCRN_ROW = r"^\d{5} \d{8} \d{4} \d{8} \d{4} "
_USCRN_WIDTH = 38
# By position in the product hourly02. Each is of the hour that ends at the row's time.
_USCRN_COLUMNS = {9: "t_air", 12: "precip", 13: "ssrd"} | {
    first + layer: f"{name} {depth} cm"
    for first, name in ((28, "theta_soil"), (33, "t_soil"))
    for layer, depth in enumerate((5, 10, 20, 50, 100))
}


def open_meteo_table(sheet: Sheet, request: Request, account: Account) -> Sheet:
    """Of its CSV or workbook: the place and its offset, and then a table for each time step that was asked for."""
    rows = [
        row if any(cell[:1].isdecimal() for cell in row) else list(map(str.lower, row))
        for row in sheet.rows()
        if any(row)
    ]
    about = next(at for at, row in enumerate(rows) if "latitude" in row)
    column = next(at for at, name in enumerate(rows[about]) if name.startswith("utc"))
    starts = [at for at, row in enumerate(rows) if "time" in row]
    offsets = {"".join(row[column : column + 1]) for row in rows[about + 1 : min(starts, default=0)]}
    if len(offsets) != 1:
        raise SoilError(f"{request.path} is not Open-Meteo's table for one place. Download each place on its own.")
    return _finest([rows[start:end] for start, end in pairwise([*starts, len(rows)])], offsets.pop(), account)


def open_meteo_json_table(reply: dict[str, Any], request: Request, account: Account) -> Sheet:
    tables = []
    for step in reply.keys() & {"minutely_15", "hourly", "daily"}:
        units = reply.get(f"{step}_units", {}) | {"time": ""}
        names = [f"{name} ({units[name]})" if units.get(name) else name for name in reply[step]]
        rows = zip(*reply[step].values(), strict=True)
        tables.append([names, *(["" if cell is None else str(cell) for cell in row] for row in rows)])
    return _finest(tables, reply["utc_offset_seconds"], account)


def _finest(tables: list[list[list[str]]], offset: str, account: Account) -> Sheet:
    """The tables of one download cover the same days, so the longest has the shortest step."""
    names, *rows = max(tables, key=len)
    account.leave_out("longer time step", sum(len(table) - 1 for table in tables) - len(rows))
    zone = timezone(timedelta(seconds=float(offset)))
    return sheet_of([[f"time ({zone})" if name == "time" else name for name in names], *rows])


def ismn_table(sheet: Sheet, request: Request, account: Account) -> Sheet:
    """One variable at one depth, in UTC. The file's name has the variable, and only the flag G marks a good value."""
    named = re.search(r"_([a-z]+)_-?\d+\.\d+_-?\d+\.\d+_", request.path.name)
    if not named:
        account.note("The file's name does not give its variable, which is taken to be soil moisture.")
    variable = _ISMN_VARIABLES.get(named[1], "value") if named else _ISMN_VARIABLES["sm"]
    rows, layer = [], ["0", "0"]
    for cells in _spaced(sheet):
        place = re.search(r"(?: -?\d+\.\d+){3} (-?\d+\.\d+) (-?\d+\.\d+) (.*)", " ".join(cells))
        layer = [place[1].lstrip("-"), place[2].lstrip("-")] if place else layer
        if re.fullmatch(_ISMN_TIME, time := " ".join(cells[:2])):
            value, *flags = place[3].split() if place else cells[2:] or [""]
            rows.append([time, value] if flags[:1] in (["G"], []) else [])
    account.leave_out("flagged", rows.count([]))
    depth = f" {'-'.join(layer)} m" if variable.startswith("soil") else ""
    return sheet_of([["time (UTC)", variable + depth], *filter(None, rows)])


def uscrn_table(sheet: Sheet, request: Request, account: Account) -> Sheet:
    records = list(_spaced(sheet))
    if not (whole := [cells for cells in records if len(cells) == _USCRN_WIDTH]):
        raise SoilError(f"{request.path} is from USCRN, but is not hourly. Download the product hourly02.")
    account.leave_out("cut short", len(records) - len(whole))
    rows = (
        [cells[1] + cells[2], *("" if re.match(r"-99+\.", cells[at]) else cells[at] for at in _USCRN_COLUMNS)]
        for cells in whole
    )
    return sheet_of([["time (UTC)", *_USCRN_COLUMNS.values()], ["", *["-"] * len(_USCRN_COLUMNS)], ["", "Avg"], *rows])


def _spaced(sheet: Sheet) -> Iterator[list[str]]:
    return filter(None, (",".join(row).split() for row in sheet.rows()))


def ghcn_units(values: Mapping[str, pd.Series]) -> dict[str, str]:
    """NOAA gives the same names to °C and mm, to °F and inches, and to tenths of °C and mm. The digits tell which."""
    rain, lows, highs = (values.get(name, pd.Series(dtype=float)) for name in ("precip", LOWEST, HIGHEST))
    air = pd.concat([lows, highs])
    whole_degrees = not _has_decimals(air, 0)
    if whole_degrees and not _has_decimals(rain, 0):
        too_wide = air.abs().max() > 130 or (highs - lows).median() > 45
        if too_wide or (rain > 0).sum() >= 3:
            return {"t_air": "0.1 °C", "precip": "0.1 mm"}
    never_a_tenth = air.count() >= 20 and not _has_decimals(rain, 0)
    if whole_degrees and (_has_decimals(rain, 1) or highs.median() > 50 or never_a_tenth):
        return {"t_air": "°F", "precip": "in"}
    return {"t_air": "°C", "precip": "mm"}


def _has_decimals(values: pd.Series, beyond: int) -> bool:
    return bool((np.abs(values - values.round(beyond)) > 1e-4).any())
