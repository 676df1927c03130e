"""Predictions as the table that users get."""

import pandas as pd

from soil_pipeline.channels import DRIVER_SETS
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.flux.features import has_drivers
from soil_pipeline.flux.model import FluxModel
from soil_pipeline.traces.store import as_table
from soil_pipeline.traces.traceset import TraceSet


def prediction_table(model: FluxModel, traces: TraceSet) -> pd.DataFrame:
    """`site, time, flux, flux_lo, flux_hi`, any other outputs and `origin`, for each step with drivers."""
    mode = model.settings.input_mode
    driven = has_drivers(traces, mode)
    if not driven.any():
        needed = " or ".join(listed(names) for names in DRIVER_SETS[mode])
        raise SoilError(
            f"The model's input mode, '{mode}', needs {needed} at the same step, and site "
            f"{listed(dict.fromkeys(traces.about['site']))} has no such step. Add those channels."
        )
    outputs = {name: values for name, values in model.predict(traces).items() if name != "attention"}
    table = as_table(traces, outputs)[driven].reset_index(drop=True)
    return table.assign(site=table["site"].astype("str"), origin=model.origin)
