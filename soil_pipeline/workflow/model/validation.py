"""Cross-validation: the random split, leave-one-year-out and leave-one-site-out."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import cache
from typing import NamedTuple, get_args

import pandas as pd

from soil_pipeline.config.model import ModelSettings
from soil_pipeline.export import write_table
from soil_pipeline.flux.network.features import require_channels
from soil_pipeline.flux.validation.splits import Scheme, Splitter, TooLittleData
from soil_pipeline.home import Home
from soil_pipeline.storage import fingerprint
from soil_pipeline.tracking import Run, Tracker
from soil_pipeline.workflow.model import scoreboard
from soil_pipeline.workflow.model.folds import Result, metric_name
from soil_pipeline.workflow.model.mlflow_runs import data_params, data_title, run_of
from soil_pipeline.workflow.model.tracked_training import train_and_log
from soil_pipeline.workflow.record.trace_store import present_traces
from soil_pipeline.workflow.stored import FOLDS

log = logging.getLogger(__name__)

METRICS_COLUMNS = ["scheme", "fold", "model", "origin", "n", "r2", "rmse"]


class Outcome(NamedTuple):
    """What became of a fold: it has a run in MLflow, or a reason why it was skipped."""

    result: Result
    run_id: str = ""
    skipped: str = ""


def fold_names(home: Home, scheme: Scheme) -> list[str]:
    return Splitter(present_traces(home).traces, home.settings.model).folds(scheme)


def planned_folds(home: Home, schemes: Iterable[Scheme], settings: ModelSettings) -> list[Result]:
    """Where each fold of the present traces belongs."""
    stored = present_traces(home)
    splitter = Splitter(stored.traces, settings)
    return [Result.of(home, stored, scheme, fold, settings) for scheme in schemes for fold in splitter.folds(scheme)]


def too_small(home: Home, results: Iterable[Result]) -> dict[Result, str]:
    """The folds that cannot be trained or scored, each with the reason."""
    splitter, reasons = cache(lambda settings: Splitter(present_traces(home).traces, settings)), {}
    for result in results:
        try:
            if not result.folder.exists():
                result.split(splitter(result.settings))
        except TooLittleData as reason:
            reasons[result] = str(reason)
    return reasons


def run_folds(home: Home, tracker: Tracker, scheme: Scheme, folds: Sequence[str]) -> Iterator[Outcome]:
    """Each fold as it ends. Those that are not stored are trained, and each is logged under the scheme's parent run."""
    stored, settings = present_traces(home), home.settings.model
    require_channels(stored.traces, settings.input_mode)
    results = [Result.of(home, stored, scheme, fold, settings) for fold in folds]
    skipped, done = too_small(home, results), list[Result]()
    for result, reason in skipped.items():
        log.info("Skipped %s fold '%s': %s.", scheme, result.fold, reason)
        yield Outcome(result, skipped=reason)
    try:
        if wanted := [result for result in results if result not in skipped]:
            for result, run_id in _under_parent(home, tracker, scheme, wanted):
                done.append(result)
                yield Outcome(result, run_id)
    finally:
        if not home.trial:
            scoreboard.post(home, [*skipped, *done], set(done))
            write_table(metrics_table(home), home.reports / "metrics.csv")


def _under_parent(home: Home, tracker: Tracker, scheme: Scheme, folds: list[Result]) -> Iterator[tuple[Result, str]]:
    stored, settings = present_traces(home), home.settings.model
    parent = Run(
        f"{scheme} cross-validation: " + ", ".join(filter(None, [home.trial, data_title(home)])),
        fingerprint(stored.fingerprint, scheme, settings, FOLDS.version),
        stored.sources,
        asdict(settings) | {"scheme": scheme} | data_params(home),
        tags={"trial": home.trial} if home.trial else {},
    )
    with tracker.resume(parent, has_work=not all(result.folder.exists() for result in folds)) as opened:
        runs = {each: run_of(home, each, f"{scheme} {each.fold} {home.trial}".strip(), opened.id) for each in folds}
        yield from train_and_log(home, tracker, runs)
        tracker.add_metrics(opened.id, summary_metrics(scheme_metrics(home, scheme)))
        opened.finish(parent)


def stored_folds(home: Home, schemes: Iterable[Scheme] = get_args(Scheme)) -> list[Result]:
    """The finished folds of the present traces and settings."""
    return [result for result in planned_folds(home, schemes, home.settings.model) if result.exists]


def scheme_metrics(home: Home, scheme: Scheme) -> pd.DataFrame:
    """The scores of one scheme's `stored_folds`."""
    table = scoreboard.scores_of(home, stored_folds(home, [scheme]))[METRICS_COLUMNS]
    return table.assign(trial=home.trial) if home.trial else table


def shown_folds(home: Home) -> list[Result]:
    """The folds behind `metrics_table`."""
    planned = planned_folds(home, get_args(Scheme), home.settings.model)
    return [result for result in scoreboard.behind(home, planned) if result.exists]


def metrics_table(home: Home) -> pd.DataFrame:
    """Each fold's latest scores, as in reports/metrics.csv."""
    planned = planned_folds(home, get_args(Scheme), home.settings.model)
    return scoreboard.shown(scoreboard.latest(home, planned), METRICS_COLUMNS)


def summarize(metrics: pd.DataFrame) -> pd.DataFrame:
    """One row for each scheme and model."""
    return metrics.groupby(["scheme", "model", "origin"], sort=False, as_index=False).agg(
        folds=("fold", "size"),
        median_r2=("r2", "median"),
        mean_r2=("r2", "mean"),
        worst_r2=("r2", "min"),
        mean_rmse=("rmse", "mean"),
    )


def summary_metrics(metrics: pd.DataFrame) -> dict[str, float]:
    summary = summarize(metrics).set_index("model").select_dtypes("number").stack()
    return {metric_name(model, metric): value for (model, metric), value in summary.items()}
