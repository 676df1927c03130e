"""Opens a text file, a workbook or a Parquet file as rows of cells."""

import csv
import io
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from soil_pipeline.config.inbox import MAX_FILE_MB
from soil_pipeline.errors import SoilError
from soil_pipeline.tables.numerals import has_decimal_commas, with_decimal_points

TOP_ROWS = 200
_TOP_CHARACTERS = 2**20
_BYTES_PER_PACKED_CELL = 8
_SEPARATORS = "\t;,|"
# ElementTree's ParseError is a SyntaxError, and a zip that is no workbook raises KeyError.
_UNREADABLE = (OSError, ValueError, KeyError, SyntaxError, BadZipFile, csv.Error, pa.ArrowException)


@dataclass(frozen=True)
class Sheet:
    """A grid of cells, of which only the top has been read."""

    top: list[list[str]]
    # Takes the count of rows to skip and the columns' positions. Gives those columns, labelled by position and
    # indexed by row number. Blank cells are missing. All is text, except in Parquet.
    body: Callable[[int, Sequence[int]], pd.DataFrame]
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
    def body(skip: int, columns: Sequence[int]) -> pd.DataFrame:
        return _tidy(_frame(dict(enumerate(rows[skip:], skip + 1)), columns))

    return Sheet([[cell.strip() for cell in row] for row in rows[:TOP_ROWS]], body, name)


def _parquet(path: Path, max_mb: float) -> Sheet:
    about = pa.parquet.read_metadata(path)
    refuse_large(path, about.num_rows * about.num_columns * _BYTES_PER_PACKED_CELL, max_mb)
    names = about.schema.to_arrow_schema().names

    def body(skip: int, columns: Sequence[int]) -> pd.DataFrame:
        with reading(path), pa.parquet.ParquetFile(path) as file:
            table = file.read([names[at] for at in columns]).to_pandas(ignore_metadata=True)
        return table.set_axis(list(columns), axis=1).set_axis(pd.RangeIndex(1, len(table) + 1))

    return Sheet([names], body)


def _workbook(path: Path, max_mb: float) -> list[Sheet]:
    import openpyxl

    with ZipFile(path) as archive:
        refuse_large(path, sum(member.file_size for member in archive.infolist()), max_mb)
    sheets = []
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),  # About styles, which we do not read.
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state them wrongly.
            rows = [["" if cell is None else str(cell) for cell in row] for row in sheet.values]
            sheets.append(sheet_of(rows, sheet.title))
    return sheets


def _text(path: Path) -> Sheet:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = file.read(_TOP_CHARACTERS)
    if "\0" in start[:1000]:
        raise ValueError("it is not UTF-8 text")
    lines = list(islice(io.StringIO(start), TOP_ROWS))
    separator = max(_SEPARATORS, key=partial(_rows_alike, lines))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    top, lines_before = [], [0]
    for row in reader:
        top.append([_unescaped(cell.strip()) for cell in row])
        lines_before.append(reader.line_num)
    decimal_commas = has_decimal_commas(chain.from_iterable(top), separator)

    def body(skip: int, columns: Sequence[int]) -> pd.DataFrame:
        if skip >= len(top):
            return _frame({}, columns)
        widths = Counter(len(row) for row in top[skip:] if len(row) > max(columns))
        width = max(widths, key=widths.__getitem__, default=max(columns) + 1)
        named = max(map(len, top[:skip]))
        _refuse_wide(path, dict(enumerate(top[skip:], skip + 1)), named)
        with reading(path):
            if any(len(row) != width and "\ufffd" in "".join(row) for row in top[skip:]):
                raise ValueError("it is not UTF-8 text")  # Arrow would fail at such a row with a traceback.
            table = _tidy(_split_lines(path, separator, lines_before[skip], width, named, columns))
        return table.apply(with_decimal_points) if decimal_commas and len(table) else table

    return Sheet(top, body, cut_short=_breaks_off(path, separator))


def _breaks_off(path: Path, separator: str) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 2**16))
        lines = file.read().splitlines(keepends=True)[-2:]
    cells = [line.count(separator.encode()) for line in lines]
    return len(lines) == 2 and not lines[1].endswith((b"\n", b"\r")) and bool(lines[1].strip()) and cells[1] < cells[0]


def _rows_alike(lines: list[str], separator: str) -> int:
    """How many lines this separator cuts into the same number of cells."""
    return max(Counter(len(row) for row in csv.reader(lines, delimiter=separator) if len(row) > 1).values(), default=0)


def _split_lines(path: Path, separator: str, skip: int, width: int, named: int, columns: Sequence[int]) -> pd.DataFrame:
    """Arrow reads the rows that have `width` cells, and hands us the others."""
    uneven: dict[int, list[str]] = {}

    def set_aside(row: pa.csv.InvalidRow) -> str:
        cells = next(csv.reader([row.text], delimiter=separator, skipinitialspace=True), [])
        uneven[row.number] = [] if row.text.startswith("#") else cells
        return "skip"

    wanted = list(map(str, columns))
    table = pa.csv.read_csv(
        path,
        pa.csv.ReadOptions(skip_rows=skip, column_names=list(map(str, range(width))), use_threads=False),
        pa.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pa.csv.ConvertOptions(include_columns=wanted, column_types=dict.fromkeys(wanted, pa.large_string())),
    ).to_pandas()
    rows = pd.RangeIndex(skip + 1, skip + 1 + len(table) + len(uneven))
    table = table.set_axis(list(columns), axis=1).set_axis(rows.difference(list(uneven)))
    if not uneven:
        return table
    _refuse_wide(path, uneven, named)
    return pd.concat([table, _frame(uneven, columns)]).sort_index()


def _refuse_wide(path: Path, rows: dict[int, list[str]], named: int) -> None:
    for number, cells in rows.items():
        if "".join(cells[named:]).strip() and not cells[0].startswith("#"):
            raise SoilError(
                f"{path}, row {number} has more cells than the header. Name each column, or remove the cell."
            )


def _frame(rows: dict[int, list[str]], columns: Sequence[int]) -> pd.DataFrame:
    cells = {at: [row[at] if at < len(row) else "" for row in rows.values()] for at in columns}
    return pd.DataFrame(cells, index=np.fromiter(rows, int), dtype="str")


def _tidy(table: pd.DataFrame) -> pd.DataFrame:
    for at in table:
        column = table[at].str.strip()
        if (escaped := column.str.startswith("'")).any():
            column[escaped] = column[escaped].map(_unescaped)
        table[at] = column.mask(column == "")
    return table


def _unescaped(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running text as a formula."""
    return cell[1:] if cell.startswith("'") and cell.lstrip("'").startswith(tuple("=+-@")) else cell
