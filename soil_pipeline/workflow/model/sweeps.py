"""Sweeps: every combination of a grid of model settings, on the same folds, under one parent run in MLflow."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from soil_pipeline.config.model import ModelSettings
from soil_pipeline.errors import SoilError
from soil_pipeline.export import write_table
from soil_pipeline.flux.network.features import require_channels
from soil_pipeline.flux.validation.splits import Scheme, Splitter
from soil_pipeline.home import Home
from soil_pipeline.storage import fingerprint
from soil_pipeline.tracking import Run, Tracker
from soil_pipeline.workflow.model import scoreboard
from soil_pipeline.workflow.model.folds import Result
from soil_pipeline.workflow.model.mlflow_runs import data_params, data_title, run_of
from soil_pipeline.workflow.model.tracked_training import train_and_log
from soil_pipeline.workflow.model.validation import planned_folds, too_small
from soil_pipeline.workflow.record.trace_store import present_traces

MOST_COMBINATIONS = 1000

Grid = Mapping[str, Sequence[Any]]


def combinations(home: Home, grid: Grid) -> list[ModelSettings]:
    if not grid or not all(grid.values()):
        raise SoilError("A sweep needs a setting and its values, such as model.width=32,64.")
    if (count := np.prod([float(len(values)) for values in grid.values()])) > MOST_COMBINATIONS:
        raise SoilError(f"The grid has {count:,.0f} combinations, and a sweep takes {MOST_COMBINATIONS:,} at most.")
    trials = (home.trying(dict(zip(grid, values, strict=True))) for values in product(*grid.values()))
    return list(dict.fromkeys(trial.settings.model for trial in trials))


def run_sweep(home: Home, tracker: Tracker, grid: Grid, scheme: Scheme) -> tuple[pd.DataFrame, str]:
    """Trains what is not stored. Returns the `sweep_table`, and the id of the parent run."""
    stored, folds = present_traces(home), _folds(home, grid, scheme)
    results = [result for own in folds.values() for result in own]
    fixed = {name: value for name, value in asdict(home.settings.model).items() if name not in grid}
    parent = Run(
        f"sweep of {', '.join(grid)}: {data_title(home)}",
        fingerprint("sweep", [result.folder.name for result in results]),
        stored.sources,
        fixed | {name: list(values) for name, values in grid.items()} | {"scheme": scheme} | data_params(home),
    )
    with tracker.resume(parent, has_work=False) as opened, tempfile.TemporaryDirectory() as scratch:
        runs = {}
        for result in results:
            name = _label(asdict(result.settings), grid) + ("" if scheme == "random" else f", {scheme} {result.fold}")
            child = run_of(home, result, name, opened.id)
            runs[result] = replace(child, fingerprint=fingerprint(parent.fingerprint, child.fingerprint))
        list(train_and_log(home, tracker, runs))
        table = sweep_table(home, grid, scheme)
        write_table(table, path := Path(scratch) / "sweep.csv")
        scores = table.loc[table["best"], ["validation_loss", "r2", "rmse", "curve_r2", "curve_rmse"]].mean()
        opened.finish(replace(parent, metrics=scores.to_dict(), tags={"best": best_of(table, grid)}, files=[path]))
    tracker.rename(opened.id, parent.name, f"sweep, best {best_of(table, grid)}: {data_title(home)}")
    return table, opened.id


def sweep_table(home: Home, grid: Grid, scheme: Scheme) -> pd.DataFrame:
    """A row for each combination, with means over its folds, and the best first.

    The best has the least loss on the validation readings, averaged over any seeds. So the test readings choose
    nothing, and the best's `r2` and `rmse` owe nothing to its having been chosen.
    """
    rows = []
    for settings, results in _folds(home, grid, scheme).items():
        scores = scoreboard.scores_of(home, results).groupby("model")[["r2", "rmse"]].mean().reindex(["lstm", "curve"])
        least_losses = [min(loss for *_, loss in member) for result in results for member in result.curves]
        rows.append([*(getattr(settings, name) for name in grid), len(results), np.mean(least_losses), *scores.stack()])
    table = pd.DataFrame(rows, columns=[*grid, "folds", "validation_loss", "r2", "rmse", "curve_r2", "curve_rmse"])
    if table["validation_loss"].isna().all():
        raise SoilError(f"{home.root} has too few readings to set any aside for validation, so no setting is best.")
    labels = [_label(row, [name for name in grid if name != "seed"]) for row in table.to_dict("records")]
    loss = table["validation_loss"].groupby(labels).transform("mean")
    table = table.assign(best=loss == loss.min(), scheme=scheme, origin=present_traces(home).traces.origin)
    return table.loc[loss.sort_values(kind="stable").index].reset_index(drop=True)


def best_of(table: pd.DataFrame, grid: Grid) -> str:
    """Like `learning_rate=0.01 width=32`."""
    return _label(table.to_dict("records")[0], [name for name in grid if name != "seed"] or grid)


def _folds(home: Home, grid: Grid, scheme: Scheme) -> dict[ModelSettings, list[Result]]:
    traces, folds = present_traces(home).traces, {}
    for settings in combinations(home, grid):
        require_channels(traces, settings.input_mode)
        planned = planned_folds(home, [scheme], settings)
        skipped = too_small(home, planned)
        folds[settings] = [result for result in planned if result not in skipped]
        if not folds[settings]:
            reason = Splitter(traces, settings).why_no_fold(scheme)
            raise SoilError(f"{home.root} has too little data for {scheme}: {reason}.")
    return folds


def _label(values: Mapping[Any, Any], names: Iterable[str]) -> str:
    return " ".join(f"{name}={values[name]}" for name in sorted(names))
