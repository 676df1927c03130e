"""Why an asset is out of date, by what Dagster noted when it was last materialized."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import dagster as dg

from soil_pipeline.defs.metadata import INPUTS
from soil_pipeline.defs.partitions import SITES
from soil_pipeline.defs.readings import refused_files
from soil_pipeline.defs.versions import under_settings
from soil_pipeline.home import Home
from soil_pipeline.workflow.inputs import Inputs, inputs_by_site, inputs_of

NEVER_MADE, NEW_VERSION, DAMAGE = "never made", "soil.toml or the code", "a missing or altered output"

AssetNode = Any  # Of a graph. Dagster does not export its type.


@dataclass(frozen=True)
class Staleness:
    """Dagster's own rule, which its UI shows, and two more: changed inputs from outside the graph, and damage."""

    instance: dg.DagsterInstance
    home: Home
    damaged_at: float = 0

    def causes(self, asset: AssetNode, keys: Sequence[str] = ()) -> dict[str | None, list[str]]:
        """What has changed, for each of the partitions that is out of date. An asset without any has the key None."""
        name = asset.key.to_user_string()
        if asset.key == refused_files.key:  # It fails on purpose, so it notes its inputs in an observation.
            seen = [record.asset_observation for record in self.instance.fetch_observations(asset.key, 1).records]
            changed = _differences(seen[0], inputs_of(self.home, name)) if seen else [NEVER_MADE]
            return {None: changed} if changed else {}
        made: dict[Any, dg.EventLogRecord]
        inputs: dict[str | None, Inputs]
        if not asset.is_partitioned:
            made, inputs = {None: self.latest(asset.key)}, {None: inputs_of(self.home, name)}
        else:
            by_site = inputs_by_site(self.home, name, map(unquote, keys)) if asset.partitions_def == SITES else {}
            made, inputs = self._by_partition(asset.key, keys), {key: by_site.get(unquote(key), {}) for key in keys}
        version = under_settings(asset.code_version, asset.key, asset.group_name, self.home.settings)
        parents = {parent: record for parent in asset.parent_keys if (record := self.latest(parent))}
        causes = {key: self._changes(made.get(key), version, parents, now) for key, now in inputs.items()}
        return {key: changed for key, changed in causes.items() if changed}

    def latest(self, asset: dg.AssetKey) -> Any:
        """The record of the asset's latest materialization, of whichever partition, or None."""
        return next(iter(self.instance.fetch_materializations(asset, 1).records), None)

    def _by_partition(self, asset: dg.AssetKey, keys: Sequence[str]) -> dict[str | None, dg.EventLogRecord]:
        found: dict[str | None, dg.EventLogRecord] = {}
        while left := [key for key in keys if key not in found]:
            wanted = dg.AssetRecordsFilter(asset, asset_partitions=left)
            if not (records := self.instance.fetch_materializations(wanted, len(left)).records):
                break
            found |= {record.partition_key: record for record in reversed(records)}
        return found

    def _changes(
        self, made: dg.EventLogRecord | None, version: str, parents: dict[dg.AssetKey, Any], inputs: Inputs
    ) -> list[str]:
        if made is None or made.asset_materialization is None:
            return list(inputs) or [NEVER_MADE]
        provenance = dg.DataProvenance.from_tags(made.asset_materialization.tags or {})
        if provenance is None:  # A fold that was reported as it ended, by a run that did not.
            return ["an unfinished run"]
        changed = _differences(made.asset_materialization, inputs)
        changed += [parent.to_user_string() for parent, now in parents.items() if _is_newer(now, provenance, parent)]
        changed += [NEW_VERSION] * (provenance.code_version != version)
        return changed or [DAMAGE] * (made.timestamp < self.damaged_at)


def _differences(event: Any, now: Inputs) -> list[str]:
    then = event.metadata[INPUTS].value if INPUTS in event.metadata else {}
    return sorted(name for name in {*then, *now} if then.get(name) != now.get(name))


def _is_newer(record: dg.EventLogRecord, provenance: dg.DataProvenance, parent: dg.AssetKey) -> bool:
    """Whether the parent's latest materialization is other than the one that was used."""
    assert record.asset_materialization
    if record.partition_key:
        return record.storage_id > (provenance.input_storage_ids.get(parent) or 0)
    used = provenance.input_data_versions.get(parent)
    return not used or used.value != (record.asset_materialization.tags or {}).get("dagster/data_version")
