"""A short description of each format, and how to find its header."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from soil_pipeline.sources.loggers.names import TIME_ROLES, role_of, understand, zone_in
from soil_pipeline.tables.headers import wordiest_row
from soil_pipeline.tables.numerals import is_number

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
    Format("Campbell TOA5", r"^TOA5,", interval_mark="Avg|Tot"),
    Format("LI-COR LI-8250", r"(^|,)LI.8250,", own_units=_CHAMBER_FLUX, unread=_CHAMBER_AIR),
    Format("LI-COR LI-8100", r"\bDate.IV\b|\bObs#", own_units=_CHAMBER_FLUX, unread=_CHAMBER_AIR),
    Format(  # Its FC is the ecosystem's flux, not the soil's, and is not read.
        "AmeriFlux BASE",
        r"^(?=.*\bTIMESTAMP.START\b).*\bTIMESTAMP.END\b",
        own_units={"theta_soil": "%"},
        aliases={"precip": "p"},
        qualifiers=r"_(PI|F|MDS|A)(?=_|$)",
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

    def own_site(self) -> str | None:
        found = re.search(self.format.site_mark, self.above, re.MULTILINE) if self.format.site_mark else None
        return found[1].strip() if found else None

    def notes_on(self, at: int) -> list[str]:
        return [row[at] if at < len(row) else "" for row in self.under]


def find_header(top: list[list[str]], time_column: str | None) -> Header | None:
    """The first row that names a time and a channel; failing that, the likeliest row."""

    def names_time(row: list[str]) -> bool:
        return any(cell == time_column or role_of(cell) in TIME_ROLES for cell in row if cell and not cell[0].isdigit())

    complete = (at for at, row in enumerate(top) if names_time(row) and any(understand(cell, "", {}) for cell in row))
    if (at := next(complete, None)) is None:
        timed = [row if names_time(row) else [] for row in top]
        at = wordiest_row(timed if any(timed) else top)
    if at is None:
        return None
    end = at + 1
    while end < min(len(top), at + 1 + _MOST_ROWS_UNDER_HEADER) and not any(map(_is_reading, top[end])):
        end += 1
    above = "\n".join(",".join(row) for row in top[: at + 1])
    described = next(each for each in FORMATS if re.search(each.mark, above, re.MULTILINE | re.IGNORECASE))
    return Header(described, above, top[at], [row for row in top[at + 1 : end] if any(row)], end)


def _is_reading(cell: str) -> bool:
    is_moment = re.search(r"\d{4}|\d[-/.]\d+[-/.]\d|\d:\d\d", cell) and zone_in(cell) != cell.strip("()[]")
    return bool(is_moment or (is_number(cell) and cell != "1"))  # 1 is a unit, too.
