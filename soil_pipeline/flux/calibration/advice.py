"""Which further measurement would narrow a site's total most."""

import calendar
from typing import NamedTuple

import numpy as np

from soil_pipeline.flux.calibration.estimate import Estimate
from soil_pipeline.flux.calibration.posterior import both_ends

VISITS = {"a dawn visit": 5, "a midday visit": 12}  # With their hours, by the sun.
EVERY_DAYS = 15


class Advice(NamedTuple):
    what: str
    narrower: float  # The share by which the interval would shrink.


def advise(estimate: Estimate, total_draws: np.ndarray) -> Advice:
    """For one site. A reading z takes cov(total, z)² / var(z) off the variance of the total."""
    ((_, fit),) = estimate.fits()
    lasting, drifting, _ = fit.draws
    traces, departures = estimate.target.traces, total_draws - total_draws.mean()
    gains = {"": 0.0}
    for trace in fit.targets:
        conditions, scatter = trace.regressors.trace, fit.scatter(trace)
        step_of_day = (conditions.first_step + np.arange(len(scatter))) % conditions.steps_per_day
        possible = (conditions.day % EVERY_DAYS == 0) & ~estimate.outputs["measured"][conditions.span]
        for name, hour in VISITS.items() if conditions.steps_per_day >= 8 else [("a visit", 12)]:
            slot = hour * conditions.steps_per_day // 24
            for days in trace.regressors.days(possible & (step_of_day == slot)):
                nodes, steps = both_ends(drifting, fit.posterior.nodes.searchsorted(days.day)), days.step[:, slot]
                readings = days.lasting[:, slot] @ lasting + np.vecmat(days.drifting[:, slot], nodes)
                variance = readings.var(axis=1) + fit.posterior.factors.scatter * scatter[steps] ** 2
                gain = (readings @ departures / len(departures)) ** 2 / variance
                month = traces.time[conditions.span][steps[gain.argmax()]].astype("datetime64[M]").astype(int) % 12
                what = f"{name} in {calendar.month_name[month + 1]}"
                gains[what] = max(gains.get(what, 0), float(gain.max()))
    if (collars := fit.climate.about.get("collars", 0)) > 1:
        gains["another collar"] = (fit.climate.about["collar_mean_error"] * total_draws.mean()) ** 2 / (collars + 1)
    best = max(gains, key=gains.__getitem__)
    return Advice(best, float(1 - np.sqrt(max(1 - gains[best] / max(departures.var(), 1e-12), 0))))
