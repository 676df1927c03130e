"""Three ways to have some of a site's readings, which show what calibration would buy there."""

import numpy as np

from soil_pipeline.flux.network.features import season_and_hour
from soil_pipeline.flux.validation.splits import BLOCK_DAYS
from soil_pipeline.traces.traceset import TraceSet

TASKS = ("spot", "gap", "tail")
VISITS = 12
GAP_EVERY = 5
TAIL_SHARE = 0.25


def hidden_readings(traces: TraceSet, readings: np.ndarray) -> dict[str, np.ndarray]:
    """For each task, which of the flagged readings it hides. A site with too few for a task has none hidden.

    `spot` leaves twelve evenly spaced daytime readings, `gap` hides one fortnight in five, and `tail` the
    last quarter.
    """
    hidden = {task: np.zeros_like(readings) for task in TASKS}
    daytime = season_and_hour(traces)[3] < -0.5  # From 8 to 16 by the sun.
    for _, steps in traces.site_steps():
        steps = steps[readings[steps]]
        if len(steps) < 2 * VISITS:
            continue
        by_day = steps[daytime[steps]] if daytime[steps].sum() >= VISITS else steps
        hidden["spot"][steps] = True
        hidden["spot"][by_day[((np.arange(VISITS) + 0.5) / VISITS * len(by_day)).astype(int)]] = False
        fortnight = (traces.time[steps] - traces.time[steps[0]]) // np.timedelta64(BLOCK_DAYS, "D")
        hidden["gap"][steps] = np.unique(fortnight, return_inverse=True)[1] % GAP_EVERY == GAP_EVERY // 2
        hidden["tail"][steps[round(len(steps) * (1 - TAIL_SHARE)) :]] = True
    return hidden
