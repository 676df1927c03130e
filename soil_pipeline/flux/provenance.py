"""Where the drivers came from that a model read at each step."""

import numpy as np
import pandas as pd

from soil_pipeline.channels import DRIVER_SETS, InputMode
from soil_pipeline.drivers.sources import SOIL, DriverSource, describe, source_channel
from soil_pipeline.flux.network.features import complete_sets
from soil_pipeline.traces.traceset import TraceSet


def driver_sources(traces: TraceSet, mode: InputMode) -> list[np.ndarray]:
    """The `DriverSource` of temperature, and that of moisture."""
    own = [
        np.where(np.isnan(traces.channel(name)), DriverSource.NONE, np.nan_to_num(traces.channel(source_channel(name))))
        for name in SOIL
    ]
    return [
        np.select(
            complete_sets(traces, mode),
            [codes if names == SOIL else DriverSource.ERA5 for names in DRIVER_SETS[mode]],
            codes,
        ).astype(np.int8)
        for codes in own
    ]


def describe_drivers(traces: TraceSet, mode: InputMode) -> pd.Categorical:
    temperature, moisture = driver_sources(traces, mode)
    words = [describe(first, second) for first in DriverSource for second in DriverSource]
    return pd.Categorical.from_codes(temperature * len(DriverSource) + moisture, words).remove_unused_categories()


def has_own_drivers(traces: TraceSet, mode: InputMode) -> np.ndarray:
    """Flags the steps at which none of the mode's drivers was derived. A site may have no moisture probe at all."""
    temperature, moisture = driver_sources(traces, mode)
    probed = moisture <= DriverSource.INTERPOLATED
    for _, _, span in traces.by_site():
        probed[span] |= not probed[span].any()
    reads_era5 = (temperature == DriverSource.ERA5) & (mode != "sensor")
    return ((temperature <= DriverSource.INTERPOLATED) & probed) | reads_era5
