"""What is particular to TOMST's TMS and to METER's ZENTRA."""

import re

import numpy as np
import pandas as pd

from soil_pipeline.sources.loggers.account import Account
from soil_pipeline.sources.loggers.request import Request
from soil_pipeline.sources.loggers.roles import role_of
from soil_pipeline.tables.sheets import Sheet, sheet_of

# Its number, time and zone, three temperatures with either decimal mark, the moisture signal, and two flags.
TMS_ROW = r"^\d+,[\d./-]{8,10}([ T]\d\d?:\d\d(:\d\d)?)?,-?\d+(,-?\d+([.,]\d+)?){3},\d+,\d+,[01],?$"
# θ = a·signal² + b·signal + c (Kopecký et al. 2021, doi:10.1016/j.scitotenv.2020.143785).
_TMS_CURVE = (-1.34e-8, 2.49622e-4, -0.157888813)
_NO_THERMOMETER = "-200"


def tms_table(sheet: Sheet, request: Request, account: Account) -> Sheet:
    """A TMS writes no header, and its times in UTC. T1 lies in the soil; T2 and T3 stand above it, in the sun."""
    rows = [
        [row[1], *(cell.replace(",", ".") for cell in row[3:7])]
        for row in sheet.rows()
        if len(row) >= 9 and row[0].isdecimal()
    ]
    if all(row[2].startswith(_NO_THERMOMETER) for row in rows):  # A thermologger or a dendrometer.
        return sheet_of([["time (UTC)", "T1", "T2", "T3", "signal"], *rows])
    signal = pd.to_numeric(pd.Series([row[4] for row in rows]), errors="coerce").to_numpy(float)
    moisture = map(str, np.polyval(_TMS_CURVE, signal).round(4))
    header = ["time (UTC)", "Soil temperature 6 cm (°C)", "T2", "T3", "signal", "Soil moisture (m³/m³)"]
    return sheet_of([header, *([*row, theta] for row, theta in zip(rows, moisture, strict=True))])


def with_ports(names: list[str], above: list[list[str]]) -> list[str]:
    """ZENTRA's ports share their columns' names, so each gets its port's from the rows above."""
    ports = next((row for row in above if any(map(_is_port, row))), [])
    padded = [*ports, *[""] * len(names)]
    return [
        f"{port} {name}" if _is_port(port) and name and not role_of(name) else name
        for port, name in zip(padded, names, strict=False)
    ]


def _is_port(cell: str) -> bool:
    return bool(re.fullmatch(r"port[ _]?\d+", cell, re.IGNORECASE))
