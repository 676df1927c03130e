import dagster as dg

from soil_pipeline.config import Settings


def build(settings: Settings) -> dg.Definitions:
    return dg.Definitions()
