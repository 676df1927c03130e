"""Sensors that finish what Dagster would leave undone."""

import dagster as dg
from dagster._core.definitions.assets.graph.asset_graph_subset import AssetGraphSubset
from dagster._core.definitions.events import AssetKeyPartitionKey
from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus

from soil_pipeline.defs.runs import fail_killed_runs
from soil_pipeline.defs.watching import POLL_SECONDS
from soil_pipeline.home import Home

_RUNNING = dg.DefaultSensorStatus.RUNNING


@dg.sensor(minimum_interval_seconds=15, default_status=_RUNNING)
def killed_runs(context: dg.SensorEvaluationContext, home: dg.ResourceParam[Home]) -> None:
    """Marks a run as failed when its process is gone, so that the next training can start."""
    fail_killed_runs(context.instance, home)


@dg.sensor(asset_selection="*", minimum_interval_seconds=POLL_SECONDS, default_status=_RUNNING)
def late_partitions(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
    """Completes "Materialize all" with the sites, groups and years that came to light while it ran."""
    assert context.repository_def
    instance, graph = context.instance, context.repository_def.asset_graph
    finished = instance.get_backfills(BulkActionsFilter(statuses=[BulkActionStatus.COMPLETED_SUCCESS]), limit=1)
    if not finished or finished[0].backfill_id == context.cursor:
        return dg.SkipReason("No backfill has ended.")
    context.update_cursor(finished[0].backfill_id)
    selected = set(finished[0].asset_selection or ()) & graph.get_all_asset_keys()
    whole = {key for key in selected if not graph.get(key).is_partitioned}
    late = {
        AssetKeyPartitionKey(asset.key, key)
        for asset in map(graph.get, selected)
        if asset.partitions_def and asset.parent_keys & whole  # Otherwise the user chose the partitions.
        for key in set(asset.partitions_def.get_partition_keys(dynamic_partitions_store=instance))
        - instance.get_materialized_partitions(asset.key)
    }
    if not late:
        return dg.SkipReason("The last backfill left out no partition.")
    below = dg.AssetSelection.assets(*(part.asset_key for part in late)).downstream().resolve(graph)
    wanted = late | {AssetKeyPartitionKey(key) for key in below & whole}
    return dg.RunRequest.for_asset_graph_subset(AssetGraphSubset.from_asset_partition_set(wanted, graph), tags=None)
