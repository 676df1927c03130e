"""Where a home's networks are trained, and its sites calibrated."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from soil_pipeline.errors import SoilError
from soil_pipeline.home import SETTINGS_FILE, Home

if TYPE_CHECKING:
    from soil_pipeline.flux.fitting import Trainer
    from soil_pipeline.flux.network.cluster import ClusterTrainer


def trainer_for(home: Home) -> "Trainer":
    if not home.settings.cluster.scheduler:
        from soil_pipeline.flux.network.workers import train_all

        return train_all
    return _cluster(home)


@contextmanager
def cluster_backend(home: Home) -> Iterator[str]:
    """The name of joblib's backend for the home's cluster, which is connected meanwhile."""
    with _cluster(home).as_default():
        yield "dask"


def _cluster(home: Home) -> "ClusterTrainer":
    if find_spec("distributed") is None:
        raise SoilError(
            f"{home.root / SETTINGS_FILE} sets cluster.scheduler, but Dask is not installed. "
            "Install soil-pipeline with its extra `cluster`, or remove that setting."
        )
    from soil_pipeline.flux.network.cluster import ClusterTrainer

    return ClusterTrainer(home.settings.cluster)
