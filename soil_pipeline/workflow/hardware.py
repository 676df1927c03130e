"""Where a home's networks are trained."""

from typing import TYPE_CHECKING

from soil_pipeline.home import Home

if TYPE_CHECKING:
    from soil_pipeline.flux.fitting import Trainer


def trainer_for(home: Home) -> "Trainer":
    from soil_pipeline.flux.workers import train_all

    return train_all
