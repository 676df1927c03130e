"""The baseline beside every score: a Poisson regression on temperature, moisture and their squares."""

import numpy as np

from soil_pipeline.channels import InputMode
from soil_pipeline.flux.network.features import soil_state
from soil_pipeline.traces.traceset import TraceSet

SAMPLE = 30_000
RIDGE = 1e-3


def curve_baseline(
    traces: TraceSet, train: np.ndarray, mode: InputMode, chosen: np.ndarray | None = None
) -> np.ndarray:
    """The curve's flux at every step, or in the `chosen` traces. It knows the level of each site that it trained on."""
    (temperature, moisture), flux = soil_state(traces, mode), traces.channel("flux")
    usual = np.nanmean(moisture) if np.isfinite(moisture).any() else 0
    state = temperature, np.nan_to_num(moisture, nan=usual)
    train = train & np.isfinite(flux) & np.isfinite(state[0])
    rows = np.flatnonzero(train)[:: max(1, train.sum() // SAMPLE) | 1]
    seen = np.column_stack([values[rows] for values in state])

    def design(steps: np.ndarray) -> np.ndarray:
        drivers = np.column_stack([values[steps] for values in state])
        scaled = (drivers.clip(seen.min(0), seen.max(0)) - seen.mean(0)) / (seen.std(0) + 1e-6)
        return np.column_stack([np.ones(len(scaled), np.float32), scaled, scaled**2])

    coefficients = poisson_fit(design(rows), flux[rows].clip(min=0), np.ones(len(rows)), np.full(5, RIDGE), np.zeros(5))
    chosen = np.ones(len(traces), bool) if chosen is None else chosen
    needed = np.isin(traces.about["site"], traces.about["site"][chosen])
    steps = traces.per_step(needed)
    predicted = rescaled(np.exp(design(steps) @ coefficients), traces.select(needed), train[steps])
    return predicted[traces.per_step(chosen)[steps]]


def rescaled(predicted: np.ndarray, traces: TraceSet, readings: np.ndarray) -> np.ndarray:
    """Brings the prediction to the mean of the flagged readings, at each site that has any."""
    predicted, flux = predicted.astype(np.float32), traces.channel("flux")
    for _, steps in traces.site_steps():
        if len(own := steps[readings[steps]]):
            predicted[steps] *= max(flux[own].sum(), 0) / predicted[own].sum()
    return predicted


def poisson_fit(
    design: np.ndarray, flux: np.ndarray, weights: np.ndarray, ridge: np.ndarray, centre: np.ndarray
) -> np.ndarray:
    """A regression with a log link, whose coefficients `ridge` draws to `centre`. The first column is constant.

    It takes Newton's steps from the mean, short enough not to overshoot.
    """
    coefficients = centre.copy()
    coefficients[0] = np.log(max(np.average(flux, weights=weights), 1e-6))
    for _ in range(15):
        mean = np.exp(design @ coefficients)
        curvature = (design.T * (weights * mean)) @ design + np.diag(ridge)
        slope = design.T @ (weights * (flux - mean)) - ridge * (coefficients - centre)
        coefficients += (step := np.linalg.solve(curvature, slope).clip(-1, 1))
        if np.abs(step).max() < 1e-4:
            break
    return coefficients
