"""The columns that a registered flux model takes and gives."""

from soil_pipeline.channels import CHANNELS, PROPERTIES
from soil_pipeline.tracking import Signature

_COLLAR_NAMES = ("collar", "port", "chamber", "plot", "ring")
_OWN_OUTPUT = ("flux_lo", "flux_hi")  # They must reach the model, which then refuses to take its output for readings.

SIGNATURE = Signature(
    required=["site", "time"],
    optional=[
        *CHANNELS,
        "lat",
        "lon",
        "land_cover",
        "timezone",
        "deployed_at",
        *PROPERTIES,
        *_COLLAR_NAMES,
        *_OWN_OUTPUT,
    ],
    outputs={
        "site": "string",
        "time": "datetime",
        "flux": "float",
        "flux_lo": "float",
        "flux_hi": "float",
        "drivers": "string",
        "origin": "string",
    },
)
