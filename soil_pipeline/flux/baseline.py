"""The baseline beside every score: a Poisson regression on temperature, moisture and their squares."""

import numpy as np

from soil_pipeline.channels import InputMode
from soil_pipeline.flux.features import soil_state
from soil_pipeline.traces.traceset import TraceSet

SAMPLE = 30_000
RIDGE = 1e-3


def curve_baseline(traces: TraceSet, train: np.ndarray, mode: InputMode) -> np.ndarray:
    """The curve's flux at every step. Like the network, it knows the level of each site that it trained on."""
    drivers, flux = np.stack(soil_state(traces, mode), axis=1), traces.channel("flux").clip(min=0)
    train = train & np.isfinite(flux) & np.isfinite(drivers[:, 0])
    rows = np.flatnonzero(train)[:: max(1, train.sum() // SAMPLE) | 1]
    seen = drivers[rows]
    scaled = (drivers.clip(seen.min(0), seen.max(0)) - seen.mean(0)) / (seen.std(0) + 1e-6)
    design = np.column_stack([np.ones(len(scaled), np.float32), scaled, scaled**2])
    ridge, centre = np.full(design.shape[1], RIDGE), np.zeros(design.shape[1])
    predicted = np.exp(design @ poisson_fit(design[rows].astype(float), flux[rows], np.ones(len(rows)), ridge, centre))
    return rescaled(predicted, traces, train)


def rescaled(predicted: np.ndarray, traces: TraceSet, readings: np.ndarray) -> np.ndarray:
    """Brings the prediction to the mean of the flagged readings, at each site that has any."""
    predicted, flux = predicted.astype(np.float32), traces.channel("flux").clip(min=0)
    for _, steps in traces.site_steps():
        if len(own := steps[readings[steps]]):
            predicted[steps] *= flux[own].sum() / predicted[own].sum()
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
