import textwrap
from typing import Any

import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.defs import metadata
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.inputs import champion_input
from soil_pipeline.workflow.model.champion import choose_champion
from soil_pipeline.workflow.model.decisions import history


@dg.asset(group_name="model", deps=["flux_model"], kinds={"mlflow"})
def champion(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> dg.MaterializeResult:
    """The model version that predictions come from. A new one must be no worse on the weeks kept out of training."""
    tracker = Tracker(home, context.run.run_id)
    version, latest = choose_champion(home, tracker), history(tracker)[-1]
    # The UI cuts off tables and long lines, so each score has a row, and the reason short lines.
    entries: dict[str, Any] = {"model": str(version), "version": version.number, "latest decision": latest.title}
    entries |= {name: metadata.rounded(score) for name, score in sorted(latest.metrics.items())}
    entries["why"] = dg.MetadataValue.md("  \n".join(textwrap.wrap(str(latest), 38)))
    return dg.MaterializeResult(
        data_version=dg.DataVersion(f"{version.fingerprint}-{latest.run_id[:8]}"),
        metadata=entries | metadata.mlflow_run(tracker, latest.run_id) | {metadata.INPUTS: champion_input(version)},
    )


def build(settings: Settings) -> dg.Definitions:
    return dg.Definitions(assets=[champion])
