"""Runs and stores a home's transfer test."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from soil_pipeline.forecast.history import History
from soil_pipeline.forecast.skill import Verdict, verdicts
from soil_pipeline.home import Home
from soil_pipeline.storage import keep_if_whole
from soil_pipeline.traces.store import read_traces
from soil_pipeline.tracking import Run, Tracker
from soil_pipeline.workflow.forecast.downscaling import build_forecast_traces, forecast_store
from soil_pipeline.workflow.forecast.files import forecast_paths, forecast_sources, source_of
from soil_pipeline.workflow.model.folds import Result
from soil_pipeline.workflow.model.hardware import trainer_for
from soil_pipeline.workflow.model.validation import stored_folds
from soil_pipeline.workflow.record.trace_store import present_record, present_traces
from soil_pipeline.workflow.stored import TRANSFERS, get_or_build

_ABOUT, _SCORES, _WEEKS = "about.json", "scores.csv", "lead_weeks.csv"


@dataclass(frozen=True)
class StoredTransfer:
    folder: Path
    source: str  # `forecast` or `stand-in`.
    origin: str
    skipped: str = ""  # Why there are no scores.

    @property
    def scores(self) -> pd.DataFrame:
        return pd.read_csv(self.folder / _SCORES, converters={"fold": str})

    @property
    def weeks(self) -> pd.DataFrame:
        return pd.read_csv(self.folder / _WEEKS)

    @property
    def verdicts(self) -> list[Verdict]:
        return [] if self.skipped else verdicts(self.scores)


def transfer_folder(home: Home) -> Path:
    folds = [result.folder.name for result in _loso_folds(home)]
    return TRANSFERS.folder(home, forecast_store(home).parent.name, folds, home.settings.forecast)


def stored_transfer(home: Home) -> StoredTransfer | None:
    """The test of the present forecasts and folds, if it has been run."""
    if not forecast_paths(home) or not keep_if_whole(folder := transfer_folder(home)):
        return None
    return StoredTransfer(folder, **json.loads((folder / _ABOUT).read_text()))


def build_transfer(home: Home) -> StoredTransfer | None:
    """Runs the test on the finished LOSO folds, unless it is stored. With no forecast there is none."""

    def write(draft: Path) -> None:
        about = {"source": source_of(home), "origin": present_traces(home).traces.origin}
        (draft / _ABOUT).write_text(json.dumps(about | {"skipped": _score_into(draft, home)}))

    if forecast_paths(home):
        get_or_build(transfer_folder(home), write)
    return stored_transfer(home)


def log_transfer(home: Home, tracker: Tracker, transfer: StoredTransfer) -> str:
    """Logs every score that the report shows, and returns the run's id."""
    metrics = {
        f"{verdict.stage}_{name}": value
        for verdict in transfer.verdicts
        for name, value in verdict._asdict().items()
        if name.endswith("_r2")
    } | {
        f"{stage}_{arm}_rmse": value
        for (stage, arm), value in transfer.scores.groupby(["stage", "arm"])["rmse"].median().items()
    }
    weeks = transfer.weeks.set_index(["variable", "week"]).stack().dropna()
    run = Run(
        f"transfer test ({transfer.source})",
        transfer.folder.name,
        [*forecast_sources(home), *present_traces(home).sources],
        params=asdict(home.settings.forecast) | {"source": transfer.source, "origin": transfer.origin},
        metrics=metrics,
        curves={
            f"{variable}_{score}_by_week": list(values.droplevel([0, 2]).items())
            for (variable, score), values in weeks.groupby(level=[0, 2])
        },
        tags={verdict.stage: verdict.result for verdict in transfer.verdicts},
        files=[transfer.folder / _SCORES, transfer.folder / _WEEKS],
        builds_on=" ".join(f"folds/{result.folder.name}" for result in _loso_folds(home)[:200]),
    )
    return tracker.log(run)


def _loso_folds(home: Home) -> list[Result]:
    return [result for result in stored_folds(home) if result.scheme == "loso"]


def _score_into(folder: Path, home: Home) -> str:
    """Writes the scores, or says why there are none."""
    from soil_pipeline.forecast.transfer import run_transfer, scorable

    if not (folds := _loso_folds(home)):
        return "no leave-one-site-out fold has been trained on the present traces"
    history = History(present_record(home))
    traces = scorable(read_traces(build_forecast_traces(home)), history, home.settings.model.input_mode)
    if not (models := {fold.fold: fold.model for fold in folds if fold.fold in traces.about["group"]}):
        return "no forecast covers a flux reading of a held-out site. Add forecasts of past dates"
    transfer = run_transfer(models, traces, history, home.settings.forecast, trainer_for(home))
    transfer.scores.to_csv(folder / _SCORES, index=False)
    transfer.weeks.to_csv(folder / _WEEKS, index=False)
    return ""
