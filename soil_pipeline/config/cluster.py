from dataclasses import dataclass

from soil_pipeline.config.section import Section


@dataclass(frozen=True)
class ClusterSettings(Section):
    """Training on a Dask cluster."""
