"""Turns the raw files of an LI-8100 and a Smart Chamber into the table that their software exports."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import pandas as pd

from soil_pipeline.errors import SoilError
from soil_pipeline.sources.loggers.account import Account
from soil_pipeline.sources.loggers.request import Request
from soil_pipeline.tables.sheets import Sheet, reading, sheet_of

Observation = dict[str, str]

_VOLTAGES = ("V1", "V2", "V3", "V4")
_PROBE_KINDS = {"THERM": "t_soil", "SM": "theta_soil"}
_FITS = ("Exp_Flux", "Exp_R2", "Lin_Flux", "Lin_R2")
_INITIAL_VALUES = (*_VOLTAGES, "soilp_t", "soilp_m")
_COLUMNS = (
    *("Date_IV", "TimeZone", "Port#", "Label", "File Name", *_FITS, "Error"),
    *(f"{name}_IV" for name in _INITIAL_VALUES),
    *_PROBE_KINDS.values(),
)
_WARNING, _RAW, _INITIAL = "-1", "1", "2"  # Types of record.
_NO_PROBE = "9999"
_QUARTER_HOUR, _DRIFT = 900, 300  # Seconds. Zones lie whole quarter hours from UTC.


def raw_table(sheet: Sheet, request: Request, account: Account) -> Sheet:
    """Of a .81x file."""
    with reading(request.path):
        return _table([_summary(found) for found in _observations(request.path)], request, account)


def json_table(survey: dict[str, Any], request: Request, account: Account) -> Sheet:
    """Of a Smart Chamber's own file. Each of its `datasets` is a collar, and each of its `reps` a closure."""
    observations = [
        _json_summary(label, closure)
        for dataset in survey["datasets"]
        for label, collar in dataset.items()
        for closure in collar.get("reps", {}).values()
    ]
    return _table(observations, request, account)


def co2_first(names: list[str], row: list[str]) -> list[str]:
    """An export numbers each further gas's columns, like `Exp_Flux[2]`. Gives CO₂'s names, and blanks for the rest."""
    gases = [(name, cell) for name, cell in zip(names, row, strict=False) if name.lower().startswith("gascolumnid")]
    suffix = next((name[len("gascolumnid") :] for name, cell in gases if _is_co2(cell)), None if gases else "")
    matches = [re.fullmatch(r"((?:exp|lin)[_ ].*?|gascolumnid)(\[\d\])?", name, re.IGNORECASE) for name in names]
    return [
        name if not match else match[1] if (match[2] or "") == suffix else ""
        for name, match in zip(names, matches, strict=True)
    ]


def _is_co2(gas: str) -> bool:
    return bool(re.fullmatch(r"co2(.?dry)?|cdry", gas.strip(), re.IGNORECASE))


def _table(observations: list[Observation], request: Request, account: Account) -> Sheet:
    rows = [row for row in observations if row.get("Exp_Flux")]
    if not rows:
        raise SoilError(f"{request.path} has no CO₂ flux. Compute the fluxes in SoilFluxPro, and export its summary.")
    account.leave_out("broken off", len(observations) - len(rows))
    _set_by_gps(rows, account)
    names = [name for name in _COLUMNS if any(row.get(name) for row in rows)]
    return sheet_of([names, *([row.get(name, "") for name in names] for row in rows)])


def _set_by_gps(rows: list[Observation], account: Account) -> None:
    """Gives each time the offset that a GPS fix shows for its clock. The chamber's own zone is often the factory's."""
    offsets = pd.Series([_offset_by_gps(row) for row in rows], dtype=float).ffill().bfill()
    if offsets.notna().all():
        for row, seconds in zip(rows, offsets, strict=True):
            row["Date_IV"] += f" {timezone(timedelta(seconds=seconds))}" if row["Date_IV"] else ""
            row.pop("TimeZone", None)
        account.note(f"The chamber's GPS shows that its clock kept {timezone(timedelta(seconds=offsets[0]))}.")


def _offset_by_gps(row: Observation) -> int | None:
    try:
        ahead = datetime.fromisoformat(row["Date_IV"]).replace(tzinfo=UTC).timestamp() - float(row["Gps_time"])
        offset = _QUARTER_HOUR * round(ahead / _QUARTER_HOUR)
    except (KeyError, ValueError, OverflowError):
        return None
    return offset if abs(offset) <= 14 * 3600 and abs(ahead - offset) <= _DRIFT else None


def _observations(path: Path) -> Iterator[Observation]:
    """Each observation's labelled lines, its initial values, and the `Date` at which the chamber was closed."""
    found: Observation = {}
    labels: list[str] = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in file:
            key, _, rest = line.strip().partition("\t")
            if key == _RAW:
                if "Date" not in found and not rest.startswith("-"):  # Etime is -1 while it closes.
                    found["Date"] = dict(zip(labels, rest.split("\t"), strict=False)).get("Date", "")
            elif key == "LI-8100:":
                if "LI-8100" in found:
                    yield found
                found = {"LI-8100": rest}
            elif key.endswith(":"):
                found[key[:-1]] = rest
            elif key == "Type":
                labels = rest.split("\t")
            elif key == _INITIAL:
                found = dict(zip(labels, rest.split("\t"), strict=False)) | found
            elif key == _WARNING:
                found["Error"] = "error"
    yield found


def _summary(found: Observation) -> Observation:
    row = found | {f"{name}_IV": found.get(name, "") for name in ("Date", *_INITIAL_VALUES)}
    gases = found.get("GasColumnID", "co2").split("\t")
    for name in _FITS:  # Each has a value for each gas.
        values = zip(gases, found.get(name, "").split("\t"), strict=False)
        row[name] = next((value for gas, value in values if _is_co2(gas)), "")
    if "smart" in found.get("Instrument Name", "").lower():  # It names a file after each collar.
        row["Label"] = found.get("Label") or found.get("File Name", "")
    if found.get("err", "").strip("0."):
        row["Error"] = "error"
    for name in reversed(_VOLTAGES):
        kind = found.get(f"{name} Info", "").rpartition("\t")[2]
        if kind in _PROBE_KINDS and found.get(name, "").strip("0."):  # An input with no probe reads 0.
            row[_PROBE_KINDS[kind]] = found[name]
    return _with_one_thermometer(row, found.get("Tsoil", ""))


def _json_summary(label: str, closure: dict[str, Any]) -> Observation:
    header, fluxes = closure.get("header", {}), closure.get("footer", {}).get("fluxes", [])
    fit: dict[str, Any] = next((fit for fit in fluxes if _is_co2(fit["name"])), {})
    initial = {name: values[0] for name, values in closure.get("summary", {}).items() if values}
    row = {
        "Date_IV": header.get("Date", ""),
        "TimeZone": header.get("TimeZone"),
        "Gps_time": header.get("gps_time"),
        "Label": label,
        "Exp_Flux": fit.get("F_o"),
        "Exp_R2": fit.get("r2"),
        "Error": "error" if initial.get("err") else None,
        "soilp_t_IV": initial.get("soilp_t"),
        "soilp_m_IV": initial.get("soilp_m"),
    }
    texts = {name: "" if value is None else str(value) for name, value in row.items()}
    return _with_one_thermometer(texts, str(initial.get("soil_t", "")))


def _with_one_thermometer(row: Observation, thermocouple: str) -> Observation:
    """A Smart Chamber's thermocouple stands in where it has no soil probe."""
    if row["soilp_t_IV"] in ("", _NO_PROBE) and thermocouple not in ("", _NO_PROBE):
        return row | {"soilp_t_IV": thermocouple}
    return row
