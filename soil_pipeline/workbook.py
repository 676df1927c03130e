"""Writes a table as an xlsx workbook in which text stays text, and a number keeps all its digits."""

import datetime
import math
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from soil_pipeline.errors import SoilError

# Excel's limits.
MOST_ROWS, MOST_COLUMNS, LONGEST_TEXT, LARGEST_INTEGER = 1_048_575, 16_384, 32_767, 10**15


def write_workbook(table: pd.DataFrame, file: BinaryIO, path: Path) -> None:
    if len(table) > MOST_ROWS or table.shape[1] > MOST_COLUMNS:
        raise SoilError(f"{path}: a sheet holds {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns. Write CSV or Parquet.")
    for name, column in table.select_dtypes(exclude="number").items():
        text = column.astype("str")
        if (text.str.contains(ILLEGAL_CHARACTERS_RE.pattern) | (text.str.len() > LONGEST_TEXT)).any():
            raise SoilError(f"{path}: column '{name}' has text that a workbook cannot hold. Write CSV or Parquet.")
    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append([_cell(sheet, str(name)) for name in table.columns])
    for row in table.astype(object).where(table.notna(), None).itertuples(index=False, name=None):
        sheet.append([_cell(sheet, value) for value in row])
    book.save(file)


def _cell(sheet: Any, value: Any) -> Any:
    """Left to itself, openpyxl takes `=A1` for a formula and `#N/A` for an error, and rounds to 16 digits."""
    if isinstance(value, float) and math.isfinite(value):
        return _typed_cell(sheet, str(value), "n")
    is_plain_time = isinstance(value, datetime.date | datetime.time) and not getattr(value, "tzinfo", None)
    if value is None or is_plain_time or (isinstance(value, int) and abs(value) < LARGEST_INTEGER):
        return value
    return _typed_cell(sheet, str(value), "s")


def _typed_cell(sheet: Any, text: str, data_type: str) -> Cell:
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = data_type
    return cell
