import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.champion import choose_champion


@dg.asset(group_name="model", deps=["flux_model"], kinds={"mlflow"})
def champion(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> dg.MaterializeResult:
    """The model version that predictions come from."""
    version = choose_champion(home, Tracker(home, context.run.run_id))
    return dg.MaterializeResult(data_version=dg.DataVersion(version.fingerprint), metadata={"version": version.number})


def build(settings: Settings) -> dg.Definitions:
    return dg.Definitions(assets=[champion])
