"""From the colonization head's output to a date and a probability.

The head is trained on a Gaussian bump that peaks when the soil is colonized. A whole bump has a known
area, so the area that has passed is the probability that colonization has happened.
"""

from collections.abc import Mapping

import numpy as np

from soil_pipeline.flux.network.features import COLONIZATION_WIDTH_DAYS
from soil_pipeline.traces.traceset import TraceSet

LEAST_AREA = 0.25  # With less of a bump than this, the trace is taken to end before colonization.


def colonized_probability(traces: TraceSet, outputs: Mapping[str, np.ndarray]) -> np.ndarray:
    """At each step, the probability that the biosensor is colonized by then; NaN where none is deployed."""
    passed = np.concatenate([_area_passed(traces, outputs, span) for span in traces.slices()])
    return np.where(traces.per_step(np.isnat(traces.about["deployed_at"])), np.nan, np.minimum(passed, 1))


def colonization_dates(traces: TraceSet, outputs: Mapping[str, np.ndarray]) -> np.ndarray:
    """For each trace, the median time of the bump; NaT with no deployment, or no colonization in the trace."""
    dates = np.full(len(traces), np.datetime64("NaT", "s"))
    for number, span in enumerate(traces.slices()):
        passed = _area_passed(traces, outputs, span)
        if not np.isnat(traces.about["deployed_at"][number]) and passed[-1] >= LEAST_AREA:
            dates[number] = traces.time[span][np.searchsorted(passed, passed[-1] / 2)]
    return dates


def _area_passed(traces: TraceSet, outputs: Mapping[str, np.ndarray], span: slice) -> np.ndarray:
    whole_bump = COLONIZATION_WIDTH_DAYS * np.sqrt(2 * np.pi) * 1440 / traces.step_minutes
    return np.nancumsum(outputs["colonization"][span]) / whole_bump
