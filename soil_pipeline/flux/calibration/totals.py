"""The carbon that left each site's soil, by local days, months or years."""

from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import Literal

import numpy as np
import pandas as pd

from soil_pipeline.flux.calibration.estimate import CARBON_PER_MINUTE, Estimate

Period = Literal["day", "month", "year", "all"]
_UNITS = {"day": "D", "month": "M", "year": "Y"}
COLUMNS = ["site", "period", "total", "total_lo", "total_hi", "covered", "measured"]


def carbon_totals(
    estimate: Estimate,
    zones: Mapping[str, tzinfo],
    kinds: Sequence[Period],
    first: np.datetime64 | None = None,
    last: np.datetime64 | None = None,
) -> dict[Period, pd.DataFrame]:
    """For each kind of period: g C/m² with a 90% interval, from the `first` local day to the `last`.

    A total holds the steps that have drivers. `covered` is their share of the period, and `measured` the
    share that has a reading. The intervals of long periods come from the same draws as those of short ones.
    """
    traces, outputs = estimate.target.traces, estimate.outputs
    unit = "D" if "day" in kinds else "M"
    part, parts, count = np.full(traces.bounds[-1], -1), {}, 0
    for site, steps in traces.site_steps():
        steps = steps[np.isfinite(outputs["flux"][steps])]
        middle = pd.DatetimeIndex(traces.time[steps] + np.timedelta64(30 * traces.step_minutes, "s"), tz="UTC")
        day = middle.tz_convert(zones[site]).tz_localize(None).to_numpy().astype("datetime64[D]")
        inside = (day >= (day if first is None else first)) & (day <= (day if last is None else last))
        if inside.any():
            units = day[inside].astype(f"datetime64[{unit}]")
            part[steps[inside]] = count + (units - units.min()).astype(int)
            start, end = day.min() if first is None else first, day.max() if last is None else last
            parts[site] = (count, np.arange(units.min(), units.max() + 1), start, end)
            count += len(parts[site][1])
    used = part >= 0
    carbon = outputs["flux"][used] * CARBON_PER_MINUTE * traces.step_minutes
    sums = np.array([np.bincount(part[used], each, count) for each in (carbon, None, outputs["measured"][used])])
    draws = estimate.carbon(part)
    tables: dict[Period, list[pd.DataFrame]] = {kind: [] for kind in kinds}
    for site, (at, units, start, end) in parts.items():
        own = slice(at, at + len(units))
        for kind in kinds:
            if kind == "all":
                names, firsts, edges = np.array(["all"]), np.array([0]), np.array([start, end + 1])
            else:
                names, firsts = np.unique(units.astype(f"datetime64[{_UNITS[kind]}]"), return_index=True)
                edges = np.append(names, names[-1] + 1).astype("datetime64[D]")
                edges = edges.clip(edges[0] if first is None else first, edges[-1] if last is None else last + 1)
            summed, drawn = (np.add.reduceat(values[:, own], firsts, axis=1) for values in (sums, draws))
            steps_in_period = _minutes_between(edges, zones[site]) / traces.step_minutes
            tables[kind].append(_rows(site, names.astype(str), summed, drawn, steps_in_period))
    return {
        kind: pd.concat(rows or [pd.DataFrame(columns=COLUMNS)], ignore_index=True) for kind, rows in tables.items()
    }


def _minutes_between(midnights: np.ndarray, zone: tzinfo) -> np.ndarray:
    """Local days have 23 or 25 hours when the clocks change."""
    local = pd.DatetimeIndex(midnights.astype("datetime64[s]"))
    instants = local.tz_localize(zone, ambiguous=np.ones(len(local), bool), nonexistent="shift_forward")
    return np.diff(instants.tz_convert(None).to_numpy()) / np.timedelta64(1, "m")


def _rows(site: str, names: np.ndarray, sums: np.ndarray, draws: np.ndarray, steps: np.ndarray) -> pd.DataFrame:
    total, driven, measured = sums
    total = np.where(driven > 0, total, np.nan)
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    low = np.where(measured < driven / 2, low.clip(min=0), low)  # Only readings can make a total negative.
    shares = (np.minimum(count / np.maximum(steps, 1e-9), 1) for count in (driven, measured))
    numbers = np.array([total, np.minimum(low, total), np.maximum(high, total), *shares], np.float32)
    return pd.DataFrame(dict(zip(COLUMNS, (site, names, *numbers), strict=True)))
