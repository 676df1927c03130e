from collections.abc import Iterable

import dagster as dg

from soil_pipeline.defs import metadata
from soil_pipeline.home import Home
from soil_pipeline.reports.skill_figures import fold_bars
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.validation import metrics_table, summarize
from soil_pipeline.workflow.report import write_report


def build(results: Iterable[dg.AssetKey]) -> dg.Definitions:
    @dg.asset(group_name="results", deps=sorted(results))
    def report(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> None:
        """reports/report.html, which the link `open` leads to, and reports/metrics.csv."""
        path, metrics = write_report(home, Tracker(home, context.run.run_id)), metrics_table(home)
        link = dg.MetadataValue.url(home.settings.automation.report_link)
        context.add_asset_metadata(
            {"open": link, "path": dg.MetadataValue.path(path), "skill": metadata.table(summarize(metrics))}
        )
        if len(loso := metrics[metrics["scheme"] == "loso"]):
            context.add_asset_metadata({"unseen sites": metadata.plot(fold_bars(loso, loso["origin"].iloc[0]))})

    return dg.Definitions(assets=[report])
