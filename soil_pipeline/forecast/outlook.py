"""Flux, cumulative carbon and colonization under a forecast, with 90% intervals from the ensemble and the model."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from soil_pipeline.channels import least_real
from soil_pipeline.flux.calibration.estimate import CARBON_PER_MINUTE
from soil_pipeline.flux.calibration.scale import OFFSET, Z_90
from soil_pipeline.flux.network.colonization import LEAST_AREA, colonized_probability
from soil_pipeline.forecast.history import DAY, YOUNG_DAYS, History
from soil_pipeline.traces.traceset import TraceSet

if TYPE_CHECKING:
    from soil_pipeline.flux.model import FluxModel

STEPS_AT_ONCE = 1_000_000
QUANTILES = {"": 0.5, "_lo": 0.05, "_hi": 0.95}
_AVERAGED = ("flux", "flux_lo", "flux_hi", "mbc", "soc")


def outlook_table(model: "FluxModel", forecast: TraceSet, history: History) -> pd.DataFrame:
    """A row for each site and step of one start's traces. Only the record before that start is read."""
    start, sites = forecast.about["forecast_start"][0], pd.unique(forecast.about["site"])
    tables = []
    for some in np.array_split(sites, min(len(sites), -(-forecast.bounds[-1] // STEPS_AT_ONCE))):
        traces = history.warmed_up(forecast.select(np.isin(forecast.about["site"], some)))
        tables += _site_tables(model, traces, history.before(start, some), start)
    return pd.concat(tables, ignore_index=True).assign(origin=least_real(model.origin, forecast.origin))


def summary_of(table: pd.DataFrame) -> pd.DataFrame:
    """Each site and start in one row: the mean flux, the carbon by the end, and the last biosensor's dates."""
    rows = table.groupby(["site", "start"], sort=False)
    last = [name for name in table if name.startswith(("carbon", "colonized_at", "origin", "source"))]
    return rows[["flux"]].mean().join(rows[last].last(skipna=False)).dropna(axis=1, how="all").reset_index()


def _site_tables(
    model: "FluxModel", traces: TraceSet, known: TraceSet | None, start: np.datetime64
) -> list[pd.DataFrame]:
    estimate, members = model.estimate(traces, known), traces.about["member"].max() + 1
    outputs = {name: estimate.outputs[name] for name in _AVERAGED if name in estimate.outputs}
    # A site's steps ahead are [member, step].
    ahead = {site: steps[traces.time[steps] >= start].reshape(members, -1) for site, steps in traces.site_steps()}
    time = traces.time[next(iter(ahead.values()))[0]]
    day = (time - time[0]) // DAY
    period = np.full(traces.bounds[-1], -1)
    for number, steps in enumerate(ahead.values()):
        period[steps] = (number * members + np.arange(members)[:, None]) * (day[-1] + 1) + day
    draws = estimate.carbon(period).reshape(-1, len(ahead), members, day[-1] + 1)
    dates, outside = _colonization(traces, estimate.outputs, start), model.outside_training(traces)
    return [
        pd.DataFrame(
            {"site": site, "start": pd.Timestamp(start, tz="UTC"), "time": pd.DatetimeIndex(time, tz="UTC")}
            | {name: values[steps].mean(axis=0) for name, values in outputs.items()}
            | _pooled_interval(*(outputs[name][steps] for name in ("flux", "flux_lo", "flux_hi")))
            | _cumulative_carbon(outputs["flux"][steps].mean(axis=0), draws[:, number], day, traces.step_minutes)
            | {name: values[steps[0]] for name, values in dates.items()}
            | {"outside": ", ".join(outside[site])}
        )
        for number, (site, steps) in enumerate(ahead.items())
    ]


def _widening(members: int) -> float:
    """The weather to come is one more draw, and a few members tell its mean and spread poorly (Student's t)."""
    from scipy.special import stdtrit

    freedom = max(members - 1, 3)
    return float(stdtrit(freedom, QUANTILES["_hi"]) / Z_90 * np.sqrt(1 + 2 / freedom))


def _pooled_interval(flux: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[str, np.ndarray]:
    """On log(flux + offset), the model's variance and the members' add up. Arrays are [member, step]."""
    offset = OFFSET * flux.mean()
    centre = np.log(flux + offset)
    spread = (Z_90 * _widening(len(flux))) ** 2 * centre.var(axis=0)
    down, up = (np.sqrt(((np.log(bound + offset) - centre) ** 2).mean(axis=0) + spread) for bound in (low, high))
    return {
        "flux_lo": np.clip(np.exp(centre.mean(axis=0) - down) - offset, 0, flux.mean(axis=0)),
        "flux_hi": np.maximum(np.exp(centre.mean(axis=0) + up) - offset, flux.mean(axis=0)),
    }


def _cumulative_carbon(
    flux: np.ndarray, draws: np.ndarray, day: np.ndarray, step_minutes: int
) -> dict[str, np.ndarray]:
    """In g C/m² by each step's end. `draws` is [draw, member, day]; within a day the bounds follow the flux."""
    carbon = np.cumsum(flux, dtype=float) * step_minutes * CARBON_PER_MINUTE
    ends = np.append(0, carbon[np.searchsorted(day, np.arange(day[-1] + 1), side="right") - 1])
    totals = draws.cumsum(axis=-1).clip(min=1e-9)
    totals *= (totals.mean(axis=0) / totals.mean(axis=(0, 1))) ** (_widening(totals.shape[1]) - 1)
    bounds = np.quantile(totals, [QUANTILES["_lo"], QUANTILES["_hi"]], axis=(0, 1))
    low, high = (np.interp(carbon, ends, np.append(0, bound)) for bound in bounds)
    return {"carbon": carbon, "carbon_lo": np.minimum(low, carbon), "carbon_hi": np.maximum(high, carbon)}


def _colonization(traces: TraceSet, outputs: dict[str, np.ndarray], start: np.datetime64) -> dict[str, np.ndarray]:
    """At the first member's steps, for young biosensors: the chance of being colonized by then, and the dates."""
    about = traces.about
    young = (about["deployed_at"] > start - YOUNG_DAYS * DAY) & (about["member"] == 0)
    if "colonization" not in outputs or not young.any():
        return {}
    passed, spans = colonized_probability(traces, outputs), traces.slices()
    chance = np.full(len(passed), np.nan)
    dates = {suffix: np.full(len(traces), np.datetime64("NaT", "s")) for suffix in QUANTILES}
    for first in np.flatnonzero(young):
        members = np.flatnonzero((about["site"] == about["site"][first]) & (about["start"] == about["start"][first]))
        curves = np.stack([passed[spans[member]] for member in members])
        # A bump that has ended is the whole of the member's chance, whatever its area.
        total, last_day = curves[:, -1:], curves[:, -traces.steps_in(24) :]
        ended = (total >= LEAST_AREA) & (total - last_day[:, :1] < 0.01 * total)
        chance[spans[first]] = curve = (curves / np.where(ended, total, 1)).mean(axis=0)
        for suffix, quantile in QUANTILES.items():
            if about["colonized_at"][first] < start:
                chance[spans[first]], dates[suffix][first] = 1, about["colonized_at"][first]
            elif curve[-1] >= quantile:
                dates[suffix][first] = traces.time[spans[first]][np.argmax(curve >= quantile)]
    return {"colonized": chance} | {
        f"colonized_at{suffix}": pd.DatetimeIndex(traces.per_step(values), tz="UTC") for suffix, values in dates.items()
    }
