"""The next run that brings a home's assets nearer to being up to date. The commands and the sensor both ask here."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

import dagster as dg

from soil_pipeline.defs.partitions import GROUPS, SITES, YEARS, keys_of, register_sites, spanning
from soil_pipeline.defs.readings import refused_files
from soil_pipeline.defs.sources import cosore
from soil_pipeline.defs.staleness import NEVER_MADE, AssetNode, Staleness
from soil_pipeline.errors import SoilError
from soil_pipeline.workflow.inputs import inputs_of

CAUSE_TAG = "changed"
MOST_NAMED_CAUSES = 6

AssetGraph = Any  # Dagster does not export its type.

# A run has one kind of partition, whose keys an earlier run has registered: `cosore` adds sites, and `traces` gives
# the folds. `refused_files` has a run to itself, because it fails on purpose.
_RUN_ORDER = [refused_files.key, cosore.key, SITES, YEARS, GROUPS]


class Launch(NamedTuple):
    assets: list[dg.AssetKey]
    partitions: list[str]  # The run covers all from the first to the last.
    causes: list[str]

    @property
    def tags(self) -> dict[str, str]:
        named = self.causes[:MOST_NAMED_CAUSES]
        more = f" and {len(self.causes) - len(named)} more" if named != self.causes else ""
        return {CAUSE_TAG: ", ".join(named) + more} | (spanning(self.partitions) if self.partitions else {})


def next_launch(staleness: Staleness, graph: AssetGraph, wanted: Collection[dg.AssetKey]) -> Launch | None:
    """Of the `wanted` assets that are out of date, or lie below one that is, all that the first run can hold."""
    with suppress(SoilError):  # The asset `sites` says what is wrong with the table.
        register_sites(staleness.instance, staleness.home)
    turns: dict[dg.AssetKey, int] = {}
    partitions: dict[dg.AssetKey, set[str | None]] = {}
    causes: dict[dg.AssetKey, set[str]] = {}
    for asset in (graph.get(key) for key in graph.toposorted_asset_keys if key in wanted):
        keys, due_parents = keys_of(staleness.instance, asset.partitions_def), asset.parent_keys & turns.keys()
        stale = staleness.causes(asset, keys)
        if stale or due_parents:
            turns[asset.key] = max([_turn(asset), *(turns[parent] for parent in due_parents)])
            partitions[asset.key] = set(keys if due_parents else stale)
            causes[asset.key] = {cause for changed in stale.values() for cause in changed}
    if not turns:
        return None
    first = [graph.get(key) for key, turn in turns.items() if turn == min(turns.values())]
    assets = [asset.key for asset in first if partitions[asset.key] or not asset.is_partitioned]
    due = set().union(*(partitions[key] for key in assets))
    in_order = keys_of(
        staleness.instance, next((asset.partitions_def for asset in first if asset.is_partitioned), None)
    )
    named = set().union(*(causes[key] for key in assets))
    return Launch(
        assets,
        [key for key in in_order if key in due],
        sorted(named - {NEVER_MADE}, key=lambda cause: (not cause.startswith("inbox/"), cause)) or [NEVER_MADE],
    )


def _turn(asset: AssetNode) -> int:
    return _RUN_ORDER.index(asset.key if asset.key in _RUN_ORDER else asset.partitions_def or SITES)


def training_assets(graph: AssetGraph) -> set[dg.AssetKey]:
    """Those that train flux networks: the model, and all that validates it."""
    return {key for key in dg.AssetSelection.assets("traces").downstream().resolve(graph) if graph.get(key).pools}


def without_training(staleness: Staleness, graph: AssetGraph) -> set[dg.AssetKey]:
    """The assets that can be made with the models that there are."""
    has_model = staleness.latest(dg.AssetKey("flux_model")) or inputs_of(staleness.home, "champion")
    waiting = set() if has_model else dg.AssetSelection.assets("flux_model").downstream().resolve(graph)
    return set(graph.materializable_asset_keys) - training_assets(graph) - waiting
