"""The one reader of loggers' and people's tables."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sources.loggers import li8100
from soil_pipeline.sources.loggers.formats import Header, find_header
from soil_pipeline.sources.loggers.names import TIME_ROLES, role_of, zone_in
from soil_pipeline.sources.loggers.places import labels, sites_of_rows
from soil_pipeline.sources.loggers.probes import Probe, ask_for_channels, choose_probes, converted
from soil_pipeline.sources.loggers.request import Request, quoted
from soil_pipeline.sources.loggers.timing import interval_starts, shown_times, utc_times
from soil_pipeline.tables.sheets import Sheet, open_sheets
from soil_pipeline.tables.strays import collecting_strays
from soil_pipeline.tables.text import Kinds

_LABELS = ("site", "port")
_OWN_COLUMNS = (("flux_lo",), ("flux_hi",), ("measured", "origin"), ("outside", "origin"), ("derived", "source"))


@dataclass
class Readings:
    """One table's rows in UTC and in our units, before quality control."""

    format: str
    rows: pd.DataFrame  # site, port and time.
    probes: list[tuple[str, np.ndarray]]  # A channel and its values. Replicates repeat the channel.
    left_out: Counter[str] = field(default_factory=Counter)  # Rows, by reason.
    notes: list[str] = field(default_factory=list)
    masked: Counter[str] = field(default_factory=Counter)  # Values, by channel and reason.
    doubts: list[str] = field(default_factory=list)


def read_logger_file(request: Request) -> list[Readings]:
    """The readings of a file, or of each sheet of a workbook that has any."""
    sheets = open_sheets(request.path, request.settings.max_file_mb)
    if sheets and li8100.is_raw_li8100(sheets[0]):
        sheets = [li8100.summary_sheet(request.path)]
    headed = [(sheet, header) for sheet in sheets if (header := find_header(sheet.top, request.rule.time_column))]
    timed = [(sheet, header) for sheet, header in headed if _roles(header, request).keys() & TIME_ROLES]
    if not headed:
        raise SoilError(f"{request.path} is empty. Remove it, or copy it again.")
    for _, header in headed:
        refuse_own_output(header.names, request.path)
    if not timed:
        problem = f"{request.path} has no column 'time'. It has {listed(headed[0][1].names)}. Rename one, or name it."
        raise request.ask(problem, ['time_column = "its name"'])
    chosen = [(sheet, header, probes) for sheet, header in timed if (probes := choose_probes(header, request))]
    if not chosen:
        sheet, header = timed[0]
        raise ask_for_channels(header, _first_row(sheet, header), request)
    tables = [_read_sheet(sheet, header, probes, _for_sheet(sheet, request)) for sheet, header, probes in chosen]
    if not any(len(table.rows) or table.left_out.total() for table in tables):
        raise SoilError(f"{request.path} has a header and no readings. Remove it, or copy it again.")
    return tables


def refuse_own_output(names: Iterable[str], path: Path | str) -> None:
    """Predictions that came back as readings would confirm themselves, and close the interval."""
    given = {str(name).casefold() for name in names}
    if marks := next((marks for marks in _OWN_COLUMNS if given.issuperset(marks)), None):
        raise SoilError(
            f"{path} has the column {listed(marks)}, so it is soil-pipeline's own output, which is never a reading. "
            "Keep it outside the inbox. If it does hold readings, rename that column."
        )


def _for_sheet(sheet: Sheet, request: Request) -> Request:
    """A sheet that is named after a site holds that site's readings."""
    return request.told(site=sheet.name) if request.is_site(sheet.name) else request


def _roles(header: Header, request: Request) -> dict[str, int]:
    """The position of the first column in each role. A time that states its zone comes before one that does not."""
    ordered = sorted(enumerate(header.names), key=lambda column: not zone_in(column[1]))
    roles = {role: at for at, name in reversed(ordered) if (role := role_of(name))}
    for role, name in (("stamp", request.rule.time_column), ("port", request.rule.port_column)):
        if name in header.names:
            roles[role] = header.names.index(name)
    if "stamp" in roles:
        roles.pop("end", None)
    return roles


