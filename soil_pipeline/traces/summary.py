"""What a set of traces holds, for people and for checks."""

import numpy as np
import pandas as pd

from soil_pipeline.channels import CHANNELS
from soil_pipeline.drivers.sources import SOIL, DriverSource, source_channel
from soil_pipeline.traces.traceset import TraceSet


def coverage(traces: TraceSet) -> pd.DataFrame:
    """For each site: its period, and the share of its steps that each channel's own readings cover."""
    known = {name: np.isfinite(values) for name, values in traces.channels.items() if name in CHANNELS}
    for name in known.keys() & SOIL:
        known[name] &= ~(traces.channel(source_channel(name)) > DriverSource.INTERPOLATED)
    return pd.DataFrame(
        {"site": site, "first": traces.time[steps].min(), "last": traces.time[steps].max(), "steps": len(steps)}
        | {name: flags[steps].mean() for name, flags in (known | {"interpolated": traces.interpolated}).items()}
        for site, steps in traces.site_steps()
    )


def out_of_range(traces: TraceSet) -> dict[str, int]:
    """How many impossible values each channel has, for the channels that have any."""
    counts = {
        name: int(((values < CHANNELS[name].low) | (values > CHANNELS[name].high)).sum())
        for name, values in traces.channels.items()
        if name in CHANNELS
    }
    return {name: count for name, count in counts.items() if count}
