"""The partitions, which follow the data."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

import dagster as dg

from soil_pipeline.home import Home
from soil_pipeline.workflow.site_table import load_sites
from soil_pipeline.workflow.trace_store import has_traces
from soil_pipeline.workflow.validation import fold_names

SITES = dg.DynamicPartitionsDefinition(name="site")
GROUPS = dg.DynamicPartitionsDefinition(name="group")
YEARS = dg.DynamicPartitionsDefinition(name="year")

# A backfill is one run, so that it pays for one process start and can train its folds together.
ONE_RUN = dg.BackfillPolicy.single_run()
TRAINING_POOL = "training"


def as_key(name: str) -> str:
    """Escapes what Dagster would read as a separator or a range."""
    return re.sub(r"[%|,\[\]\x00-\x1f]|\.(?=\.)", lambda match: f"%{ord(match[0]):02X}", name)


def selected_names(context: dg.AssetExecutionContext) -> list[str]:
    """The sites, groups or years that this run is for."""
    return [unquote(key) for key in context.partition_keys]


def register_sites(instance: dg.DagsterInstance, home: Home) -> None:
    _set_keys(instance, SITES, load_sites(home)["site"])


def register_folds(instance: dg.DagsterInstance, home: Home) -> None:
    if has_traces(home):
        _set_keys(instance, GROUPS, fold_names(home, "loso"))
        _set_keys(instance, YEARS, fold_names(home, "loyo"))


def _set_keys(instance: dg.DagsterInstance, partitions: dg.DynamicPartitionsDefinition, names: Iterable[str]) -> None:
    keys, name = [as_key(name) for name in names], str(partitions.name)
    for stale in set(instance.get_dynamic_partitions(name)) - set(keys):
        instance.delete_dynamic_partition(name, stale)
    instance.add_dynamic_partitions(name, keys)
