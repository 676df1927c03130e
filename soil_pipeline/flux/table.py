"""Predictions as the table that users get."""

from typing import Any

import numpy as np
import pandas as pd

from soil_pipeline.channels import PADDING, least_real
from soil_pipeline.flux.calibration.estimate import Estimate
from soil_pipeline.flux.model import FluxModel
from soil_pipeline.flux.network.colonization import colonization_dates, colonized_probability
from soil_pipeline.flux.provenance import describe_drivers
from soil_pipeline.traces.store import as_table

_SHOWN = ("flux", "flux_lo", "flux_hi", "measured", "mbc", "soc")


def prediction_table(model: FluxModel, estimate: Estimate, wanted: np.ndarray | bool = True) -> pd.DataFrame:
    """One row for each (`wanted`) step, in the columns that docs/predictions.md describes."""
    traces, outputs = estimate.target.traces, estimate.outputs
    columns: dict[str, Any] = {name: outputs[name] for name in _SHOWN if name in outputs}
    if "colonization" in outputs:
        columns["colonized"] = colonized_probability(traces, outputs)
        columns["colonized_at"] = pd.DatetimeIndex(traces.per_step(colonization_dates(traces, outputs)), tz="UTC")
    drivers = describe_drivers(traces, estimate.mode)
    columns["drivers"] = pd.array(drivers.categories, "str").take(drivers.codes)
    rows = estimate.driven & np.isnan(traces.channel(PADDING)) & wanted
    table = as_table(traces, columns)
    table = table if rows.all() else table[rows].reset_index(drop=True)
    sites, site = table["site"].cat.categories, table["site"].cat.codes
    outside = model.outside_training(traces)
    texts = {"site": sites, "outside": [", ".join(outside[name]) for name in sites]}
    return table.assign(
        **{name: pd.array(each, "str").take(site) for name, each in texts.items()},
        origin=least_real(model.origin, traces.origin),
    )
