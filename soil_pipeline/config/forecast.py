from dataclasses import dataclass
from typing import Literal

from soil_pipeline.config.section import Section, setting


@dataclass(frozen=True)
class ForecastSettings(Section):
    """Subseasonal forecasts."""

    regrid: Literal["bilinear", "nearest"] = setting("bilinear", "How a site's value is taken from the grid.")
    correct_bias: bool = setting(True, "Correct each start by the errors of earlier starts.")
    stand_in: bool = setting(False, "Make a stand-in forecast from the home's own weather.")
    fine_tune_epochs: int = setting(20, "Epochs of fine-tuning in the transfer test.", ge=1, le=20)
    fine_tune_windows: int = setting(100, "The most forecasts, each of one site and start, in an epoch.", ge=1)
