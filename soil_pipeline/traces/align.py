"""Puts readings on a regular step and cuts them into traces."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import gcd
from typing import Any

import numpy as np
import pandas as pd

from soil_pipeline.channels import AIR_RANGE, CHANNELS, PROPERTIES, READ_SHARE, Origin, drivers_of, measured_channels
from soil_pipeline.config.data import DataSettings
from soil_pipeline.drivers.completion import LONGEST_GAP_DAYS
from soil_pipeline.drivers.sources import SOIL, DriverSource, source_channel
from soil_pipeline.errors import SoilError
from soil_pipeline.land.gaps import fill_short_gaps
from soil_pipeline.land_cover import cover_of
from soil_pipeline.tables.clocks import usual_spacing
from soil_pipeline.traces.traceset import TraceSet, concatenate

_SUMMED = [name for name, quantity in CHANNELS.items() if quantity.summed]
_COUNTS = ("length", "member")
_INTERPOLATED = drivers_of("hybrid")
# In seconds. A day's rain is better shared among its hours than left to fall at midnight.
_LONGEST_SPREAD = {"precip": 86400} | dict.fromkeys(drivers_of("era5-extended"), 3600)
_HOUR, _DAY = 3600, 86400
_COLDEST_HOUR, _WARMEST_HOUR = 5, 15


def on_step(readings: pd.DataFrame, step_minutes: int) -> pd.DataFrame:
    """One site's readings as one row for each step that has any, indexed by the step's start.

    Regular weather readings that are longer than the step are spread over the steps that they cover. Days
    that have a range of air temperature get its course through the day.
    """
    if not readings["time"].is_monotonic_increasing:
        readings = readings.dropna(subset="time").sort_values("time", kind="stable")
    if AIR_RANGE in readings:
        others = on_step(readings.drop(columns=["t_air", AIR_RANGE]), step_minutes)
        return others.join(on_step(_hourly_air(readings), step_minutes), how="outer")
    seconds, step = readings["time"].to_numpy("datetime64[s]").view(np.int64), 60 * step_minutes
    channels = {name: readings[name].to_numpy(np.float32) for name in measured_channels(readings)}
    spacing, regular = usual_spacing(readings["time"].to_numpy())
    straddles = regular and step % spacing and spacing % 300 == 0
    long = [name for name in channels if straddles and spacing <= _LONGEST_SPREAD.get(name, 0)]
    table = _by_step(seconds, {name: channels[name] for name in channels if name not in long}, step)
    if long:
        length = gcd(step, spacing, _HOUR if spacing == _DAY else 0)  # Of pieces that lie within one step.
        counts = (_day_lengths(seconds) if spacing == _DAY else np.full(len(seconds), spacing)) // length
        pieces = {name: _spread(name, seconds, channels[name], spacing, counts) for name in long}
        seconds = np.repeat(seconds, counts) + length * _positions(counts)
        order = np.argsort(seconds, kind="stable")
        table = table.join(_by_step(seconds[order], {name: pieces[name][order] for name in long}, step), how="outer")
    table = table[list(channels)].dropna(how="all")
    if step > 3600 and "flux" in channels:
        read = readings["time"].to_numpy("datetime64[s]")[np.isfinite(channels["flux"])]
        table[READ_SHARE] = _read_shares(read, step)
    return table


def _read_shares(time: np.ndarray, step: int) -> pd.Series:
    """A reading stands for its hour or, in a regular series, for the time up to the next."""
    spacing, regular = usual_spacing(time)
    stands_for = spacing if regular and 3600 < spacing <= step else 3600
    hours = pd.DatetimeIndex(time).floor("h").unique()
    return (hours.floor(f"{step}s").value_counts() * stands_for / step).clip(upper=1).astype("float32")


def _spread(name: str, seconds: np.ndarray, values: np.ndarray, spacing: int, counts: np.ndarray) -> np.ndarray:
    """Cuts each reading into pieces: an amount is shared, a mean is held, and a state moves on to the next."""
    if name in _SUMMED or name == "ssrd":
        return np.repeat(values / counts if name in _SUMMED else values, counts)
    change = np.append(np.where(np.diff(seconds) == spacing, np.nan_to_num(np.diff(values)), 0), 0)
    return np.repeat(values, counts) + np.repeat(change / counts, counts) * _positions(counts)


def _hourly_air(days: pd.DataFrame) -> pd.DataFrame:
    """Air temperature that rises from dawn to afternoon and falls again, each as half a cosine.

    Rows start at local midnight. Each day keeps its mean and its range. One without a range stays at its mean.
    """
    seconds = days["time"].to_numpy("datetime64[s]").view(np.int64)
    counts = _day_lengths(seconds) // _HOUR
    hours = _positions(counts)
    rising = _WARMEST_HOUR - _COLDEST_HOUR
    phase = np.interp((hours - _COLDEST_HOUR) % 24, [0, rising, 24], [0, np.pi, 2 * np.pi])
    swing = pd.Series(-np.cos(phase) / 2)
    swing -= swing.groupby(np.repeat(seconds, counts)).transform("mean")  # It is 0, unless the clocks change.
    means, ranges = (np.repeat(days[name].to_numpy(), counts) for name in ("t_air", AIR_RANGE))
    time = (np.repeat(seconds, counts) + _HOUR * hours).astype("datetime64[s]")
    return pd.DataFrame({"time": time, "t_air": means + np.nan_to_num(ranges) * swing.to_numpy()})


def _day_lengths(seconds: np.ndarray) -> np.ndarray:
    """A day on which the clocks change has 23 or 25 hours."""
    gaps = np.diff(seconds, append=seconds[-1:] + _DAY)
    return np.where(np.abs(gaps - _DAY) == _HOUR, gaps, _DAY)


def _positions(counts: np.ndarray) -> np.ndarray:
    """0, 1, 2, ... within each of several runs of these lengths."""
    return np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)


def _by_step(seconds: np.ndarray, channels: Mapping[str, np.ndarray], step: int) -> pd.DataFrame:
    steps = seconds // step
    firsts = np.flatnonzero(np.diff(steps, prepend=steps[:1] - 1))
    sizes, columns = np.diff(firsts, append=len(steps)), {}
    for name, values in channels.items():
        missing = np.flatnonzero(np.isnan(values))
        counts = sizes - np.bincount(firsts.searchsorted(missing, "right") - 1, minlength=len(firsts))
        known = values.astype(float)
        known[missing] = 0
        totals = np.where(counts, np.add.reduceat(known, firsts), np.nan)
        columns[name] = (totals if name in _SUMMED else totals / counts).astype(np.float32)
    return pd.DataFrame(columns, pd.DatetimeIndex((steps[firsts] * step).astype("datetime64[s]"), name="time"))


def assemble(
    records: Mapping[str, pd.DataFrame],
    sites: pd.DataFrame,
    deployments: pd.DataFrame,
    settings: DataSettings,
    origin: Origin = "measured",
) -> TraceSet:
    """Traces from each site's record, as `on_step` gives it. Each deployment starts a new trace."""
    rows = sites.set_index("site", drop=False).to_dict("index")
    deployed = {site: table.to_dict("records") for site, table in deployments.groupby("site")}
    parts = [
        _trace(rows[site] | deployment, piece, settings, origin)
        for site, record in sorted(records.items())
        for deployment, piece in _cut(record, deployed.get(site, []), settings.step_minutes)
    ]
    if not parts:
        raise SoilError("No site has a usable reading. Check that the files hold values in our units.")
    return concatenate(parts)


