"""Reads tables as people save them: CSV, TSV, xlsx and Parquet."""

import csv
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd

from soil_pipeline.errors import SoilError, listed

MISSING = ["", "NA", "N/A", "NAN", "NaN", "nan", "null", "-9999", "-9999.0"]
HEADER_SEARCH_ROWS = 30


def read_table(path: Path, required: Collection[str]) -> pd.DataFrame:
    """The table under the first row that names the required columns. Its index is the file's row number.

    Column names are put in lower case. Text files and workbooks give text, for the caller to convert.
    """
    try:
        table = pd.read_parquet(path) if path.suffix.lower() == ".parquet" else _read_cells(path, required)
    except (OSError, ValueError, BadZipFile, csv.Error) as error:
        raise SoilError(f"{path} cannot be read: {error}. Give a UTF-8 CSV, xlsx or Parquet file.") from error
    table.columns = [str(name).strip().lower() for name in table.columns]
    if missing := [name for name in required if name not in table]:
        raise SoilError(f"{path} has no column {listed(missing)}. It has {listed(table.columns)}. Add it.")
    return table.dropna(how="all")


def _read_cells(path: Path, required: Collection[str]) -> pd.DataFrame:
    def is_header(row: list[str]) -> bool:
        return set(required) <= {str(cell).strip().lower() for cell in row}

    options = {"dtype": str, "na_values": MISSING, "keep_default_na": False}
    if path.suffix.lower() == ".xlsx":
        top = pd.read_excel(path, header=None, nrows=HEADER_SEARCH_ROWS).to_numpy().tolist()
        skip = next((number for number, row in enumerate(top) if is_header(row)), 0)
        table = pd.read_excel(path, skiprows=skip, **options)
    else:
        with path.open(encoding="utf-8-sig") as file:
            lines = list(islice(file, HEADER_SEARCH_ROWS))
        headers = (
            (number, separator)
            for separator in ",;\t"
            for number, row in enumerate(csv.reader(lines, delimiter=separator))
            if is_header(row)
        )
        skip, separator = next(headers, (0, ","))
        table = pd.read_csv(path, sep=separator, skiprows=skip, skip_blank_lines=False, **options)
    table.index += skip + 2
    return table


def numbers(column: pd.Series, path: Path) -> pd.Series:
    """A column as floats. A cell that is no number is an error."""
    parsed = pd.to_numeric(column, errors="coerce").astype(float)
    _refuse_unparsed(column, parsed, path, "is not a number. Correct it or leave it blank")
    return parsed


def times(column: pd.Series, zones: pd.Series, path: Path) -> pd.Series:
    """A column as UTC times. A time without an offset is in its row's zone, or in UTC if that is blank."""
    parsed = pd.to_datetime(column, format="ISO8601", utc=True, errors="coerce").dt.tz_localize(None)
    _refuse_unparsed(column, parsed, path, "is not a time. Write it like 2024-05-31 14:00")
    if not isinstance(column.dtype, pd.DatetimeTZDtype) and zones.notna().any():
        local = ~column.astype(str).str.contains(r":\d\d(?:\.\d+)? ?(?:Z|[+-]\d\d:?\d*)$")
        for zone, clock in parsed[local].groupby(zones[local]):
            placed = clock.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
            parsed.loc[clock.index] = placed.dt.tz_convert(None)
        _refuse_unparsed(column, parsed, path, "falls in a clock change. Add its offset, like +01:00")
    return parsed.astype("datetime64[s]")


def _refuse_unparsed(column: pd.Series, parsed: pd.Series, path: Path, problem: str) -> None:
    bad = column[parsed.isna() & column.notna()]
    if len(bad):
        raise SoilError(f"{path}, row {bad.index[0]}, column '{column.name}': '{bad.iloc[0]}' {problem}.")
