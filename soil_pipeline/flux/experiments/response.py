"""How a site's flux responds to temperature.

The apparent Q10 is that of flux = R10 × Q10^((T − 10) / 10), fitted to the calibrated flux through the seasons. It
holds all that rises and falls with them, such as roots and moisture. The direct Q10 is that of temperature alone.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.flux.base.site_prior import Q10
from soil_pipeline.flux.calibration.estimate import Estimate
from soil_pipeline.flux.calibration.posterior import mirrored_normals
from soil_pipeline.flux.calibration.regressors import Regressors
from soil_pipeline.flux.calibration.scale import Z_90
from soil_pipeline.flux.calibration.site_fit import SiteFit
from soil_pipeline.flux.calibration.totals import CARBON_PER_MINUTE, interval
from soil_pipeline.flux.network.features import soil_state
from soil_pipeline.flux.validation.baseline import poisson_fit

LOG_Q10_SPREAD = 0.2  # Of the direct effect between soils: nine in ten have a Q10 from 1.4 to 2.8.
LASTING_ERROR = 0.1  # How far the response to a lasting change may lie from that to the weather, however well known.
SPELL_DAYS = 10  # The period of the warm and cool spells with which the calibration is probed.
LEAST_RANGE = 5.0  # °C that the readings must span to tell a Q10.
RESIDUAL_DAYS = 30  # For about this long, flux stays on one side of the curve.
MOST_POINTS = 300


class Direct(NamedTuple):
    """The logarithm of the direct Q10."""

    mean: float
    deviation: float

    @property
    def is_the_sites_own(self) -> bool:
        """Whether the readings say more of it than is known beforehand."""
        return self.deviation < LOG_Q10_SPREAD / 2**0.5


def direct_response(estimate: Estimate) -> Direct:
    """Of one site: what is known of soils, times the likelihood that its readings give.

    The calibration is asked how flux follows spells of warm and cool weather, in which the season has no part. The
    likelihood is its posterior for that slope divided by its prior.
    """
    ((_, fit),) = estimate.without_network.fits()
    expected, columns = _slope_under_spells(fit)
    prior_variance = fit.posterior.factors.weights * float(columns @ columns)
    variance = fit.posterior.factors.weights * float(np.sum((columns @ fit.posterior.root) ** 2))
    if (precision := 1 / variance - 1 / prior_variance) < 1e-2:
        return Direct(np.log(Q10), LOG_Q10_SPREAD)
    read = expected + float(columns @ fit.posterior.lasting) / (variance * precision)
    weights = np.array([LOG_Q10_SPREAD**-2, 1 / (1 / precision + LASTING_ERROR**2)])
    return Direct(float(np.average([np.log(Q10), read], weights=weights)), float(weights.sum() ** -0.5))


def _slope_under_spells(fit: SiteFit) -> tuple[float, np.ndarray]:
    """Of log flux on temperature in tens of degrees: the base model's, and what each lasting weight adds to it."""
    base, columns, squares = 0.0, np.zeros(fit.posterior.columns), 0.0
    for trace in fit.known:
        usual, flux = trace.regressors, np.nan_to_num(fit.gain * trace.expected)
        days = np.arange(len(flux), dtype=np.float32) / usual.trace.steps_per_day
        spells = np.sin(2 * np.pi * days / SPELL_DAYS) / 10
        probed = Regressors(
            replace(usual.trace, temperature=usual.trace.temperature + 10 * spells), fit.climate, fit.prior
        )
        probed.lasting[:, 0] = usual.lasting[:, 0]
        base, squares = base + np.nansum(flux * spells * np.log(probed.base / usual.base)), squares + flux @ spells**2
        for before, after in zip(usual.days(usual.trace.driven), probed.days(usual.trace.driven), strict=True):
            columns += np.tensordot(((flux + fit.offset) * spells)[before.step], after.lasting - before.lasting, 2)
    return float(base / max(squares, 1e-12)), columns / max(squares, 1e-12) + 1e-9


