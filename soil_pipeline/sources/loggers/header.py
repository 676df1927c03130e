"""Finds a table's header, and puts its names in our words."""

import re
from collections import Counter
from itertools import islice, zip_longest
from typing import NamedTuple

from soil_pipeline.sources.loggers.formats import FORMATS, Format, format_of
from soil_pipeline.sources.loggers.licor import co2_first
from soil_pipeline.sources.loggers.names import lower, understand, words
from soil_pipeline.sources.loggers.probe_loggers import with_ports
from soil_pipeline.sources.loggers.request import folded
from soil_pipeline.sources.loggers.roles import DAY_ROLES, has_clock, has_date, role_of, zone_in
from soil_pipeline.tables.headers import wordiest_row
from soil_pipeline.tables.numerals import is_number
from soil_pipeline.tables.sheets import Sheet
from soil_pipeline.tables.text import TOP_ROWS

_MOST_ROWS_UNDER_HEADER = 3


class Column(NamedTuple):
    at: int
    name: str  # As messages and soil.toml have it. No two are alike.
    written: str  # As the header has it.
    meaning: str  # In our words. Blank if the format says that it is not to be read.
    derived: bool  # Whether it is a gap-filled copy, or the like.
    under: list[str]  # Its cells between the name and the readings: the unit first.
    cells: list[str]  # Its first readings.

    @property
    def unit(self) -> str:
        return self.under[0] if self.under else ""


class Header(NamedTuple):
    format: Format
    above: list[list[str]]
    columns: list[Column]
    rows: int  # Down to the first reading.

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def own_site(self) -> str:
        above = "\n".join(map(",".join, self.above))
        found = re.search(self.format.site_mark, above, re.MULTILINE) if self.format.site_mark else None
        return found[1].strip() if found else ""


def find_header(sheet: Sheet, described: Format | None, time_column: str | None) -> Header | None:
    """The first row that names a time and a channel; failing that, the likeliest row. A table may have none."""
    top = sheet.top
    at = 0 if described else _row_of_names(top, time_column)
    if at is None:
        return None
    if _is_record(top[at]):
        end, written = at, _made_up_names(top[at])
    else:
        end, written = at + 1, top[at]
        while end < min(len(top), at + 1 + _MOST_ROWS_UNDER_HEADER) and not any(map(_is_reading, top[end])):
            end += 1
    described = described or format_of([row for row in top[: at + 1] if any(row)], converted=False) or FORMATS[-1]
    under = [row for row in top[at + 1 : end] if any(row)]
    sample = [row for row in top[end:] or islice(sheet.rows(), end, end + TOP_ROWS) if len(row) - row.count("") > 1]
    names = with_ports(written, top[:at])
    meanings = co2_first(names, next(iter(sample), [])) if described.chamber else names
    cells = [_by_column(rows, len(names)) for rows in (under, sample)]
    seen, columns = Counter[str](), []
    for place, (name, meaning) in enumerate(zip(names, meanings, strict=True)):
        if name:
            seen[folded(name)] += 1
            name += f" #{seen[folded(name)]}" if seen[folded(name)] > 1 else ""
            plain = re.sub(described.qualifiers, "", meaning, flags=re.I) if described.qualifiers else meaning
            columns.append(
                Column(
                    place,
                    name,
                    written[place],
                    _in_our_words(plain, described),
                    plain != meaning,
                    cells[0][place],
                    cells[1][place],
                )
            )
    return Header(described, top[:at], columns, end)


def _row_of_names(top: list[list[str]], time_column: str | None) -> int | None:
    def names_time(row: list[str]) -> bool:
        names = (cell for cell in row if cell and not cell[0].isdigit())
        return any(folded(name) == folded(time_column or "") or role_of(name) in DAY_ROLES for name in names)

    for at, row in enumerate(top):
        if names_time(row) and any(map(understand, row)):
            return at
    timed = [row if names_time(row) else [] for row in top]
    if any(timed):
        return wordiest_row(timed)
    first = next((at for at, row in enumerate(top) if _is_record(row)), None)
    if first is None:
        return wordiest_row(top)
    above = wordiest_row(top[:first])
    is_title = above is None or 2 * sum(map(bool, top[above])) <= sum(map(bool, top[first]))
    return first if is_title else above


def _is_record(row: list[str]) -> bool:
    """Whether the row is a reading's: it has a date and a number, and names no time."""
    dates = [at for at, cell in enumerate(row) if has_date(cell)]
    has_value = bool(dates) and any(is_number(cell) for at, cell in enumerate(row) if at != dates[0])
    return has_value and not any(role_of(cell) in DAY_ROLES for cell in row)


def _made_up_names(record: list[str]) -> list[str]:
    names = [f"column {number}" for number in range(1, len(record) + 1)]
    at = next(at for at, cell in enumerate(record) if has_date(cell))
    parts = ["date", "time"] if any(map(has_clock, record[at + 1 : at + 2])) else ["time"]
    return [*names[:at], *parts, *names[at + len(parts) :]]


def _is_reading(cell: str) -> bool:
    is_moment = re.search(r"\d{4}|\d[-/.]\d+[-/.]\d|\d:\d\d", cell) and zone_in(cell) != cell.strip("()[]")
    return bool(is_moment or (is_number(cell) and cell != "1"))  # 1 is a unit, too.


def _by_column(rows: list[list[str]], width: int) -> list[list[str]]:
    return [cells for _, *cells in zip_longest([""] * width, *rows, fillvalue="")]


def _in_our_words(name: str, described: Format) -> str:
    for pattern, meaning in described.means.items():
        if match := re.fullmatch(pattern, "_".join(words(lower(name)))):
            return match.expand(meaning)
    return name
