"""Predictions as the table that users get."""

from typing import Any

import numpy as np
import pandas as pd

from soil_pipeline.channels import DRIVER_SETS, least_real
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.flux.calibration.estimate import Estimate
from soil_pipeline.flux.model import FluxModel
from soil_pipeline.flux.network.colonization import colonization_dates, colonized_probability
from soil_pipeline.flux.network.features import has_drivers
from soil_pipeline.traces.store import as_table
from soil_pipeline.traces.traceset import TraceSet

_SHOWN = ("flux", "flux_lo", "flux_hi", "measured", "mbc", "soc")


def require_usable(model: FluxModel, traces: TraceSet, wanted: np.ndarray | bool = True) -> None:
    mode = model.settings.input_mode
    if model.step_minutes != traces.step_minutes:
        raise SoilError(
            f"The model has a step of {model.step_minutes} minutes, and the traces have {traces.step_minutes}. "
            "Promote another version, or change data.step_minutes in soil.toml."
        )
    if not (has_drivers(traces, mode) & wanted).any():
        needed = " or ".join(listed(names) for names in DRIVER_SETS[mode])
        raise SoilError(
            f"The model's input mode, '{mode}', needs {needed} at the same step, and site "
            f"{listed(dict.fromkeys(traces.about['site']))} has no such step. Add those channels."
        )


def prediction_table(model: FluxModel, estimate: Estimate, wanted: np.ndarray | None = None) -> pd.DataFrame:
    """One row for each (`wanted`) step with drivers, in the columns that docs/predictions.md describes."""
    traces, outputs = estimate.target.traces, estimate.outputs
    columns: dict[str, Any] = {name: outputs[name] for name in _SHOWN if name in outputs}
    if "colonization" in outputs:
        columns["colonized"] = colonized_probability(traces, outputs)
        columns["colonized_at"] = pd.DatetimeIndex(traces.per_step(colonization_dates(traces, outputs)), tz="UTC")
    rows = np.isfinite(outputs["flux"]) if wanted is None else np.isfinite(outputs["flux"]) & wanted
    table = as_table(traces, columns)
    table = table if rows.all() else table[rows].reset_index(drop=True)
    sites, site = table["site"].cat.categories, table["site"].cat.codes
    outside = model.outside_training(traces)
    texts = {"site": sites, "outside": [", ".join(outside[name]) for name in sites]}
    return table.assign(
        **{name: pd.array(each, "str").take(site) for name, each in texts.items()},
        origin=least_real(model.origin, traces.origin),
    )
