"""A short description of each format, and how to find its header."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from soil_pipeline.sources.loggers.names import TIME_ROLES, role_of, understand
from soil_pipeline.tables.headers import wordiest_row
from soil_pipeline.tables.numerals import is_number

_HEADER_SEARCH_ROWS = 100
_MOST_ROWS_UNDER_HEADER = 3


@dataclass(frozen=True)
class Format:
    name: str
    mark: str  # Found in the rows down to the header, joined by commas and line ends.
    standard_time: bool = True
    own_units: Mapping[str, str] = field(default_factory=dict)  # For channels whose unit the file leaves unsaid.
    aliases: Mapping[str, str] = field(default_factory=dict)  # Further names of channels.
    qualifiers: str | None = None  # Parts of a name that mark a derived copy of a column.
    unread: tuple[str, ...] = ()
    interval_mark: str | None = None  # Found under the header of a column whose stamp ends its interval.
    site_mark: str | None = None  # Finds the site's name above the header.


_CHAMBER_AIR = ("t_air",)  # Air in a closed chamber is not the weather.
_CHAMBER_FLUX = {"flux": "umol m-2 s-1"}
FORMATS = (
    Format("Campbell TOA5", r"\ATOA5,", interval_mark="Avg|Tot"),
    Format("LI-COR LI-8250", r"^(.*,)?LI-8250,", own_units=_CHAMBER_FLUX, unread=_CHAMBER_AIR),
    Format("LI-COR LI-8100", r"\b(Exp|Lin)_Flux\b", own_units=_CHAMBER_FLUX, unread=_CHAMBER_AIR),
    Format(
        "AmeriFlux BASE",
        r"\bTIMESTAMP_START,(.*,)?TIMESTAMP_END\b|\bTIMESTAMP_END,(.*,)?TIMESTAMP_START\b",
        own_units={"theta_soil": "%"},
        aliases={"precip": "p"},
        qualifiers=r"_(PI|F|MDS|A)(?=_|$)",
        unread=("flux",),  # A tower's flux is the ecosystem's.
        site_mark=r"^# ?Site: ?([^,\n]+)",
    ),
    Format("table", "", standard_time=False),
)


class Header(NamedTuple):
    format: Format
    above: str
    names: list[str]
    under: list[list[str]]  # Rows between the names and the readings: units first.
    rows: int  # Down to the first reading.

    def unit(self, at: int) -> str:
        return self.notes_on(at)[0] if self.under else ""

    def notes_on(self, at: int) -> list[str]:
        return [row[at] if at < len(row) else "" for row in self.under]


def find_header(top: list[list[str]], time_column: str | None) -> Header | None:
    """The first row that names a time and a channel; failing that, the likeliest row."""
    timed = {
        at: row if any(cell == time_column or role_of(cell) in TIME_ROLES for cell in row if _is_word(cell)) else []
        for at, row in enumerate(top[:_HEADER_SEARCH_ROWS])
    }
    complete = (at for at, row in timed.items() if any(understand(cell, "", {}) for cell in row))
    at = next(complete, None)
    if at is None:
        at = wordiest_row(list(timed.values()) if any(timed.values()) else top)
    if at is None:
        return None
    end = at + 1
    while end < min(len(top), at + 1 + _MOST_ROWS_UNDER_HEADER) and not any(map(_is_reading, top[end])):
        end += 1
    above = "\n".join(",".join(row) for row in top[: at + 1])
    described = next(each for each in FORMATS if re.search(each.mark, above, re.MULTILINE | re.IGNORECASE))
    return Header(described, above, top[at], [row for row in top[at + 1 : end] if any(row)], end)


def _is_word(cell: str) -> bool:
    return bool(cell) and not cell[0].isdigit()


def _is_reading(cell: str) -> bool:
    return (is_number(cell) and cell != "1") or bool(re.search(r"\d{4}|\d[-/.]\d+[-/.]\d", cell))
