"""How well a site's chamber visits predict one another: the error that a user with few readings can check."""

from dataclasses import replace

import numpy as np
import pandas as pd

from soil_pipeline.flux.calibration.estimate import Estimate
from soil_pipeline.flux.validation.metrics import Score, score
from soil_pipeline.traces.store import as_table

FEWEST_VISITS = 3
MOST_VISITS = 100
MOST_ROUNDS = 12


def leave_visits_out(estimate: Estimate) -> pd.DataFrame:
    """Each reading, as `observed`, beside what the calibration predicts for it without that day's readings.

    `others` is the mean of the readings that were left in. Only sites that were read on few days take part.
    With more than twelve visits, they are left out in twelve interleaved sets.
    """
    # A visit reads these very collars, so how far their mean may lie from the site's does not count.
    about = estimate.target.traces.about
    traces = replace(estimate.target.traces, about=about | {"collar_mean_error": np.zeros(len(about["site"]))})
    estimate = replace(estimate, target=estimate.target._replace(traces=traces))
    flux = traces.channel("flux")
    turn, others = np.full(len(flux), -1), np.full(len(flux), np.nan)
    solar_time = traces.time + (traces.per_step(traces.about["lon"]) * 240).astype("timedelta64[s]")
    for _, steps in traces.site_steps():
        steps = steps[np.isfinite(flux[steps]) & estimate.driven[steps]]
        days, visit = np.unique(solar_time[steps].astype("datetime64[D]"), return_inverse=True)
        if FEWEST_VISITS <= len(days) <= MOST_VISITS:
            turn[steps] = visit % MOST_ROUNDS
            sums, counts = (np.bincount(turn[steps], values)[turn[steps]] for values in (flux[steps], None))
            others[steps] = (flux[steps].sum() - sums) / (len(steps) - counts)
    predicted = {name: np.full(len(flux), np.nan, np.float32) for name in ("flux", "flux_lo", "flux_hi")}
    for hidden in (turn == number for number in range(turn.max() + 1)):
        outputs = estimate.hiding(hidden, only=hidden).outputs
        for name, values in predicted.items():
            values[hidden] = outputs[name][hidden]
    table = as_table(traces, {"observed": flux, **predicted, "others": others})[turn >= 0]
    return table.astype({"site": "str"}).reset_index(drop=True)


def visit_scores(visits: pd.DataFrame) -> pd.DataFrame:
    """Each site's score, the RMSE of its other readings' mean, and the share of readings in their interval."""
    rows = []
    for site, own in visits.groupby("site"):
        ours, mean = (score(own["observed"].to_numpy(), own[name].to_numpy()) for name in ("flux", "others"))
        rows.append((site, *ours, mean.rmse, own["observed"].between(own["flux_lo"], own["flux_hi"]).mean()))
    return pd.DataFrame(rows, columns=["site", *Score._fields, "rmse_of_mean", "in_interval"])
