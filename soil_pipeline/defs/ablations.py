import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.defs import metadata
from soil_pipeline.defs.partitions import SCHEME_ASSETS, TRAINING_POOL
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.ablations import run_ablations
from soil_pipeline.workflow.stored import FOLDS


def build(settings: Settings) -> dg.Definitions:
    @dg.asset(
        group_name="validation",
        deps=["traces", *{SCHEME_ASSETS[scheme] for scheme in settings.experiments.schemes}],
        pool=TRAINING_POOL,
        code_version=FOLDS.version,
        kinds={"pytorch", "mlflow"},
    )
    def ablations(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> None:
        """The model beside variants that differ in one setting: by default, without attention."""
        context.add_asset_metadata({"scores": metadata.table(run_ablations(home, Tracker(home, context.run.run_id)))})

    return dg.Definitions(assets=[ablations] if settings.experiments.ablations else [])