def _cut(
    record: pd.DataFrame, deployments: list[dict[str, Any]], step_minutes: int
) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Each deployment starts a trace, and so does the first step after a split in the record."""
    starts = pd.DatetimeIndex([row["deployed_at"] for row in deployments]).floor(f"{step_minutes}min")
    edges = [0, *record.index.searchsorted(starts), len(record)]
    undisturbed: dict[str, Any] = {"deployed_at": pd.NaT, "colonized_at": pd.NaT}
    if deployments:
        undisturbed["mbc_init"] = np.nan
    splits = 1 + np.flatnonzero(np.diff(record.index.to_numpy()) > np.timedelta64(LONGEST_GAP_DAYS, "D"))
    for deployment, start, stop in zip([undisturbed, *deployments], edges[:-1], edges[1:], strict=True):
        cuts = [start, *splits[(splits > start) & (splits < stop)], stop]
        for first, end in pairwise(cuts) if stop > start else []:
            yield deployment if first == start else undisturbed | {"resumed": True}, record.iloc[first:end]


def _trace(about: dict[str, Any], record: pd.DataFrame, settings: DataSettings, origin: Origin) -> TraceSet:
    start, end = record.index[0], record.index[-1]
    steps = pd.date_range(start, end, freq=f"{settings.step_minutes}min", unit="s")
    record = record if len(record) == len(steps) else record.reindex(steps)
    rows = zip(record.columns, record.to_numpy(np.float32, copy=True).T, strict=True)
    channels = {name: values for name, values in rows if not np.isnan(values).all()}
    interpolated = np.zeros(len(record), bool)
    for name in channels.keys() & map(source_channel, SOIL):
        interpolated |= channels[name] == DriverSource.INTERPOLATED
    for name in channels.keys() & _INTERPOLATED:
        interpolated |= fill_short_gaps(channels[name], int(settings.max_gap_hours * 60 / settings.step_minutes))
    suffix = "" if pd.isna(about["deployed_at"]) else f"@{about['deployed_at']:%Y-%m-%dT%H:%M}"
    suffix = f"@{start:%Y-%m-%dT%H:%M}" if about.get("resumed") else suffix
    row = about_trace(about) | {"trace": about["site"] + suffix, "start": start, "length": len(record)}
    columns = about_columns([row])
    return TraceSet(columns, channels, interpolated, settings.step_minutes, origin)


def about_trace(row: Mapping[str, Any]) -> dict[str, Any]:
    """What a trace keeps of its site's row, with its deployment's laid over that."""
    kept = {name: row[name] for name in ("site", "group", "lat", "lon", "deployed_at", "colonized_at", *PROPERTIES)}
    return kept | {
        "cover": cover_of(row["land_cover"]),
        "timezone": row["timezone"] if isinstance(row["timezone"], str) else "",
        "collars": float(row.get("collars", 0)),
        "collar_mean_error": row.get("collar_mean_error", 0.0),
    }


def about_columns(rows: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """A `TraceSet`'s `about`, from a row for each trace."""

    def column(name: str) -> np.ndarray:
        values = [row[name] for row in rows]
        if name.endswith(("start", "_at")):
            return np.array([pd.Timestamp(value).to_datetime64() for value in values], "datetime64[s]")
        return np.array(values, object if isinstance(values[0], str) else int if name in _COUNTS else float)

    return {name: column(name) for name in rows[0]}
