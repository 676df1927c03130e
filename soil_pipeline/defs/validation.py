from typing import Any

import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.defs import metadata
from soil_pipeline.defs.partitions import GROUPS, ONE_RUN, TRAINING_POOL, YEARS, as_key, selected_names
from soil_pipeline.flux.validation.splits import Scheme
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.folds import metric_name
from soil_pipeline.workflow.model.validation import run_folds
from soil_pipeline.workflow.stored import FOLDS

_SHARED: dict[str, Any] = {
    "group_name": "validation",
    "deps": ["traces"],
    "pool": TRAINING_POOL,
    "code_version": FOLDS.version,
    "kinds": {"pytorch", "mlflow"},
}


@dg.asset(**_SHARED)
def random_split(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> None:
    """Skill on a random tenth of the traces, or of the fortnights of long records."""
    _validate(context, home, "random", ["all"])


@dg.asset(partitions_def=YEARS, backfill_policy=ONE_RUN, **_SHARED)
def loyo_fold(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> None:
    """Skill in a year that the model never saw."""
    _validate(context, home, "loyo", selected_names(context))


@dg.asset(partitions_def=GROUPS, backfill_policy=ONE_RUN, **_SHARED)
def loso_fold(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> None:
    """Skill at a group of sites that the model never saw. Finished folds are stored, so a retry resumes."""
    _validate(context, home, "loso", selected_names(context))


def _validate(context: dg.AssetExecutionContext, home: Home, scheme: Scheme, folds: list[str]) -> None:
    tracker = Tracker(home, context.run.run_id)
    done, skipped = run_folds(home, tracker, scheme, folds)
    entries: dict[str, dict[str, Any]] = {fold: {"skipped": reason} for fold, reason in skipped.items()}
    for result, run_id in done:
        entries[result.fold] = {
            metric_name(model, metric): getattr(score, metric)
            for model, score in result.scores.items()
            for metric in ("r2", "rmse")
        } | {
            "sites": metadata.table(result.site_scores),
            "mlflow_run": dg.MetadataValue.url(tracker.run_url(run_id)),
        }
    for fold, entry in entries.items():
        context.add_asset_metadata(entry, partition_key=None if scheme == "random" else as_key(fold))


def build(settings: Settings) -> dg.Definitions:
    return dg.Definitions(assets=[random_split, loyo_fold, loso_fold])
