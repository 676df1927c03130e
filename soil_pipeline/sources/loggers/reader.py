"""The one reader of loggers' and people's tables."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sources.loggers.account import Account, reasons
from soil_pipeline.sources.loggers.closures import bad_closures
from soil_pipeline.sources.loggers.daily import with_daily_air
from soil_pipeline.sources.loggers.header import find_header
from soil_pipeline.sources.loggers.names import EXTREMES
from soil_pipeline.sources.loggers.opening import open_tables
from soil_pipeline.sources.loggers.places import LABEL_ROLES, placed
from soil_pipeline.sources.loggers.probes import Choice, Owner, ask_for_channels, choose_probes
from soil_pipeline.sources.loggers.request import Request
from soil_pipeline.sources.loggers.selection import at_wanted_depth, wanted_rows
from soil_pipeline.sources.loggers.table import Table, check_settings
from soil_pipeline.sources.loggers.ties import Readings, refuse_unlike_rows, refuse_unlike_sheets
from soil_pipeline.sources.loggers.timing import (
    ask_for_time,
    has_dates_only,
    interval_starts,
    shown_times,
    time_columns,
)
from soil_pipeline.sources.loggers.values import Values, read_values
from soil_pipeline.sources.loggers.zones import utc_times, zones_stated_in
from soil_pipeline.tables.strays import collecting_strays
from soil_pipeline.tables.text import Kinds

_OWN_COLUMNS = (("flux_lo",), ("flux_hi",), ("measured", "origin"), ("outside", "origin"), ("derived", "source"))


def read_logger_file(request: Request, account: Account) -> list[Readings]:
    """The readings of a file, or of each sheet of a workbook that has any."""
    sheets = open_tables(request, account)
    tables = [
        Table(sheet, header, request, account)
        for sheet, described in sheets
        if (header := find_header(sheet, described, request.rule.time_column))
    ]
    if not tables:
        raise SoilError(f"{request.path} is empty. Remove it, or copy it again.")
    for table in tables:
        refuse_own_output(table.header.names, request.path)
    check_settings(tables)
    if not (timed := [table for table in tables if table.is_timed]):
        raise ask_for_time(tables[0])
    if not (chosen := {table: choices for table in timed if (choices := choose_probes(table))}):
        raise ask_for_channels(timed[0])
    described = next(iter(chosen)).format
    account.format, account.reanalysis = described.name, described.reanalysis
    others = [table.sheet for table in tables if table not in chosen]
    if others:
        account.note(f"Sheets with no readings: {listed((sheet.name for sheet in others), len(others))}.")
    zones = zones_stated_in([row for sheet in others for row in sheet.top])
    with collecting_strays() as strays:
        found = [readings for table, choices in chosen.items() for readings in _read_table(table, choices, zones)]
    for stray in strays:
        account.doubt(str(stray))
    if not found:
        why = f" (left out: {reasons(account.left_out)})" if account.left_out else ""
        raise SoilError(f"{request.path} has a header and no readings{why}. Remove it, or copy it again.")
    refuse_unlike_sheets(found, request)
    return found


def refuse_own_output(names: Iterable[str], path: Path | str) -> None:
    """Predictions that came back as readings would confirm themselves, and close the interval."""
    given = {str(name).casefold() for name in names}
    if marks := next((marks for marks in _OWN_COLUMNS if given.issuperset(marks)), None):
        raise SoilError(
            f"{path} has the column {listed(marks)}, so it is soil-pipeline's own output, which is never a reading. "
            "Keep it outside the inbox. If it does hold readings, rename that column."
        )


def _read_table(table: Table, choices: dict[Owner, Choice], zones: set[str]) -> list[Readings]:
    """A table that has columns for each collar or site is read once for each."""
    account, has_flux = table.account, any("flux" in choice for choice in choices.values())
    rows = wanted_rows(table, pd.DataFrame(index=table.load(_kinds(table, choices, has_flux))), has_flux)
    stamps = shown_times(table, rows.index)
    rows = pd.DataFrame({"time": stamps.times, "in_utc": stamps.in_utc}, copy=False)
    rows = table.kept(rows, stamps.times.notna(), "no time")
    if dates_only := has_dates_only(table, stamps):
        account.note("There are dates but no times of day, so each reading is placed at midnight.")
    else:
        choices = {owner: without for owner, choice in choices.items() if (without := _without_extremes(choice))}
    if not choices:
        raise ask_for_channels(table)
    found = []
    for owner, choice in choices.items() if len(rows) else ():
        own = at_wanted_depth(table, placed(table, rows, owner, has_flux), choice)
        own = own.assign(time=utc_times(table, own, zones, dates_only))
        own = table.kept(own, own["time"].notna(), "in a clock change")
        best = [probe.column for tiers in choice.values() for probe in tiers[0]]
        found.append(_readings(table, own.assign(time=interval_starts(table, own, best, has_flux)), choice))
    for readings in found:
        refuse_unlike_rows(table, readings)
    if table.format.note:
        account.note(table.format.note)
    if unread := [column.name for column in table.header.columns if column.at not in table.used]:
        account.note(f"Not read: {listed(unread, len(unread))}.")
    return found


def _kinds(table: Table, choices: dict[Owner, Choice], has_flux: bool) -> Kinds:
    """The columns that are likely to be needed. One pass over the file reads them all."""
    roles = [*LABEL_ROLES, "depth", "zone", *(["gas", "flag", "unit"] if has_flux else [])]
    kinds: Kinds = {column.at: "label" for role in roles for column in table.roles.get(role, [])}
    kinds |= {column.at: "number" for column in table.roles.get("fit", []) if has_flux}
    kinds |= {
        probe.column.at: "number" for choice in choices.values() for tiers in choice.values() for probe in tiers[0]
    }
    return kinds | {column.at: "time" for column in time_columns(table).values()}


def _without_extremes(choice: Choice) -> Choice:
    return {channel: tiers for channel, tiers in choice.items() if channel not in EXTREMES}


def _readings(table: Table, rows: pd.DataFrame, choice: Choice) -> Readings:
    found = read_values(table, choice, rows[["site", "port", "time"]])
    for read in found:
        if read.probe.channel in rows:  # It flags the rows at that channel's depth.
            read.values[~rows[read.probe.channel].to_numpy()] = np.nan
    wanted = _without_bad_closures(table, found, rows.index)
    probes = with_daily_air(table, found)
    if not wanted.all():
        rows, probes = rows[wanted], [(channel, values[wanted]) for channel, values in probes]
    return Readings(rows[["site", "port", "time"]], probes, table.sheet.name)


def _without_bad_closures(table: Table, found: list[Values], rows: pd.Index) -> np.ndarray:
    """Masks their flux, and flags the rows to keep. A closure's row stays if the file has other channels."""
    wanted, fluxes = np.ones(len(rows), bool), [read for read in found if read.probe.channel == "flux"]
    for reason, bad in bad_closures(table, fluxes[0], rows).items() if fluxes else ():
        bad = bad & ~np.isnan(fluxes[0].values)
        for flux in fluxes:
            flux.values[bad] = np.nan
        if len(fluxes) == len(found):
            wanted &= ~bad
            table.account.leave_out(reason, np.count_nonzero(bad))
        else:
            table.account.mask(f"flux {reason}", np.count_nonzero(bad))
    return wanted
