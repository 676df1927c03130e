"""What instruments would report: noise, drift and dropouts, in channels beside the clean ones."""

from dataclasses import replace

import numpy as np

from soil_pipeline.channels import NOISY
from soil_pipeline.simulation.weather import site_generators
from soil_pipeline.traces.traceset import TraceSet

# The standard deviation of each reading's error, and of the drift in 30 days. Flux's are shares of the value.
ERRORS = {"t_soil": (0.2, 0.3), "theta_soil": (0.005, 0.01), "flux": (0.05, 0.05)}
DROPOUTS_PER_DAY = 0.05
MEAN_DROPOUT_HOURS = 12


def with_sensor_noise(traces: TraceSet, strength: float, seed: int) -> TraceSet:
    """Adds `t_soil_noisy`, `theta_soil_noisy` and `flux_noisy`. A strength of 1 is a usual field logger."""
    noisy = {name: traces.channels[name].copy() for name in ERRORS}
    for span, rng in zip(traces.slices(), site_generators(traces.about["trace"].tolist(), seed, 2), strict=True):
        steps = span.stop - span.start
        offline = np.zeros(steps, bool)
        for start in rng.integers(steps, size=rng.poisson(strength * DROPOUTS_PER_DAY * steps / traces.steps_in(24))):
            offline[start : start + traces.steps_in(rng.exponential(MEAN_DROPOUT_HOURS))] = True
        for name, (noise, drift) in ERRORS.items():
            wander = np.cumsum(rng.normal(0, drift / traces.steps_in(720) ** 0.5, steps))
            error = strength * (rng.normal(0, noise, steps) + wander)
            values = noisy[name][span] * np.exp(error) if name == "flux" else noisy[name][span] + error
            noisy[name][span] = np.where(offline, np.nan, values)
    noisy["theta_soil"] = noisy["theta_soil"].clip(0, 1)
    return replace(traces, channels=traces.channels | {name + NOISY: values for name, values in noisy.items()})


def as_sensed(traces: TraceSet) -> TraceSet:
    """The traces as a model is to see them: through the instruments, where those were simulated."""
    clean = {name: values for name, values in traces.channels.items() if not name.endswith(NOISY)}
    return replace(traces, channels={name: traces.channels.get(name + NOISY, values) for name, values in clean.items()})
