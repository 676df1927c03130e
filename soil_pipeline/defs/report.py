from collections.abc import Iterable

import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.defs import metadata
from soil_pipeline.home import Home
from soil_pipeline.reports.skill_figures import fold_bars
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.validation import metrics_table, summarize
from soil_pipeline.workflow.report import write_report


def build(settings: Settings, results: Iterable[dg.AssetKey]) -> dg.Definitions:
    link = settings.automation.report_link

    @dg.asset(group_name="results", deps=sorted(results), description=f"[Open the report]({link}), from reports/.")
    def report(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> None:
        path, metrics = write_report(home, Tracker(home, context.run.run_id)), metrics_table(home)
        context.add_asset_metadata(
            {
                "open": dg.MetadataValue.url(link),
                "path": dg.MetadataValue.path(path),
                "skill": metadata.table(summarize(metrics)),
            }
        )
        if len(loso := metrics[metrics["scheme"] == "loso"]):
            context.add_asset_metadata({"unseen sites": metadata.plot(fold_bars(loso, loso["origin"].iloc[0]))})

    return dg.Definitions(assets=[report])
