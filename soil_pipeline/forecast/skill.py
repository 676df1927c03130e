"""Scores of the transfer test, and its verdicts."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.forecast.arms import Arms, lead_days
from soil_pipeline.traces.traceset import TraceSet

# How far the median R² under the forecast may lie below that under the observed drivers.
TOLERANCES = {"zero_shot": 0.05, "fine_tuned": 0.02, "calibrated": 0.05}
RIVALS = ("climatology", "persistence")


class Verdict(NamedTuple):
    stage: str
    observed_r2: float
    forecast_r2: float
    shuffled_r2: float
    tolerance: float
    result: str  # passed, failed or inconclusive.

    def told(self, source: str) -> str:
        return (
            f"{self.result.capitalize()}: the median R² is {self.forecast_r2:.3f} under the {source}, "
            f"{self.shuffled_r2:.3f} with its days shuffled, and {self.observed_r2:.3f} under observed drivers. "
            f"The tolerance is {self.tolerance}."
        )


def verdicts(scores: pd.DataFrame) -> list[Verdict]:
    """From each fold's `r2` by `stage` and `arm`. A pass that the control shares shows nothing."""
    found = []
    for stage, rows in scores.dropna(subset="r2").groupby("stage", sort=False):
        observed, forecast, shuffled = rows.groupby("arm")["r2"].median()[["observed", "forecast", "shuffled"]]
        least = observed - TOLERANCES[str(stage)]
        result = "failed" if forecast < least else "inconclusive" if shuffled >= least else "passed"
        found.append(Verdict(str(stage), observed, forecast, shuffled, TOLERANCES[str(stage)], result))
    return found


def daily_errors(arms: Arms, truth: np.ndarray, guesses: Mapping[str, tuple[TraceSet, np.ndarray]]) -> pd.DataFrame:
    """For each window and day: its lead `week`, each arm's squared error of the daily mean, and the forecast's CRPS.

    `truth` is at the steps of `arms.observed`. Only steps that the truth and every arm have are counted.
    """
    observed, days = arms.observed, lead_days(arms.observed)
    means = [arms.ensemble_mean(*guess) for guess in guesses.values()]
    usable = (days >= 0) & np.isfinite([truth, *means]).all(axis=0)
    cell = np.full(len(days), -1)
    keys = observed.per_step(np.arange(len(observed))) * (days.max() + 1) + days
    _, first, cell[usable] = np.unique(keys[usable], return_index=True, return_inverse=True)

    def daily(values: np.ndarray) -> np.ndarray:
        return np.bincount(cell[usable], values[usable]) / np.bincount(cell[usable])

    traces, values = guesses["forecast"]
    steps = pd.DataFrame({"cell": cell[arms.aligned(traces)], "member": traces.per_step(traces.about["member"])})
    members = steps.assign(value=values).query("cell >= 0").groupby(["cell", "member"])["value"].mean().unstack()
    errors = {name: (daily(mean) - daily(truth)) ** 2 for name, mean in zip(guesses, means, strict=True)}
    return pd.DataFrame(
        {"week": days[usable][first] // 7 + 1, **errors, "crps": crps(members.to_numpy(), daily(truth))}
    )


def by_lead_week(errors: pd.DataFrame) -> pd.DataFrame:
    """From `daily_errors` with a `variable`: each arm's RMSE and the mean CRPS."""
    means = errors.groupby(["variable", "week"], sort=False).mean()
    rmse = np.sqrt(means.drop(columns="crps")).add_suffix("_rmse")
    return rmse.join(means["crps"]).sort_index().reset_index()


def crps(members: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The continuous ranked probability score of each row's members, which may be padded with NaN."""
    count = np.isfinite(members).sum(axis=1, keepdims=True)
    rank = np.arange(1, members.shape[1] + 1)
    spread = np.nansum(np.sort(members, axis=1) * (2 * rank - count - 1) / count**2, axis=1)
    return np.nansum(np.abs(members - truth[:, None]) / count, axis=1) - spread
