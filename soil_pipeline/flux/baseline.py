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
    predicted = np.exp(design @ _poisson_fit(design[rows].astype(float), flux[rows]))
    for _, steps in traces.site_steps():
        if len(own := steps[train[steps]]):
            predicted[steps] *= flux[own].sum() / predicted[own].sum()
    return predicted.astype(np.float32)


def _poisson_fit(design: np.ndarray, flux: np.ndarray) -> np.ndarray:
    """Newton's method, from the mean, with steps short enough not to overshoot."""
    coefficients = np.zeros(design.shape[1])
    coefficients[0] = np.log(max(flux.mean(), 1e-6))
    for _ in range(15):
        mean = np.exp(design @ coefficients)
        curvature = (design.T * mean) @ design + RIDGE * np.eye(len(coefficients))
        coefficients += np.linalg.solve(curvature, design.T @ (flux - mean)).clip(-1, 1)
    return coefficients
