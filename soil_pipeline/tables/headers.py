"""Finds a table's header among the titles and notes above it."""

import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.tables.numerals import MISSING, as_text, is_number
from soil_pipeline.tables.sheets import Sheet, open_sheets

_UNIT = re.compile(r"^[(\[].*[)\]]$|[%°/]|^(deg\w*|[cm]?m)$")


def read_table(
    path: Path, required: Collection[str] = (), keep_case: bool = False, verbatim: bool = False
) -> pd.DataFrame:
    """The table under the first row that names the required columns. Its index is the file's row number.

    `Clay Pct` becomes `clay_pct`, unless `keep_case` is set. Text files and workbooks give text, with decimal
    points, for the caller to convert. A row of units under the header is left out. With `verbatim`, `NA` and its
    like stay text, and a column without a name is kept as `Unnamed: 0`.
    """
    sheet, at = _find_header(open_sheets(path), {_plain(name) for name in required})
    if at is None:
        raise SoilError(f"{path} is empty. Give it a header row and a row for each record.")
    header = [name or f"Unnamed: {place}" for place, name in enumerate(sheet.top[at])] if verbatim else sheet.top[at]
    names = {place: name if keep_case else _plain(name) for place, name in enumerate(header) if name}
    found = pd.Index(names.values())
    if missing := [name for name in required if _plain(name) not in found.map(_plain)]:
        raise SoilError(f"{path} has no column {listed(missing)}. It has {listed(found)}. Add it.")
    if found.has_duplicates:
        raise SoilError(f"{path} has column {listed(found[found.duplicated()])} twice. Rename or remove one.")
    table = sheet.body(at + 1 + _has_unit_row(sheet.top[at + 1 :]), list(names), {}).rename(columns=names)
    if verbatim:
        return table.dropna(how="all")
    for name in table.select_dtypes("str").columns.drop("site", errors="ignore"):  # A site may be called NA.
        table[name] = as_text(table[name])
    return table.dropna(how="all")


def wordiest_row(top: list[list[str]]) -> int | None:
    """The first row with the most cells of text. Where no name is known in advance, that is the header."""
    words = [sum(bool(cell) and not is_number(cell) for cell in row) for row in top]
    comments = [bool(row) and row[0].startswith("# ") for row in top]
    return max(range(len(top)), key=lambda at: (words[at] > 0, not comments[at], words[at])) if any(words) else None


def _find_header(sheets: list[Sheet], required: set[str]) -> tuple[Sheet, int | None]:
    for sheet in sheets if required else ():
        for at, row in enumerate(sheet.top):
            if required <= set(map(_plain, row)):
                return sheet, at
    fullest = max(sheets, key=lambda sheet: sum(bool(cell) for row in sheet.top for cell in row))
    return fullest, wordiest_row(fullest.top)


def _has_unit_row(rows: list[list[str]]) -> bool:
    if not rows or any(re.match(r"-?\d", cell) for cell in rows[0]):
        return False
    units = [at for at, cell in enumerate(rows[0]) if _UNIT.search(cell) and cell not in MISSING]
    return any(is_number(row[at]) for row in rows[1:] for at in units if at < len(row))


def _plain(name: str) -> str:
    return "_".join(name.lower().split())
