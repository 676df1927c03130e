"""Writes result tables for users."""

import re
import sys
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from soil_pipeline.errors import SoilError
from soil_pipeline.storage import published

_FORMULA_START = re.compile(r"^(?='*[=+\-@\t\r])(?![+-]?[\d.]+(?:[eE][+-]?\d+)?$)")


def check_ending(path: Path | None) -> None:
    """Lets a command refuse its --out before it does any work."""
    if path is not None and path.suffix.lower() not in (".csv", ".parquet"):
        raise SoilError(f"{path}: the name of an output must end in .csv or .parquet.")


def write_table(table: pd.DataFrame, path: Path | None = None) -> None:
    """CSV or Parquet, by the path's ending; with no path, CSV on standard output."""
    check_ending(path)
    if path is None:
        sys.stdout.flush()
        _write_csv(table, sys.stdout.buffer)
        return
    with published(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".parquet":
            table.to_parquet(file, index=False)
        else:
            _write_csv(table, file)


def _write_csv(table: pd.DataFrame, file: BinaryIO) -> None:
    """Through Arrow, which is many times quicker than pandas but quotes all text or none."""
    names, columns = _as_text(pd.Series(table.columns)), [_for_spreadsheets(column) for _, column in table.items()]
    texts = [column for column in columns if pa.types.is_dictionary(column.type)]
    options = csv.WriteOptions(quoting_style=_quoting(texts), quoting_header=_quoting([names]))
    csv.write_csv(pa.table(columns, names.to_pylist()), file, options)


def _quoting(texts: list[pa.DictionaryArray]) -> str:
    return "needed" if any(re.search(r'[",\r\n]', "".join(text.dictionary.to_pylist())) for text in texts) else "none"


def _for_spreadsheets(column: pd.Series) -> pa.Array:
    """Numbers as they are, and the rest as text, each value of which is spelled once."""
    return pa.array(column) if column.dtype.kind in "iuf" else _as_text(column)


def _as_text(column: pd.Series) -> pa.DictionaryArray:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    codes, values = pd.factorize(column)
    words = [_FORMULA_START.sub("'", word) for word in values.astype("str")]
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), pa.array(words, pa.string()))