def response_row(estimate: Estimate) -> dict[str, object]:
    """One site's row of `response`. The apparent Q10 is of the days from its first reading to its last."""
    traces, outputs = estimate.target.traces, estimate.outputs
    temperature, read = soil_state(traces, estimate.mode)[0], np.flatnonzero(np.isfinite(traces.channel("flux")))
    day = np.cumsum(np.diff(traces.time.astype("datetime64[D]").astype(int), prepend=0) != 0) - 1
    inside = estimate.driven & ((day >= day[read[0]]) & (day <= day[read[-1]]) if len(read) else True)
    design, flux = np.column_stack([np.ones(inside.sum()), (temperature[inside] - 10) / 10]), outputs["flux"][inside]
    ridge = np.array([0, 1e-3])
    fitted = poisson_fit(design, flux, np.ones(len(flux)), ridge, np.array([0, np.log(Q10)]))
    # Each draw of the days' sums moves the fit by one step of Newton's method.
    curve, days = np.exp(design @ fitted), day[inside] - day[inside][0]
    sums = estimate.carbon(np.where(inside, day - day[inside][0], -1)) / (CARBON_PER_MINUTE * traces.step_minutes)
    weights = np.maximum(np.bincount(days, curve), 1e-12)
    mean_design = np.column_stack([np.bincount(days, curve * column) / weights for column in design.T])
    # Other weather would have left other residuals. So each month's also get a random weight: a wild bootstrap.
    chance = mirrored_normals(np.random.default_rng(4), days[-1] // RESIDUAL_DAYS + 1, len(sums))
    scores = np.add.reduceat(design * (flux - curve)[:, None], np.unique(days // RESIDUAL_DAYS, return_index=True)[1])
    moved = mean_design.T @ (sums - sums.mean(axis=0)).T + scores.T @ chance[: len(scores)]
    shifts = np.linalg.solve((design.T * curve) @ design + np.diag(ridge), moved)
    (r10, q10), (r10_draws, q10_draws) = np.exp(fitted), np.exp((fitted[:, None] + shifts).clip(-10, 10))
    direct, seen = direct_response(estimate), temperature[read] if len(read) else np.full(1, np.nan)
    notes = (
        []
        if direct.is_the_sites_own
        else ["The readings say little of the direct Q10, so it is mostly that of other soils."]
    )
    if not (np.ptp(seen) >= LEAST_RANGE and len(np.unique(day[read])) >= 3):
        q10, q10_draws = np.nan, q10_draws * np.nan
        notes = [f"The readings cannot tell a Q10: that takes three days of them, and a range of {LEAST_RANGE:g} °C."]
    elif not seen.min() - LEAST_RANGE < 10 < seen.max() + LEAST_RANGE:
        notes.append("10 °C lies far outside the readings, so R10 is an extrapolation.")
    ends = np.exp(direct.mean + Z_90 * direct.deviation * np.array([0, -1, 1]))
    return (
        {
            name: float(value)
            for name, value in (interval("q10", q10, q10_draws) | interval("r10", r10, r10_draws)).items()
        }
        | {"q10_kind": "apparent"}
        | dict(zip(("direct_q10", "direct_q10_lo", "direct_q10_hi"), ends.tolist(), strict=True))
        | {"readings": len(read), "t_min": float(seen.min()), "t_max": float(seen.max()), "note": " ".join(notes)}
    )


def response_points(estimate: Estimate) -> pd.DataFrame:
    """For a figure: some of a site's readings, and as many steps of its calibrated flux, each with its drivers."""
    traces = estimate.target.traces
    temperature, moisture = soil_state(traces, estimate.mode)
    table = pd.DataFrame({"t_soil": temperature, "theta_soil": moisture, "flux": estimate.outputs["flux"]})
    read = np.flatnonzero(estimate.outputs["measured"])
    if not len(read):
        return table.assign(measured=False)[:0]
    parts = {True: table.iloc[read], False: table.iloc[read[0] : read[-1] + 1].dropna(subset="flux")}
    return pd.concat(rows[:: 1 + len(rows) // MOST_POINTS | 1].assign(measured=kind) for kind, rows in parts.items())
