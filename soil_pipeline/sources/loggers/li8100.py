"""Turns the raw file of an LI-8100 into the table that its software exports: one row for each observation."""

from collections.abc import Iterator
from pathlib import Path

from soil_pipeline.tables.sheets import Sheet, reading, sheet_of

_START = "LI-8100:"
_VOLTAGES = ("V1", "V2", "V3", "V4")
_PROBE_KINDS = {"THERM": "t_soil", "SM": "theta_soil"}
_COLUMNS = ["Date_IV", "Port#", "Exp_Flux", "Lin_Flux", *(f"{name}_IV" for name in _VOLTAGES), *_PROBE_KINDS.values()]
_RAW, _INITIAL = "1", "2"  # Types of record.


def is_raw_li8100(sheet: Sheet) -> bool:
    return any(row and row[0].startswith(_START) for row in sheet.top[:3])


def summary_sheet(path: Path) -> Sheet:
    """An observation that was broken off has no flux, and gets no row."""
    with reading(path):
        rows = [_summary(observation) for observation in _observations(path) if "Exp_Flux" in observation]
    names = [name for name in _COLUMNS if name not in _PROBE_KINDS.values() or any(name in row for row in rows)]
    return sheet_of([names, *([row.get(name, "") for name in names] for row in rows)])


def _observations(path: Path) -> Iterator[dict[str, str]]:
    """Each observation's labelled lines, its initial values, and the `Date` at which the chamber was closed."""
    found: dict[str, str] = {}
    labels: list[str] = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in file:
            if line.startswith(_START) and found:
                yield found
                found = {}
            key, _, rest = line.strip().partition("\t")
            if key.endswith(":"):
                found[key[:-1]] = rest
            elif key == "Type":
                labels = rest.split("\t")
            elif key == _INITIAL:
                found = dict(zip(labels, rest.split("\t"), strict=False)) | found
            elif key == _RAW and "Date" not in found and not rest.startswith("-"):  # Etime is -1 while it closes.
                found["Date"] = dict(zip(labels, rest.split("\t"), strict=False)).get("Date", "")
    yield found


def _summary(found: dict[str, str]) -> dict[str, str]:
    row = found | {f"{name}_IV": found.get(name, "") for name in ("Date", *_VOLTAGES)}
    for name in reversed(_VOLTAGES):
        kind = found.get(f"{name} Info", "").rpartition("\t")[2]
        if kind in _PROBE_KINDS and found.get(name, "").strip("0."):  # An input with no probe reads 0.
            row[_PROBE_KINDS[kind]] = found[name]
    return row
