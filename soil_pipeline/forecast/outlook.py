"""Flux, cumulative carbon and colonization under a forecast, with 90% intervals from the ensemble and the model."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from soil_pipeline.channels import least_real
from soil_pipeline.flux.calibration.estimate import CARBON_PER_MINUTE
from soil_pipeline.flux.calibration.scale import OFFSET, Z_90
from soil_pipeline.flux.network.colonization import LEAST_AREA, colonized_probability
from soil_pipeline.forecast.history import DAY, YOUNG_DAYS, History
from soil_pipeline.land.past import SOIL
from soil_pipeline.traces.traceset import TraceSet

if TYPE_CHECKING:
    from soil_pipeline.flux.model import FluxModel

STEPS_AT_ONCE = 1_000_000
QUANTILES = {"": 0.5, "_lo": 0.05, "_hi": 0.95}
_AVERAGED = ("flux", "flux_lo", "flux_hi", "mbc", "soc")


def outlook_table(model: "FluxModel", forecast: TraceSet, history: History) -> pd.DataFrame:
    """A row for each site, start and step. Only the record before a start is read for it."""
    about = pd.DataFrame({name: forecast.about[name] for name in ("site", "forecast_start", "length")})
    # A site is calibrated anew for each start, so it takes part in a batch with only one.
    turn = about.groupby("site")["forecast_start"].rank(method="dense")
    site_steps = about["length"].groupby([turn, about["site"]], sort=False).sum()
    batches = site_steps.groupby(level=0).cumsum() // STEPS_AT_ONCE
    batch = batches.reindex(pd.MultiIndex.from_arrays([turn, about["site"]])).to_numpy()
    tables = []
    for _, own in about.groupby([turn, batch]):
        traces = history.warmed_up(forecast.select(about.index.isin(own.index)))
        known = history.before(dict(zip(own["site"], own["forecast_start"].to_numpy(), strict=True)))
        tables += _site_tables(model, *_without_unread_moisture(traces, known))
    return pd.concat(tables, ignore_index=True).assign(origin=least_real(model.origin, forecast.origin))


def summary_of(table: pd.DataFrame) -> pd.DataFrame:
    """Each site and start in one row: the mean flux, the carbon by the end, and the last biosensor's dates."""
    rows = table.groupby(["site", "start"], sort=False)
    last = [name for name in table if name.startswith(("carbon", "colonized_at", "origin", "source"))]
    return rows[["flux"]].mean().join(rows[last].last(skipna=False)).dropna(axis=1, how="all").reset_index()


def _without_unread_moisture(traces: TraceSet, known: TraceSet | None) -> tuple[TraceSet, TraceSet | None]:
    """A site whose probes read only temperature was calibrated without moisture, so its outlook has none either."""
    if known is None:
        return traces, known
    warm, moist = (set(known.about["site"][known.traces_with(np.isfinite(known.channel(name)))]) for name in SOIL)

    def blanked(each: TraceSet) -> TraceSet:
        unread = each.per_step(np.isin(each.about["site"], list(warm - moist)))
        moisture = np.where(unread, np.float32("nan"), each.channel("theta_soil"))
        return replace(each, channels=each.channels | {"theta_soil": moisture})

    return (blanked(traces), blanked(known)) if warm - moist else (traces, known)


def _site_tables(model: "FluxModel", traces: TraceSet, known: TraceSet | None) -> list[pd.DataFrame]:
    estimate = model.estimate(traces, known)
    outputs = {name: estimate.outputs[name] for name in _AVERAGED if name in estimate.outputs}
    period, parts, count = np.full(traces.bounds[-1], -1), [], 0
    for site, steps in traces.site_steps():
        own = traces.about["site"] == site
        start, members = traces.about["forecast_start"][own][0], traces.about["member"][own].max() + 1
        ahead = steps[traces.time[steps] >= start].reshape(members, -1)  # [member, step]
        day = (traces.time[ahead[0]] - traces.time[ahead[0, 0]]) // DAY
        periods = count + np.arange(members * (day[-1] + 1)).reshape(members, -1)  # [member, day]
        period[ahead], count = periods[:, day], count + periods.size
        parts.append((site, start, ahead, day, periods))
    draws, dates = estimate.carbon(period), _colonization(traces, estimate.outputs)
    outside = model.outside_training(traces)
    return [
        pd.DataFrame(
            {"site": site, "start": pd.Timestamp(start, tz="UTC")}
            | {"time": pd.DatetimeIndex(traces.time[ahead[0]], tz="UTC")}
            | {name: values[ahead].mean(axis=0) for name, values in outputs.items()}
            | _pooled_interval(*(outputs[name][ahead] for name in ("flux", "flux_lo", "flux_hi")))
            | _cumulative_carbon(outputs["flux"][ahead].mean(axis=0), draws[:, periods], day, traces.step_minutes)
            | {name: values[ahead[0]] for name, values in dates.items()}
            | {"outside": ", ".join(outside[site])}
        )
        for site, start, ahead, day, periods in parts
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


def _colonization(traces: TraceSet, outputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """At the first member's steps, for young biosensors: the chance of being colonized by then, and the dates."""
    about, start = traces.about, traces.about["forecast_start"]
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
            if about["colonized_at"][first] < start[first]:
                chance[spans[first]], dates[suffix][first] = 1, about["colonized_at"][first]
            elif curve[-1] >= quantile:
                dates[suffix][first] = traces.time[spans[first]][np.argmax(curve >= quantile)]
    return {"colonized": chance} | {
        f"colonized_at{suffix}": pd.DatetimeIndex(traces.per_step(values), tz="UTC") for suffix, values in dates.items()
    }
