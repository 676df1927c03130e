"""Where a home's networks are trained."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from soil_pipeline.errors import SoilError
from soil_pipeline.home import SETTINGS_FILE, Home

if TYPE_CHECKING:
    from soil_pipeline.flux.fitting import Trainer


def trainer_for(home: Home) -> "Trainer":
    if not home.settings.cluster.scheduler:
        from soil_pipeline.flux.network.workers import train_all

        return train_all
    if find_spec("distributed") is None:
        raise SoilError(
            f"{home.root / SETTINGS_FILE} sets cluster.scheduler, but Dask is not installed. "
            "Install soil-pipeline with its extra `cluster`, or remove that setting."
        )
    from soil_pipeline.flux.network.cluster import ClusterTrainer

    return ClusterTrainer(home.settings.cluster)
