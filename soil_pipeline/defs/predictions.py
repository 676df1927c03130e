import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.defs import metadata
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.predict.series import write_series
from soil_pipeline.workflow.record.trace_store import present_traces
from soil_pipeline.workflow.stored import PREDICTIONS


@dg.asset(group_name="results", deps=["champion", "traces"], code_version=PREDICTIONS.version, kinds={"parquet"})
def predictions(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> dg.MaterializeResult:
    """The champion's gap-filled flux with a 90% interval, calibrated on each site's readings, and its totals."""
    series = write_series(home, Tracker(home, context.run.run_id))
    sites, totals = series.table("sites"), series.table("totals")
    return dg.MaterializeResult(
        data_version=dg.DataVersion(series.folder.name),
        metadata={
            "path": dg.MetadataValue.path(home.reports / "predictions.parquet"),
            "dagster/row_count": int(sites["steps"].sum()),
            "model": str(series.version),
            "sites": metadata.table(sites[["site", "readings", "collars", "derived", "outside", "advice"]]),
            "yearly totals, g C/m²": metadata.table(totals[totals["by"] == "year"].drop(columns="by")),
            **metadata.caveats(present_traces(home).caveats),
        },
    )


def build(settings: Settings) -> dg.Definitions:
    return dg.Definitions(assets=[predictions])
