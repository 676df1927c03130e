"""Writes result tables for users."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from soil_pipeline.config import Settings
from soil_pipeline.errors import SoilError
from soil_pipeline.home import SETTINGS_FILE, STATE, Home, PathLike
from soil_pipeline.storage import published

_TABLES = (".csv", ".parquet")
TABLES_AND_WORKBOOKS = (*_TABLES, ".xlsx")
_FORMULA_START = r"'*[=+\-@\t\r]"
_HARMLESS = r"[+-]?[\d.]+(?:[eE][+-]?\d+)?|[+-]"  # A number, or a sign alone.


def output_path(
    out: PathLike | None, home: Home | None = None, inputs: Iterable[Path] = (), endings: Sequence[str] = _TABLES
) -> Path | None:
    """A command's --out, checked before any work. It may replace none of the `inputs`, nor any home's own files."""
    if out is None:
        return None
    path = Path(out).expanduser()
    _check_ending(path, endings)
    real = path.resolve()
    roots = {folder for folder in (*path.absolute().parents, *real.parents) if (folder / SETTINGS_FILE).is_file()}
    homes = [*([home] if home else []), *(Home(root, Settings()) for root in roots)]
    reserved = [
        file for each in homes for file in (each.site_table, each.deployment_table, each.event_table, each.root / STATE)
    ]
    if any(real.is_relative_to(place.resolve()) for place in reserved) or (
        path.exists()
        and any(map(path.samefile, _files([*inputs, *(place for each in homes for place in each.inputs)])))
    ):
        raise SoilError(f"{path} is an input, and would be lost. Name another output.")
    return path


def _files(places: Iterable[Path]) -> Iterator[Path]:
    for place in places:
        yield from filter(Path.exists, [place])
        for folder, _, names in os.walk(place, followlinks=True):
            yield from filter(Path.exists, (Path(folder, name) for name in names))


def _check_ending(path: Path, endings: Sequence[str]) -> None:
    if path.suffix.lower() not in endings:
        raise SoilError(f"{path}: the name of this output must end in {' or '.join(endings)}.")


def saved(table: pd.DataFrame, path: Path | None) -> pd.DataFrame:
    """A command's result, once it is written to its `output_path`, if it has one."""
    if path:
        write_table(table, path)
    return table


def write_table(table: pd.DataFrame, path: Path | None = None) -> None:
    """CSV, Parquet or xlsx, by the path's ending; with no path, CSV on standard output."""
    if path is None:
        sys.stdout.flush()
        _write_csv(table, sys.stdout.buffer)
        return
    _check_ending(path, TABLES_AND_WORKBOOKS)
    with published(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".parquet":
            with_mixed_as_text(table).to_parquet(file, index=False)
        elif path.suffix.lower() == ".xlsx":
            from soil_pipeline.workbook import write_workbook

            write_workbook(table, file, path)
        else:
            _write_csv(table, file)


def with_mixed_as_text(table: pd.DataFrame) -> pd.DataFrame:
    """For Parquet, in which a column cannot hold words beside numbers, as one of a workbook can."""
    mixed = [
        name
        for name, column in table.items()
        if pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer")
        and not column.map(pd.api.types.is_list_like).any()
    ]
    return table.astype(dict.fromkeys(mixed, "str"))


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
    codes, values = pd.factorize(column.map(str, na_action="ignore") if column.dtype == object else column)
    words = pd.Series(values.astype("str"))
    words = words.mask(words.str.match(_FORMULA_START) & ~words.str.fullmatch(_HARMLESS), "'" + words)
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), pa.array(words.to_numpy(), pa.string()))
