import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.defs import metadata
from soil_pipeline.defs.partitions import TRAINING_POOL
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.training import final_result, train_and_register
from soil_pipeline.workflow.stored import MODELS


@dg.asset(
    group_name="model", deps=["traces"], code_version=MODELS.version, pool=TRAINING_POOL, kinds={"pytorch", "mlflow"}
)
def flux_model(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> dg.MaterializeResult:
    """The attention LSTM, trained on all sites and registered in MLflow."""
    tracker = Tracker(home, context.run.run_id)
    version = train_and_register(home, tracker)
    return dg.MaterializeResult(
        data_version=dg.DataVersion(version.fingerprint),
        metadata={
            "version": version.number,
            "mlflow_run": dg.MetadataValue.url(tracker.run_url(version.run_id)),
            "scores on the weeks kept out": metadata.table(final_result(home).site_scores),
        },
    )


def build(settings: Settings) -> dg.Definitions:
    return dg.Definitions(assets=[flux_model])
