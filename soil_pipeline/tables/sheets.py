"""Opens a text file, a workbook or a Parquet file as rows of cells."""

import csv
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from soil_pipeline.config.inbox import MAX_FILE_MB
from soil_pipeline.errors import SoilError
from soil_pipeline.tables.text import TOP_ROWS, Kinds, TextFile, frame, tidy

_BYTES_PER_PACKED_CELL, _BYTES_PER_TEXT_CELL = 8, 64
# ElementTree's ParseError is a SyntaxError, and a zip that is no workbook raises KeyError.
_DAMAGED_ZIP = (BadZipFile, zlib.error, EOFError, NotImplementedError)
_UNREADABLE = (OSError, ValueError, KeyError, SyntaxError, csv.Error, pa.ArrowException, *_DAMAGED_ZIP)


@dataclass(frozen=True)
class Sheet:
    """A grid of cells, of which only the top has been read."""

    top: list[list[str]]
    # Takes the count of rows to skip and the columns' positions. Gives those columns, labelled by position and
    # indexed by row number. They are text, except in Parquet, and where a column is cleanly of its expected kind.
    body: Callable[[int, Sequence[int], Kinds], pd.DataFrame]
    rows: Callable[[], Iterator[list[str]]]  # Every row as text, slowly. For a sample, or for rows of several kinds.
    name: str = ""
    cut_short: bool = False  # Whether the file breaks off within its last row.


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns the complaints of a file's parser into a message for the user."""
    try:
        yield
    except _UNREADABLE as error:
        reason = error.strerror if isinstance(error, OSError) and error.strerror else str(error)[:200].rstrip(".")
        raise SoilError(f"{path} cannot be read: {reason}. Give a UTF-8 CSV, xlsx or Parquet file.") from error


def refuse_large(path: Path, size: int, max_mb: float) -> None:
    if size > max_mb * 1e6:
        raise SoilError(f"{path} holds {size / 1e6:,.1f} MB, and the limit is {max_mb:,g} MB. Split it into parts.")


def open_sheets(path: Path, max_mb: float = MAX_FILE_MB) -> list[Sheet]:
    """A workbook's sheets, or the one table of any other file."""
    with reading(path):
        refuse_large(path, path.stat().st_size, max_mb)
        if path.suffix.lower() in (".parquet", ".pq"):
            return [_parquet(path, max_mb)]
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _workbook(path, max_mb)
        return [_text(path)]


def sheet_of(rows: list[list[str]], name: str = "") -> Sheet:
    def body(skip: int, columns: Sequence[int], kinds: Kinds) -> pd.DataFrame:
        return tidy(frame(dict(enumerate(rows[skip:], skip + 1)), columns))

    def trimmed() -> Iterator[list[str]]:
        return ([cell.strip() for cell in row] for row in rows)

    return Sheet(list(islice(trimmed(), TOP_ROWS)), body, trimmed, name)


def _parquet(path: Path, max_mb: float) -> Sheet:
    about = pa.parquet.read_metadata(path)
    refuse_large(path, about.num_rows * about.num_columns * _BYTES_PER_PACKED_CELL, max_mb)
    names = about.schema.to_arrow_schema().names

    def body(skip: int, columns: Sequence[int], kinds: Kinds) -> pd.DataFrame:
        with reading(path), pa.parquet.ParquetFile(path) as file:
            table = file.read([names[at] for at in columns]).to_pandas(ignore_metadata=True)
        return table.set_axis(list(columns), axis=1).set_axis(pd.RangeIndex(1, len(table) + 1))

    def rows() -> Iterator[list[str]]:
        yield names
        with reading(path), pa.parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(TOP_ROWS):
                yield from batch.to_pandas(ignore_metadata=True).astype("str").fillna("").to_numpy().tolist()

    return Sheet([names], body, rows)


def _workbook(path: Path, max_mb: float) -> list[Sheet]:
    import openpyxl

    with ZipFile(path) as archive:
        refuse_large(path, sum(member.file_size for member in archive.infolist()), max_mb)
    sheets, cells = [], 0
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),  # About styles, which we do not read.
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state them wrongly.
            rows = []
            for row in sheet.values:  # Openpyxl fills the gap up to a far cell, so a small file can hold many.
                cells += len(row) + 1
                refuse_large(path, cells * _BYTES_PER_TEXT_CELL, max_mb)
                rows.append(["" if cell is None else str(cell) for cell in row])
            sheets.append(sheet_of(rows, sheet.title))
    return sheets


def _text(path: Path) -> Sheet:
    file = TextFile(path)

    def body(skip: int, columns: Sequence[int], kinds: Kinds) -> pd.DataFrame:
        with reading(path):
            return file.body(skip, columns, kinds)

    def rows() -> Iterator[list[str]]:
        with reading(path):
            yield from file.rows()

    return Sheet(file.top, body, rows, cut_short=file.breaks_off())
