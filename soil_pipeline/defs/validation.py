from collections.abc import Iterator
from typing import Any

import dagster as dg

from soil_pipeline.config import Settings
from soil_pipeline.defs import metadata, trials
from soil_pipeline.defs.partitions import GROUPS, ONE_RUN, SCHEME_ASSETS, TRAINING_POOL, YEARS, as_key, selected_names
from soil_pipeline.flux.validation.splits import Scheme
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.validation import planned_folds, run_folds, too_small
from soil_pipeline.workflow.stored import FOLDS

_SCHEMES: dict[Scheme, tuple[dg.PartitionsDefinition | None, str]] = {
    "random": (None, "Skill on a random tenth of the traces, or of the fortnights of long records."),
    "loyo": (YEARS, "Skill in a year that the model never saw."),
    "loso": (
        GROUPS,
        "Skill at a group of sites that the model never saw. A stopped backfill keeps its finished folds.",
    ),
}


def _asset(scheme: Scheme, settings: Settings) -> dg.AssetsDefinition:
    partitions, description = _SCHEMES[scheme]

    @dg.asset(
        name=SCHEME_ASSETS[scheme],
        description=description,
        group_name="validation",
        deps=["traces"],
        partitions_def=partitions,
        backfill_policy=ONE_RUN if partitions else None,
        pool=TRAINING_POOL,
        code_version=FOLDS.version,
        kinds={"pytorch", "mlflow"},
        config_schema=trials.model_config(settings),
        output_required=False,
    )
    def asset(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> Iterator[Any]:
        yield from _validate(context, trials.as_configured(context, home), scheme)

    return asset


def _validate(context: dg.AssetExecutionContext, home: Home, scheme: Scheme) -> Iterator[Any]:
    tracker, folds = Tracker(home, context.run.run_id), ["all"] if scheme == "random" else selected_names(context)
    any_due = not all(result.folder.exists() for result in planned_folds(home, [scheme], home.settings.model))
    for count, (result, run_id, skipped) in enumerate(run_folds(home, tracker, scheme, folds), start=1):
        entries = {"skipped": skipped} if skipped else metadata.scores(result) | metadata.mlflow_run(tracker, run_id)
        partition = None if scheme == "random" else as_key(result.fold)
        if home.trial:
            yield trials.observed(context, home, entries, partition)
            continue
        context.add_asset_metadata(entries, partition_key=partition)
        # Dagster reports a run's partitions only at its end, and takes them all for failed if that never comes.
        if any_due and count < len(folds):
            yield dg.AssetMaterialization(context.asset_key, partition=partition, metadata=entries)
    if not home.trial:
        yield dg.MaterializeResult()


def _check(scheme: Scheme) -> dg.AssetChecksDefinition:
    @dg.asset_check(asset=SCHEME_ASSETS[scheme], name="no_fold_skipped")
    def check(home: dg.ResourceParam[Home]) -> dg.AssetCheckResult:
        """Every fold has enough readings to train on and to test on."""
        skipped = too_small(home, planned_folds(home, [scheme], home.settings.model))
        return dg.AssetCheckResult(
            passed=not skipped,
            severity=dg.AssetCheckSeverity.WARN,
            description=metadata.as_written(f"Not tested, '{each.fold}': {why}." for each, why in skipped.items()),
        )

    return check


def build(settings: Settings) -> dg.Definitions:
    return dg.Definitions([_asset(scheme, settings) for scheme in _SCHEMES], asset_checks=list(map(_check, _SCHEMES)))
