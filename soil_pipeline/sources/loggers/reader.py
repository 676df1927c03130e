"""The one reader of loggers' and people's tables."""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import time

import numpy as np
import pandas as pd

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sources.loggers import li8100
from soil_pipeline.sources.loggers.formats import Header, find_header
from soil_pipeline.sources.loggers.names import TIME_ROLES, role_of, zone_in
from soil_pipeline.sources.loggers.places import labels, sites_of_rows
from soil_pipeline.sources.loggers.probes import Probe, ask_for_channels, choose_probes, converted
from soil_pipeline.sources.loggers.request import Request
from soil_pipeline.sources.loggers.timing import interval_starts, shown_times, utc_times
from soil_pipeline.tables.sheets import Sheet, open_sheets
from soil_pipeline.tables.text import Kinds


@dataclass
class Readings:
    """One table's rows in UTC and in our units, before quality control."""

    format: str
    rows: pd.DataFrame  # site, port and time.
    probes: list[tuple[str, np.ndarray]]  # A channel and its values. Replicates repeat the channel.
    left_out: Counter[str] = field(default_factory=Counter)  # Rows, by reason.
    notes: list[str] = field(default_factory=list)


def read_logger_file(request: Request) -> list[Readings]:
    """The readings of a file, or of each sheet of a workbook that has any."""
    sheets = open_sheets(request.path, request.settings.max_file_mb)
    if sheets and li8100.is_raw_li8100(sheets[0]):
        sheets = [li8100.summary_sheet(request.path)]
    headed = [(sheet, header) for sheet in sheets if (header := find_header(sheet.top, request.rule.time_column))]
    timed = [(sheet, header) for sheet, header in headed if _roles(header, request).keys() & TIME_ROLES]
    if not headed:
        raise SoilError(f"{request.path} is empty. Remove it, or copy it again.")
    if not timed:
        problem = f"{request.path} has no column 'time'. It has {listed(headed[0][1].names)}. Rename one, or name it."
        raise request.ask(problem, ['time_column = "its name"'])
    chosen = [(sheet, header, probes) for sheet, header in timed if (probes := choose_probes(header, request))]
    if not chosen:
        sheet, header = timed[0]
        raise ask_for_channels(header, next(iter(sheet.top[header.rows :]), []), request)
    tables = [_read_sheet(sheet, header, probes, _for_sheet(sheet, request)) for sheet, header, probes in chosen]
    if not any(len(table.rows) or table.left_out for table in tables):
        raise SoilError(f"{request.path} has a header and no readings. Remove it, or copy it again.")
    return tables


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
    kinds: Kinds = {at: "label" if role in ("site", "port") else "time" for role, at in roles.items()}
    kinds |= {probe.at: "number" for probe in probes}
    body = _body(sheet, header, kinds, left_out)
    time_roles = {role: at for role, at in roles.items() if role not in ("site", "port")}
    headings = " ".join(f"{header.names[at]} {header.unit(at)}" for at in time_roles.values())

    def column(at: int) -> pd.Series:
        return body[at].rename(header.names[at])

    def keep(wanted: pd.Series, reason: str) -> None:
        nonlocal body, rows
        if not wanted.all():
            left_out[reason] += int((~wanted).sum())
            body, rows = body[wanted], rows[wanted]

    stamps = shown_times({role: column(at) for role, at in time_roles.items()}, headings, request)
    rows = pd.DataFrame({"time": stamps.times, "in_utc": stamps.in_utc}, copy=False)
    keep(rows["time"].notna(), "no time")
    named, rows["port"] = (labels(body.get(roles.get(role)), body.index) for role in ("site", "port"))
    own_site = header.format.site_mark and re.search(header.format.site_mark, header.above, re.MULTILINE)
    rows["site"] = sites_of_rows(named, rows["port"], own_site[1].strip() if own_site else None, request)
    keep(rows["site"] != "", "not wanted")
    dates_only = len(rows) > 0 and not stamps.in_utc.any() and rows["time"].head(1000).dt.time.eq(time()).all()
    rows["time"] = utc_times(rows, rows["in_utc"].to_numpy(), headings, header, request)
    keep(rows["time"].notna(), "in a clock change")
    notes = _notes(header, probes, roles)
    if len(rows) and _stamps_end_intervals(header, probes, roles, request):
        rows["time"] = interval_starts(rows, request)
        notes.append("Times were moved from the end of each interval to its start.")
    elif dates_only:
        notes.append("There are dates but no times of day, so each reading is placed at midnight.")
    values = [(probe.channel, converted(probe, column(probe.at), rows, request).to_numpy()) for probe in probes]
    return Readings(header.format.name, rows, values, left_out, notes)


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
