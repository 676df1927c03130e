"""Cuts a text file into cells."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from soil_pipeline.errors import SoilError
from soil_pipeline.tables.dates import iso_type
from soil_pipeline.tables.numerals import MISSING, has_decimal_commas, with_decimal_points

TOP_ROWS = 200
_TOP_CHARACTERS = 2**20
_SEPARATORS = "\t;,|"
Kinds = dict[int, Literal["number", "time", "label"]]  # What columns should hold, by position.


class TextFile:
    """Its top rows show the separator and the decimal mark. Arrow reads the rest."""

    def __init__(self, path: Path) -> None:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            start = file.read(_TOP_CHARACTERS)
        if "\0" in start[:1000]:
            raise ValueError("it is not UTF-8 text")
        lines = list(islice(io.StringIO(start), TOP_ROWS))
        self.path, self.separator = path, max(_SEPARATORS, key=partial(_rows_alike, lines))
        self.top: list[list[str]] = []
        self._lines_before = [0]  # Each row, since a cell can hold a line break.
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        for row in reader:
            self.top.append(_trimmed(row))
            self._lines_before.append(reader.line_num)
        self._decimal_commas = has_decimal_commas(chain.from_iterable(self.top), self.separator)

    def rows(self) -> Iterator[list[str]]:
        with self.path.open(encoding="utf-8-sig", errors="replace") as file:
            for row in csv.reader(file, delimiter=self.separator, skipinitialspace=True):
                yield _trimmed(row)

    def breaks_off(self) -> bool:
        """Whether the file ends within a row, as an interrupted copy does."""
        with self.path.open("rb") as file:
            file.seek(max(0, self.path.stat().st_size - 2**16))
            lines = file.read().splitlines(keepends=True)[-2:]
        cells = [line.count(self.separator.encode()) for line in lines if line.strip()]
        return len(cells) == 2 and cells[1] < cells[0] and not lines[1].endswith((b"\n", b"\r"))

    def body(self, skip: int, columns: Sequence[int], kinds: Kinds) -> pd.DataFrame:
        if skip >= len(self.top):
            return frame({}, columns)
        self._refuse_wide(dict(enumerate(self.top[skip:], skip + 1)), skip)
        widths = Counter(len(row) for row in self.top[skip:] if len(row) > max(columns))
        width = max(widths, key=widths.__getitem__, default=max(columns) + 1)
        try:
            table = self._split(skip, width, {at: self._type(kinds.get(at), skip, at) for at in columns})
        except pa.ArrowInvalid:
            table = self._split_uneven(skip, width, columns)
        tidy(table)
        if self._decimal_commas:
            for at in table.select_dtypes("str"):
                table[at] = with_decimal_points(table[at])
        return table

    def _type(self, kind: str | None, skip: int, at: int) -> pa.DataType:
        """Converting cells as they are split saves storing them as text."""
        if kind == "time" and at < len(self.top[skip]):
            return iso_type(self.top[skip][at]) or pa.large_string()
        return {"number": pa.float64(), "label": pa.dictionary(pa.int32(), pa.string())}.get(
            kind or "", pa.large_string()
        )

    def _split(
        self,
        skip: int,
        width: int,
        types: dict[int, pa.DataType],
        on_uneven_row: Callable[[pa.csv.InvalidRow], str] | None = None,
    ) -> pd.DataFrame:
        """Fails at a row that does not have `width` cells, or at a cell that is not of its column's type."""
        table = pa.csv.read_csv(
            self.path,
            pa.csv.ReadOptions(
                skip_rows=self._lines_before[skip],
                column_names=list(map(str, range(width))),
                use_threads=on_uneven_row is None,  # Threads do not know the row's number.
            ),
            pa.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=on_uneven_row is not None,
                ignore_empty_lines=False,
                invalid_row_handler=on_uneven_row,
            ),
            pa.csv.ConvertOptions(
                include_columns=list(map(str, types)),
                column_types={str(at): each for at, each in types.items()},
                null_values=MISSING,
                decimal_point="," if self._decimal_commas else ".",
            ),
        ).to_pandas(split_blocks=True, self_destruct=True)
        first = self._lines_before[skip] + 1
        return table.set_axis(list(types), axis=1).set_axis(pd.RangeIndex(first, first + len(table)))

    def _split_uneven(self, skip: int, width: int, columns: Sequence[int]) -> pd.DataFrame:
        """All as text. Short rows are padded, and comments are left out."""
        if any(len(row) != width and "\ufffd" in "".join(row) for row in self.top[skip:]):
            raise ValueError("it is not UTF-8 text")  # Arrow would fail at such a row with a traceback.
        uneven: dict[int, list[str]] = {}

        def set_aside(row: pa.csv.InvalidRow) -> str:
            cells = next(csv.reader([row.text], delimiter=self.separator, skipinitialspace=True), [])
            uneven[row.number] = [] if row.text.startswith("#") else cells
            return "skip"

        table = self._split(skip, width, dict.fromkeys(columns, pa.large_string()), set_aside)
        if not uneven:
            return table
        self._refuse_wide(uneven, skip)
        rows = pd.RangeIndex(table.index.start, table.index.stop + len(uneven))
        return pd.concat([table.set_axis(rows.difference(list(uneven))), frame(uneven, columns)]).sort_index()

    def _refuse_wide(self, rows: dict[int, list[str]], skip: int) -> None:
        named = max(map(len, self.top[: skip or None]))  # A table may have no header.
        for number, cells in rows.items():
            if "".join(cells[named:]).strip() and not cells[0].startswith("#"):
                raise SoilError(
                    f"{self.path}, row {number} has more cells than the header. Name each column, or remove the cell."
                )


def _rows_alike(lines: list[str], separator: str) -> int:
    """How many lines this separator cuts into the same number of cells."""
    return max(Counter(len(row) for row in csv.reader(lines, delimiter=separator) if len(row) > 1).values(), default=0)


def frame(rows: dict[int, list[str]], columns: Sequence[int]) -> pd.DataFrame:
    cells = {at: [row[at] if at < len(row) else "" for row in rows.values()] for at in columns}
    return pd.DataFrame(cells, index=np.fromiter(rows, int), dtype="str")


def tidy(table: pd.DataFrame) -> pd.DataFrame:
    """Trims the cells of text in place, and makes blank ones missing."""
    for at in table.select_dtypes("str"):
        column = table[at].str.strip()
        if (escaped := column.str.startswith("'")).any():
            column[escaped] = column[escaped].map(_unescaped)
        table[at] = column.mask(blank) if (blank := column == "").any() else column
    for at in table.select_dtypes("category"):
        table[at] = table[at].map(lambda label: _unescaped(label.strip()) or None)
    return table


def _trimmed(row: list[str]) -> list[str]:
    cells = list(map(str.strip, row))
    return list(map(_unescaped, cells)) if "'" in "".join(cells) else cells


def _unescaped(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running text as a formula."""
    return cell[1:] if cell.startswith("'") and cell.lstrip("'").startswith(tuple("=+-@")) else cell
