"""Cross-validation: the random split, leave-one-year-out and leave-one-site-out."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain
from typing import NamedTuple, get_args

import pandas as pd

from soil_pipeline.export import write_table
from soil_pipeline.flux.network.features import require_channels
from soil_pipeline.flux.validation.splits import Scheme, Splitter, TooLittleData
from soil_pipeline.home import Home
from soil_pipeline.storage import fingerprint
from soil_pipeline.tracking import Run, Tracker
from soil_pipeline.workflow.model.folds import Result, metric_name, train_results
from soil_pipeline.workflow.record.trace_store import present_traces
from soil_pipeline.workflow.stored import FOLDS

log = logging.getLogger(__name__)

MOST_MASK_BYTES = 300_000_000  # A split holds three flags for each step, so many folds train in batches.
METRICS_COLUMNS = ["scheme", "fold", "model", "origin", "n", "r2", "rmse"]


class Outcome(NamedTuple):
    """What became of the folds that were asked for."""

    done: list[tuple[Result, str]]  # Each with the id of its MLflow run.
    skipped: dict[str, str]  # Each with the reason.


def fold_names(home: Home, scheme: Scheme) -> list[str]:
    return Splitter(present_traces(home).traces, home.settings.model).folds(scheme)


def run_folds(home: Home, tracker: Tracker, scheme: Scheme, folds: Sequence[str]) -> Outcome:
    """Trains the folds that are not stored, and logs each under the scheme's parent run."""
    stored, settings = present_traces(home), home.settings.model
    require_channels(stored.traces, settings.input_mode)
    splitter = Splitter(stored.traces, settings)
    results = {fold: Result.of(home, stored, scheme, fold, settings) for fold in folds}
    ready, due, skipped = [], [], {}
    for fold, result in results.items():
        if result.exists:
            ready.append(result)
            continue
        try:
            splitter.split(scheme, fold)
            due.append(fold)
        except TooLittleData as reason:
            skipped[fold] = str(reason)
            log.info("Skipped %s fold '%s': %s.", scheme, fold, reason)
    if len(skipped) == len(results):
        return Outcome([], skipped)
    params = asdict(settings) | {"scheme": scheme, "origin": stored.traces.origin}
    name = fingerprint(stored.fingerprint, scheme, settings, FOLDS.version)
    parent = tracker.log(Run(f"{scheme} cross-validation", name, stored.sources, params))
    at_once = max(2, MOST_MASK_BYTES // (3 * len(splitter.readings)))
    batches = ([splitter.split(scheme, fold) for fold in due[at : at + at_once]] for at in range(0, len(due), at_once))
    trained = chain.from_iterable(train_results(home, stored, splits, settings) for splits in batches)
    done = [
        (result, tracker.log(result.as_run(f"{scheme} {result.fold}", stored, parent)))
        for result in chain(ready, trained)
    ]
    metrics = metrics_table(home)
    if not home.trial:
        write_table(metrics, home.reports / "metrics.csv")
    tracker.add_metrics(parent, _summary_metrics(metrics[metrics["scheme"] == scheme]))
    return Outcome(done, skipped)


def stored_folds(home: Home) -> list[Result]:
    """The finished folds of the present traces and settings."""
    stored, settings = present_traces(home), home.settings.model
    splitter = Splitter(stored.traces, settings)
    results = (
        Result.of(home, stored, scheme, fold, settings)
        for scheme in get_args(Scheme)
        for fold in splitter.folds(scheme)
    )
    return [result for result in results if result.exists]


def metrics_table(home: Home) -> pd.DataFrame:
    origin = present_traces(home).traces.origin
    rows = [
        (result.scheme, result.fold, model, origin, *score)
        for result in stored_folds(home)
        for model, score in result.scores.items()
    ]
    table = pd.DataFrame(rows, columns=METRICS_COLUMNS)
    return table.assign(trial=home.trial) if home.trial else table


def summarize(metrics: pd.DataFrame) -> pd.DataFrame:
    """One row for each scheme and model."""
    return metrics.groupby(["scheme", "model", "origin"], sort=False, as_index=False).agg(
        folds=("fold", "size"),
        median_r2=("r2", "median"),
        mean_r2=("r2", "mean"),
        worst_r2=("r2", "min"),
        mean_rmse=("rmse", "mean"),
    )


def _summary_metrics(metrics: pd.DataFrame) -> dict[str, float]:
    summary = summarize(metrics).set_index("model").select_dtypes("number").stack()
    return {metric_name(model, metric): value for (model, metric), value in summary.items()}
