"""The table that a user gives to be filled, read so that its cells can be handed back as they were."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from itertools import zip_longest
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from soil_pipeline.config.soilformer import SoilFormerSettings
from soil_pipeline.soilformer import release, spelling

_PARQUET, _WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm")


def read_to_fill(path: Path, photo_columns: list[str]) -> pd.DataFrame:
    """A file's cells, and the photos of a map beside it if the model was trained on such. A sheet gives text."""
    table, photo_map = release.read_cells(path), path.with_name(SoilFormerSettings.photo_map_file)
    if path.suffix.lower() in _PARQUET:
        table = _with_whole_integers(table, path)
    if release.PHOTO_COLUMN in photo_columns and photo_map.exists():
        return release.with_photos(table, photo_map)
    return table


def with_own_types(filled: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The filled table, with the cells that were read as text given the types that they have in the file."""
    if path.suffix.lower() in _WORKBOOKS:
        return _with_workbook_cells(filled, path)
    return filled if path.suffix.lower() in _PARQUET else spelling.with_numbers(filled)


def _with_whole_integers(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Integers that a blank had turned into floats. A blank row is kept too: it is a sample, not a gap in a sheet."""
    with pa.parquet.ParquetFile(path) as file:
        table = table.reindex(pd.RangeIndex(1, file.metadata.num_rows + 1))
        integers = [part.name for part in file.schema_arrow if pa.types.is_integer(part.type)]
        for name in table.select_dtypes(float).columns.intersection(integers):
            table[name] = pd.array(file.read([name])[name].to_pylist())
    return table


def _with_workbook_cells(filled: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Each column of text takes back the cells that stand under its name and read the same."""
    texts = filled.columns[[spelling.is_text(column) for _, column in filled.items()]]
    typed = filled.astype(dict.fromkeys(texts, object))
    for cells in _workbook_columns(path):
        as_read = cells.map(str, na_action="ignore").astype("str").str.strip().str.lstrip("'")
        for name in texts.intersection(as_read[as_read.index < filled.index.min()]):
            if (same := as_read.reindex(filled.index) == filled[name].str.lstrip("'")).any():
                # A filled class takes the type that it has elsewhere in the column.
                cell_of = dict(zip(as_read, cells, strict=True))
                alike = pd.Series([cell_of.get(word, word) for word in typed[name]], filled.index, dtype=object)
                typed[name] = alike.mask(same, cells)
    return typed.infer_objects()


def _workbook_columns(path: Path) -> Iterator[pd.Series]:
    """The cells of each column of each sheet, by row number."""
    import openpyxl

    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),  # About styles.
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            for cells in zip_longest(*sheet.values):
                yield pd.Series(cells, pd.RangeIndex(1, len(cells) + 1), dtype=object)
