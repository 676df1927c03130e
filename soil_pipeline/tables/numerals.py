"""Turns cells into numbers."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from soil_pipeline.tables.strays import pass_over_cells, refuse_cells

MISSING = [
    *("", "-", "NA", "na", "N/A", "n/a", "NAN", "NaN", "nan", "NULL", "null", "NaT"),
    *("-9999", "-9999.0", "#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!"),
]
NO_DATA = -9999

_NUMBER = re.compile(r"[-+−]?[\d.,]*\d([eE][-+]?\d+)?")
_GROUP_MARKS = ". \u00a0\u202f"
_COMMA_NUMBER = rf"[-+−]?([1-9]\d{{0,2}}([{_GROUP_MARKS}]\d{{3}})+|\d+)(,\d+)?([eE][-+]?\d+)?"
_COMMA_GROUPS = r"[-+]?[1-9]\d{0,2}(,\d{3})+"


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def has_decimal_commas(cells: Iterable[str], separator: str) -> bool:
    """Whether these cells prove it. `1,234` alone does so only between semicolons."""
    found = [cell for cell in cells if "," in cell and re.fullmatch(_COMMA_NUMBER, cell)]
    return any(separator == ";" or not re.fullmatch(_COMMA_GROUPS, cell) for cell in found)


def with_decimal_points(column: pd.Series) -> pd.Series:
    """Respells a column of numbers like `1.234,5`. Any other column stays as it is."""
    for cells in (column.head(100), column):  # The first few usually settle it.
        marked = cells.str.contains(f"[,{_GROUP_MARKS}]") & ~cells.isin(MISSING)
        if not cells[marked].str.fullmatch(_COMMA_NUMBER).all():
            return column
    if not marked.any():
        return column
    return column.mask(marked, column.str.replace(f"[{_GROUP_MARKS}]", "", regex=True).str.replace(",", "."))


def numbers(column: pd.Series, path: Path | str) -> pd.Series:
    """A column as floats. `NAN`, -9999 and their like are missing; any other cell that is no number is a stray."""
    if pd.api.types.is_numeric_dtype(column):
        values = column.astype(float)
    else:
        text = as_text(column)
        try:
            values = pd.Series(pa.array(text).cast(pa.float64()).to_numpy(False), column.index, name=column.name)
        except pa.ArrowInvalid:
            values = _typed_numbers(text, path)
    absent = np.isinf(values.to_numpy()) | (values.to_numpy() == NO_DATA)
    return values.mask(absent) if absent.any() else values


def as_text(column: pd.Series) -> pd.Series:
    """With `NAN` and its like missing."""
    text = column.astype("str")
    return text.mask(missing) if (missing := text.isin(MISSING)).any() else text


def _typed_numbers(text: pd.Series, path: Path | str) -> pd.Series:
    """Numbers as people type them: with a typographic minus, a decimal comma or commas between thousands."""
    plain = text.str.normalize("NFKC").str.strip().str.replace("−", "-")
    unclear = plain.str.fullmatch(_COMMA_GROUPS) & (plain.str.count(",") == 1)
    grouped = plain.str.fullmatch(_COMMA_GROUPS + r"(\.\d+)?")
    if not (grouped & ~unclear).any():
        refuse_cells(text, unclear, path, "could have a decimal comma or a thousands comma. Write it with a point")
    plain = plain.mask(grouped, plain.str.replace(",", "")).str.replace(",", ".")
    values = pd.to_numeric(plain, errors="coerce").astype(float)
    pass_over_cells(text, values.isna() & (plain.str.len() > 0), path, "is not a number. Correct it or leave it blank")
    return values
