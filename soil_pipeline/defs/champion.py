from typing import Any

import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.defs import metadata
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.champion import choose_champion
from soil_pipeline.workflow.model.decisions import history


@dg.asset(group_name="model", deps=["flux_model"], kinds={"mlflow"})
def champion(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> dg.MaterializeResult:
    """The model version that predictions come from. A new one must be no worse on the weeks kept out of training."""
    tracker = Tracker(home, context.run.run_id)
    version = choose_champion(home, tracker)
    entries: dict[str, Any] = {"version": version.number}
    for latest in history(tracker)[-1:]:
        entries |= {"decision": str(latest), "mlflow_run": dg.MetadataValue.url(tracker.run_url(latest.run_id))}
        if latest.metrics:
            entries["comparison"] = metadata.table(latest.score_table())
    return dg.MaterializeResult(data_version=dg.DataVersion(version.fingerprint), metadata=entries)


def build(settings: Settings) -> dg.Definitions:
    return dg.Definitions(assets=[champion])
