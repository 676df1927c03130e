"""Masks readings that cannot be true."""

import pandas as pd

from soil_pipeline.channels import CHANNELS


def mask_impossible(readings: pd.DataFrame) -> pd.DataFrame:
    """Blanks each value outside its channel's possible range."""
    return readings.assign(
        **{
            name: readings[name].where(readings[name].between(quantity.low, quantity.high))
            for name, quantity in CHANNELS.items()
            if name in readings
        }
    )
