"""A site's total in a warmer or a wetter soil.

Warming multiplies flux by the direct Q10 to the power of a tenth of the degrees. Wetting goes through the calibration,
whose draws are the same with and without it, so that the difference has an interval of its own.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from soil_pipeline.flux.calibration.estimate import Estimate
from soil_pipeline.flux.calibration.posterior import mirrored_normals
from soil_pipeline.flux.calibration.totals import Day, Sums, interval
from soil_pipeline.flux.experiments.response import direct_response
from soil_pipeline.flux.network.features import soil_state
from soil_pipeline.traces.traceset import TraceSet

OUTSIDE_SHARE = 0.05  # Of the steps. With more beyond the site's own range, the scenario is flagged.


def scenario_row(
    estimate: Estimate, under: Callable[[TraceSet], Estimate], warming: float, wetting: float, first: Day, last: Day
) -> dict[str, object] | None:
    """One site's row of `scenario`, if it has any of those days. `under` estimates other drivers from its readings."""
    traces, sums = estimate.target.traces, Sums.of(estimate, "M", first, last)
    if sums.cells.empty:
        return None
    total, draws, notes = sums.cells["total"].sum(), sums.draws.sum(axis=0), []
    ratio, ratios = 1.0, np.ones_like(draws)
    temperature, moisture = soil_state(traces, estimate.mode)
    if wetting and np.isnan(moisture).all():
        ratio, ratios = np.nan, ratios * np.nan
        notes.append("The site has no moisture, so wetting cannot be told.")
    elif wetting:
        wetter = {
            name: (values + wetting).clip(0, 1)
            for name, values in traces.channels.items()
            if name in ("theta_soil", "theta_soil_era5")
        }
        usual, changed = (
            Sums.of(under(replace(traces, channels=traces.channels | each)), "M", first, last) for each in ({}, wetter)
        )
        ratio = changed.cells["total"].sum() / usual.cells["total"].sum()
        ratios = changed.draws.sum(axis=0) / usual.draws.sum(axis=0)
    if warming:
        direct = direct_response(estimate)
        log_q10 = direct.mean + direct.deviation * mirrored_normals(np.random.default_rng(2), len(draws))
        ratio, ratios = ratio * np.exp(direct.mean * warming / 10), ratios * np.exp(log_q10 * warming / 10)
        source = "the site's readings" if direct.is_the_sites_own else "mostly other soils"
        notes.append(f"The direct Q10 is {np.exp(direct.mean):.2f}, from {source}.")
    shifts = {"t_soil": (temperature, warming), "theta_soil": (moisture, wetting)}
    outside = [name for name, (values, shift) in shifts.items() if _share_outside(values, shift) > OUTSIDE_SHARE]
    numbers = interval("difference", total * (ratio - 1), draws * (ratios - 1)) | interval("ratio", ratio, ratios)
    days = {"from": f"{sums.cells['from'].min():%F}", "to": f"{sums.cells['to'].max():%F}"}
    return (
        {"total": total, "scenario_total": total * ratio}
        | {name: float(value) for name, value in numbers.items()}
        | days
        | {"outside": ", ".join(outside), "note": " ".join(notes)}
    )


def _share_outside(values: np.ndarray, shift: float) -> float:
    known = values[np.isfinite(values)]
    return float(np.mean((known + shift < known.min()) | (known + shift > known.max()))) if len(known) else 0
