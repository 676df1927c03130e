"""Reads one file of any format, checks its readings, and keeps account of what became of them."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from soil_pipeline.channels import CHANNELS
from soil_pipeline.sources.era5_files import read_era5_file
from soil_pipeline.sources.era5_layouts import is_era5_file
from soil_pipeline.sources.loggers.names import role_of
from soil_pipeline.sources.loggers.places import labels
from soil_pipeline.sources.loggers.reader import Readings, read_logger_file, refuse_own_output
from soil_pipeline.sources.loggers.request import Request
from soil_pipeline.tables import numbers
from soil_pipeline.tables.sheets import reading, refuse_large
from soil_pipeline.traces.quality import far_off, impossible, spikes, stuck

ERA5 = "ERA5"
_PORTS_APART = 10  # °C
_SERIES_APART = 2**34  # Seconds. Added for each series, it lets one pass check them all.


@dataclass(frozen=True)
class Account:
    """What became of a file's rows and values."""

    format: str
    rows_read: int
    left_out: dict[str, int]  # Rows, by reason.
    masked: dict[str, int]  # Values, by channel and reason, such as `t_soil stuck`.
    notes: list[str]
    doubts: list[str]  # What was left out that the user may want back. Every result repeats these.

    @property
    def counts(self) -> str:
        return (
            f"{self.rows_read:,} rows read, {sum(self.left_out.values()):,} left out{_why(self.left_out)}, "
            f"{sum(self.masked.values()):,} values masked{_why(self.masked)}."
        )


def _why(counts: dict[str, int]) -> str:
    return f" ({reasons(counts)})" if counts else ""


def reasons(counts: dict[str, int]) -> str:
    return ", ".join(f"{reason}: {count:,}" for reason, count in counts.items())


def take_in(request: Request) -> tuple[pd.DataFrame, Account]:
    """A file's checked readings: `site, port, time` and its channels, in that order of rows."""
    with reading(request.path):
        refuse_large(request.path, request.path.stat().st_size, request.settings.max_file_mb)
        era5 = is_era5_file(request.path)
    return _all_checked([_era5_readings(request)] if era5 else read_logger_file(request))


def take_in_table(table: pd.DataFrame) -> tuple[pd.DataFrame, Account]:
    """The same for a table in memory that has `site`, `time` in UTC, and channels under our names."""
    refuse_own_output(table.columns, "The input")
    timed = table.dropna(subset="time")
    ports = next((timed[name] for name in timed if role_of(str(name)) == "port"), None)
    return _all_checked([_as_readings("table", timed, ports, Counter({"no time": len(table) - len(timed)}))])


def _all_checked(tables: list[Readings]) -> tuple[pd.DataFrame, Account]:
    rows_read = sum(len(table.rows) + table.left_out.total() for table in tables)
    masked = sum((table.masked for table in tables), Counter[str]())
    checked = [_checked(table, masked) for table in tables]
    left_out = sum((table.left_out for table in tables), Counter[str]())
    notes = list(dict.fromkeys(note for table in tables for note in table.notes))
    notes += [note for table in checked for note in _port_disagreements(table)]
    account = Account(
        tables[0].format,
        rows_read,
        dict(left_out),
        dict(+masked),
        notes,
        [doubt for table in tables for doubt in table.doubts],
    )
    if len(checked) == 1:
        return checked[0], account
    sheets = pd.concat(checked).astype({"site": "category", "port": "category"})
    return sheets.sort_values(["site", "port", "time"], ignore_index=True), account


def _era5_readings(request: Request) -> Readings:
    site = request.rule.site and request.known_as(request.rule.site)
    unlisted = request.any_site and not (site and request.is_site(site))
    table = read_era5_file(request.path, None if unlisted else request.sites, site)
    return _as_readings(ERA5, table, None, Counter())


def _as_readings(kind: str, table: pd.DataFrame, ports: pd.Series | None, left_out: Counter[str]) -> Readings:
    rows = pd.DataFrame({"site": labels(table["site"], table.index), "port": labels(ports, table.index)})
    probes = [(name, numbers(table[name], "The input").to_numpy(np.float32)) for name in CHANNELS if name in table]
    return Readings(kind, rows.assign(time=table["time"].astype("datetime64[s]")), probes, left_out)


def _checked(table: Readings, masked: Counter[str]) -> pd.DataFrame:
    """Puts the rows in order, drops repeats, masks each probe's faults, and averages replicate probes."""
    rows = table.rows
    series = (
        rows["site"].cat.codes.to_numpy(np.int64) * len(rows["port"].cat.categories) + rows["port"].cat.codes.values
    )
    seconds = series * _SERIES_APART + rows["time"].to_numpy().view(np.int64)
    order: np.ndarray | slice = slice(None)
    if (seconds[1:] <= seconds[:-1]).any():
        order = _distinct_rows_in_order(seconds, [values for _, values in table.probes])
    table.left_out["repeated"] = len(rows) - len(seconds[order])
    if (stray := far_off(time := rows["time"].to_numpy()[order])).any():
        order, table.left_out["stray date"] = np.arange(len(rows))[order][~stray], int(stray.sum())
        table.doubts.append(f"The rows dated {time[stray][0]} lie years from all others, and are left out.")
    seconds, channels = seconds[order], dict[str, np.ndarray]()
    for channel in CHANNELS:
        replicates = [np.require(values[order], requirements="W") for name, values in table.probes if name == channel]
        for values in replicates:
            _mask(values, impossible(channel, values), masked, f"{channel} impossible")
            if table.format != ERA5:
                _mask(values, spikes(channel, seconds, values, channels.get("theta_soil")), masked, f"{channel} spike")
                _mask(values, stuck(channel, seconds, values), masked, f"{channel} stuck")
        if replicates:
            channels[channel] = (
                pd.DataFrame(np.stack(replicates, 1)).mean(axis=1).to_numpy() if replicates[1:] else replicates[0]
            )
    return pd.DataFrame({name: rows[name].array[order] for name in ("site", "port", "time")} | channels, copy=False)


def _port_disagreements(table: pd.DataFrame) -> list[str]:
    """Some port's probe is wrong, but the readings cannot say which."""
    if "t_soil" not in table or len(table["port"].cat.categories) < 2:
        return []
    ranges = table.groupby(["site", "port"])["t_soil"].median().groupby("site").agg(["min", "max"])
    return [
        f"The ports of site '{site}' disagree: t_soil lies around {low:.1f} °C at one and {high:.1f} °C at another. "
        "They are averaged, so check the probes, or add a logger's file, which outranks them."
        for site, low, high in ranges.itertuples()
        if high - low > _PORTS_APART
    ]


def _mask(values: np.ndarray, faults: np.ndarray, masked: Counter[str], reason: str) -> None:
    values[faults] = np.nan
    masked[reason] += int(np.count_nonzero(faults))


def _distinct_rows_in_order(seconds: np.ndarray, columns: list[np.ndarray]) -> np.ndarray:
    order = np.argsort(seconds, kind="stable")
    ties = np.flatnonzero(np.diff(seconds[order]) == 0)
    tied = np.union1d(ties, ties + 1)
    repeats = pd.DataFrame(dict(enumerate(column[order[tied]] for column in (seconds, *columns)))).duplicated()
    return np.delete(order, tied[repeats.to_numpy(bool)])
