"""Brings a home's assets up to date through Dagster, in this process."""

import logging
from collections.abc import Sequence
from typing import Any, get_args

import dagster as dg
import pandas as pd

from soil_pipeline.channels import InputMode
from soil_pipeline.definitions import build_definitions
from soil_pipeline.defs.instance import open_instance
from soil_pipeline.defs.partitions import GROUPS, SCHEME_ASSETS, SITES, YEARS, spanning
from soil_pipeline.defs.runs import fail_killed_runs, wait_for_pool
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.export import output_path, saved
from soil_pipeline.flux.validation.splits import Scheme, Splitter
from soil_pipeline.home import Home, HomeLike, PathLike
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.training import present_version
from soil_pipeline.workflow.model.validation import metrics_table
from soil_pipeline.workflow.record.trace_store import has_traces, present_traces

log = logging.getLogger(__name__)

_RUN_ORDER: list[dg.PartitionsDefinition | None] = [None, SITES, YEARS, GROUPS]
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def run(home: HomeLike = None, select: str | Sequence[str] = ()) -> pd.DataFrame:
    """Materializes the selected assets (by default all) and those upstream, with all their partitions.

    Work that is up to date is not done again. Returns the table of reports/metrics.csv.
    """
    home = Home.open(home)
    _materialize(home, [select] if isinstance(select, str) else select)
    return metrics_table(home) if has_traces(home) else pd.DataFrame()


def train(home: HomeLike = None, input_mode: InputMode | None = None, attention: bool | None = None) -> int:
    """Trains and registers a model, and returns its version. The arguments override soil.toml."""
    home = _with_model_settings(home, input_mode=input_mode, attention=attention)
    _materialize(home, ["champion"])
    return present_version(home, Tracker(home)).number


def cv(
    scheme: Scheme,
    home: HomeLike = None,
    input_mode: InputMode | None = None,
    attention: bool | None = None,
    out: PathLike | None = None,
) -> pd.DataFrame:
    """Cross-validates by one scheme, and returns its rows of reports/metrics.csv.

    With other settings than soil.toml's, the rows name them in `trial`, and that file stays as it is.
    """
    if scheme not in get_args(Scheme):
        raise SoilError(f"There is no scheme '{scheme}'. Choose from {listed(get_args(Scheme))}.")
    home = _with_model_settings(home, input_mode=input_mode, attention=attention)
    target = output_path(out, home)
    _materialize(home, [SCHEME_ASSETS[scheme]])
    metrics = metrics_table(home)
    if not (metrics["scheme"] == scheme).any():
        reason = Splitter(present_traces(home).traces, home.settings.model).why_no_fold(scheme)
        raise SoilError(f"{home.root} has too little data for {scheme}: {reason}.")
    return saved(metrics[metrics["scheme"] == scheme].reset_index(drop=True), target)


def _with_model_settings(home: HomeLike, **values: Any) -> Home:
    given = {name: value for name, value in values.items() if value is not None}
    return Home.open(home, {"model": given} if given else None)


def _materialize(home: Home, names: Sequence[str]) -> None:
    definitions = build_definitions(home)
    graph, job = definitions.resolve_asset_graph(), definitions.resolve_implicit_global_asset_job_def()
    stages = _stages(definitions, names)
    with home.lock("run"), open_instance(home) as instance:
        fail_killed_runs(instance, home)
        for partitions, assets in stages:
            keys = partitions.get_partition_keys(dynamic_partitions_store=instance) if partitions else []
            if not (assets := [asset for asset in assets if keys or not graph.get(asset).is_partitioned]):
                continue
            if any(graph.get(asset).pools for asset in assets):
                wait_for_pool(instance, home)
            log.info("Bringing %s up to date.", ", ".join(asset.to_user_string() for asset in assets))
            tags = spanning(keys) if keys else {}
            try:
                result = job.execute_in_process(_QUIET, instance, asset_selection=assets, tags=tags)
            except dg.DagsterExecutionInterruptedError:
                log.info("\nStopped. Finished work is kept, and the next run goes on from there.")
                raise KeyboardInterrupt from None
            for check in result.get_asset_check_evaluations():
                if not check.passed:
                    log.warning("Check '%s' failed. %s", check.check_name, check.description or "")


def _stages(
    definitions: dg.Definitions, names: Sequence[str]
) -> list[tuple[dg.PartitionsDefinition | None, list[dg.AssetKey]]]:
    """The assets in as few runs as can hold them.

    A run has one kind of partition, whose keys an earlier run has registered: `sites` those of the sites, and
    `traces` those of the folds. Each asset joins the earliest run that its partitions and its parents allow.
    """
    graph = definitions.resolve_asset_graph()
    known = [key.to_user_string() for key in graph.toposorted_asset_keys]
    if unknown := [name for name in names if name not in known]:
        raise SoilError(f"This home has no asset {listed(unknown)}. It has {listed(known, most=50)}.")
    wanted = dg.AssetSelection.assets(*(names or known)).upstream().resolve(graph)
    stage: dict[dg.AssetKey, int] = {}
    for asset in (graph.get(key) for key in graph.toposorted_asset_keys if key in wanted):
        stage[asset.key] = max([_RUN_ORDER.index(asset.partitions_def), *(stage[key] for key in asset.parent_keys)])
    return [
        (partitions, [key for key in stage if stage[key] == number]) for number, partitions in enumerate(_RUN_ORDER)
    ]
