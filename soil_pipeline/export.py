"""Writes result tables for users."""

import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa

from soil_pipeline.errors import SoilError
from soil_pipeline.storage import published

_FORMULA_START = r"^(?='*[=+\-@\t\r])(?![+-]?[\d.]+$)"


def check_ending(path: Path | None) -> None:
    """Lets a command refuse its --out before it does any work."""
    if path is not None and path.suffix.lower() not in (".csv", ".parquet"):
        raise SoilError(f"{path}: the name of an output must end in .csv or .parquet.")


def write_table(table: pd.DataFrame, path: Path | None = None) -> None:
    """CSV or Parquet, by the path's ending; with no path, CSV on standard output."""
    check_ending(path)
    if path is None:
        _for_spreadsheets(table).to_csv(sys.stdout, index=False)
        return
    with published(path) as draft:
        if path.suffix.lower() == ".parquet":
            table.to_parquet(draft, index=False)
        else:
            _for_spreadsheets(table).to_csv(draft, index=False)


def _for_spreadsheets(table: pd.DataFrame) -> pd.DataFrame:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    table = table.copy(deep=False)
    for name in table.select_dtypes(["object", "string", "category"]):
        codes, values = pd.factorize(table[name].astype("str"))
        safe = pd.Series(values, dtype=object).str.replace(_FORMULA_START, "'", regex=True)
        table[name] = safe.reindex(codes).to_numpy()
    for name in table.select_dtypes("datetimetz"):
        table[name] = _spelled(table[name])
    table.columns = pd.Index(map(str, table.columns), dtype=object).str.replace(_FORMULA_START, "'", regex=True)
    return table


def _spelled(times: pd.Series) -> pd.Series:
    """UTC times as pandas would write them, which takes it longer than the rest of a trace table."""
    if str(times.dt.tz) != "UTC" or not times.equals(times.dt.floor("s")):
        return times
    text = pa.array(times.to_numpy("datetime64[s]")).cast(pa.string())
    return text.to_pandas().set_axis(times.index) + "+00:00"