def _read_sheet(sheet: Sheet, header: Header, probes: list[Probe], request: Request) -> Readings:
    roles, left_out = _roles(header, request), Counter[str]()
    kinds: Kinds = {at: "label" if role in _LABELS else "time" for role, at in roles.items()}
    kinds |= {probe.at: "number" for probe in probes}
    body = _body(sheet, header, kinds, left_out)
    with collecting_strays() as strays:
        rows, dates_only = _placed(body, header, roles, request, left_out)
    notes = _notes(header, probes, roles)
    if len(rows) and _stamps_end_intervals(header, probes, roles, request):
        rows["time"] = interval_starts(rows, request)
        notes.append("Times were moved from the end of each interval to its start.")
    elif dates_only:
        _refuse_unread_clock(header, _first_row(sheet, header), roles, request)
        notes.append("There are dates but no times of day, so each reading is placed at midnight.")
    body = body.reindex(rows.index)
    values, masked = [], Counter[str]()
    for probe in probes:
        with collecting_strays() as cells:
            values.append(converted(probe, body[probe.at].rename(probe.column), rows, request).to_numpy())
        masked[f"{probe.channel} not a number"] += sum(stray.cells for stray in cells)
        strays += cells
    channels = [probe.channel for probe in probes]
    return Readings(
        header.format.name,
        rows,
        list(zip(channels, values, strict=True)),
        left_out,
        notes,
        masked,
        list(map(str, strays)),
    )


def _placed(
    body: pd.DataFrame, header: Header, roles: dict[str, int], request: Request, left_out: Counter[str]
) -> tuple[pd.DataFrame, bool]:
    """The site, port and UTC time of the rows that have them, and whether the file gives only dates."""

    def kept(rows: pd.DataFrame, wanted: pd.Series, reason: str) -> pd.DataFrame:
        left_out[reason] += int((~wanted).sum())
        return rows if wanted.all() else rows[wanted]

    timed = {role: at for role, at in roles.items() if role not in _LABELS}
    headings = " ".join(f"{header.names[at]} {header.unit(at)}" for at in timed.values())
    shown, in_utc = shown_times(
        {role: body[at].rename(header.names[at]) for role, at in timed.items()}, headings, request
    )
    named, ports = (labels(body.get(roles.get(role)), body.index) for role in _LABELS)
    rows = pd.DataFrame({"site": named, "port": ports, "time": shown, "in_utc": in_utc}, copy=False)
    rows = kept(rows, shown.notna(), "no time")
    rows["site"] = sites_of_rows(rows["site"], rows["port"], header.own_site(), request)
    rows = kept(rows, rows["site"] != "", "not wanted")
    first = rows["time"].head(1000)
    dates_only = len(first) > 0 and not in_utc.any() and first.equals(first.dt.normalize())
    rows["time"] = utc_times(rows, rows["in_utc"].to_numpy(), headings, header, request)
    return kept(rows, rows["time"].notna(), "in a clock change"), dates_only


def _body(sheet: Sheet, header: Header, kinds: Kinds, left_out: Counter[str]) -> pd.DataFrame:
    """The rows under the header, without empty rows and the headers of downloads that were joined end to end."""
    body = sheet.body(header.rows, sorted(kinds), kinds)
    timed = min(at for at in kinds if kinds[at] != "label")
    if sheet.cut_short and len(body):
        body, left_out["cut short"] = body.iloc[:-1], 1
    starts = np.flatnonzero(body[timed] == header.names[timed])
    above = header.rows - 1 - len(header.under) if header.format.standard_time else 0  # An instrument's own lines.
    repeated = (starts[:, None] + np.arange(-above, 1 + len(header.under))).clip(0, len(body) - 1)
    body = body.drop(body.index[repeated.ravel()]) if len(starts) else body
    return body.dropna(how="all") if body[timed].hasnans else body


def _stamps_end_intervals(header: Header, probes: list[Probe], roles: dict[str, int], request: Request) -> bool:
    if request.rule.stamp:
        return request.rule.stamp == "end"
    mark = header.format.interval_mark
    marked = any(mark and re.fullmatch(mark, note) for probe in probes for note in header.notes_on(probe.at))
    return marked or "end" in roles


def _first_row(sheet: Sheet, header: Header) -> list[str]:
    return next(iter(sheet.top[header.rows :]), [])


def _refuse_unread_clock(header: Header, row: list[str], roles: dict[str, int], request: Request) -> None:
    for at, (name, cell) in enumerate(zip(header.names, row, strict=False)):
        if at not in roles.values() and re.match(r"\d\d?:\d\d", cell) and not request.rule.time_column:
            problem = f"{request.path} has dates with no time of day, unless column '{name}' is that. Rename it 'time'."
            raise request.ask(problem, [f"time_column = {quoted(name)}"])


def _notes(header: Header, probes: list[Probe], roles: dict[str, int]) -> list[str]:
    sources: dict[str, list[str]] = {}
    for probe in probes:
        sources.setdefault(probe.channel, []).append(probe.column)
    notes = [
        f"{channel} is {'the mean of' if len(columns) > 1 else 'from'} {listed(columns)}."
        for channel, columns in sources.items()
        if columns != [channel]
    ]
    used = {*roles.values(), *(probe.at for probe in probes)}
    unread = [name for at, name in enumerate(header.names) if name and at not in used and not role_of(name)]
    return [*notes, f"Not read: {listed(unread)}."] if unread else notes
