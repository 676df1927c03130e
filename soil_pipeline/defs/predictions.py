import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.defs import metadata
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.prediction import write_predictions


@dg.asset(group_name="results", deps=["champion", "traces"], kinds={"parquet"})
def predictions(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> None:
    """The champion's flux, with a 90% interval, at every step that has drivers."""
    table = write_predictions(home, Tracker(home, context.run.run_id))
    means = table.groupby("site", as_index=False)[["flux", "flux_lo", "flux_hi"]].mean()
    context.add_asset_metadata({"dagster/row_count": len(table), "means": metadata.table(means)})


def build(settings: Settings) -> dg.Definitions:
    return dg.Definitions(assets=[predictions])
