"""The partitions, which follow the data."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import unquote

import dagster as dg

from soil_pipeline.defs.metadata import INPUTS
from soil_pipeline.defs.runs import is_backfilling
from soil_pipeline.home import Home
from soil_pipeline.storage import fingerprint
from soil_pipeline.workflow.inputs import inputs_by_site
from soil_pipeline.workflow.model.expected_folds import expected_folds
from soil_pipeline.workflow.model.validation import fold_names
from soil_pipeline.workflow.record.inbox import Inbox
from soil_pipeline.workflow.record.site_table import load_sites
from soil_pipeline.workflow.record.trace_store import has_traces

SITES = dg.DynamicPartitionsDefinition(name="site")
GROUPS = dg.DynamicPartitionsDefinition(name="group")
YEARS = dg.DynamicPartitionsDefinition(name="year")
SCHEME_ASSETS = {"random": "random_split", "loyo": "loyo_fold", "loso": "loso_fold"}

# A backfill is one run, so that it pays for one process start and can train its folds together.
ONE_RUN = dg.BackfillPolicy.single_run()
TRAINING_POOL = "training"


def as_key(name: str) -> str:
    """Escapes what Dagster would read as a separator or a range."""
    return re.sub(r"[%|,\[\]\x00-\x1f]|\.(?=\.)", lambda match: f"%{ord(match[0]):02X}", name)


def keys_of(instance: dg.DagsterInstance, partitions: dg.PartitionsDefinition | None) -> list[str]:
    return list(partitions.get_partition_keys(dynamic_partitions_store=instance)) if partitions else []


def selected_names(context: dg.AssetExecutionContext) -> list[str]:
    """The sites, groups or years that this run is for."""
    return [unquote(key) for key in context.partition_keys]


def note_site_inputs(context: dg.AssetExecutionContext, home: Home, inbox: Inbox) -> dg.DataVersion:
    """Notes the files that each of the run's sites was made from, and returns a version for them."""
    sites = map(unquote, keys_of(context.instance, SITES))
    inputs = inputs_by_site(home, context.asset_key.to_user_string(), sites, inbox)
    for key in context.partition_keys:
        context.add_asset_metadata({INPUTS: inputs[unquote(key)]}, partition_key=key)
    return dg.DataVersion(fingerprint(inputs, context.assets_def.code_versions_by_key[context.asset_key]))


def spanning(keys: Sequence[str]) -> dict[str, str]:
    """The tags that make one run cover the partitions from the first of `keys` to the last."""
    return {"dagster/asset_partition_range_start": keys[0], "dagster/asset_partition_range_end": keys[-1]}


def register_sites(instance: dg.DagsterInstance, home: Home) -> None:
    _set_keys(instance, SITES, load_sites(home)["site"])


def register_folds(instance: dg.DagsterInstance, home: Home) -> None:
    groups, years = (fold_names(home, "loso"), fold_names(home, "loyo")) if has_traces(home) else expected_folds(home)
    _set_keys(instance, GROUPS, groups)
    _set_keys(instance, YEARS, years)


def _set_keys(instance: dg.DagsterInstance, partitions: dg.DynamicPartitionsDefinition, names: Iterable[str]) -> None:
    keys, name = [as_key(name) for name in names], str(partitions.name)
    known = instance.get_dynamic_partitions(name)
    # Dagster fails a backfill that loses a partition. A fold without readings is skipped instead.
    if (gone := set(known) - set(keys)) and (partitions is SITES or not is_backfilling(instance)):
        for key in gone:
            instance.delete_dynamic_partition(name, key)
    if set(keys) - set(known):
        instance.add_dynamic_partitions(name, keys)
