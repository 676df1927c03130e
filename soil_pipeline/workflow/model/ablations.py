"""Ablations: the model beside variants that differ from it in one setting, on the same folds."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, cast

import pandas as pd

from soil_pipeline.channels import DRIVER_SETS, drivers_of
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.export import write_table
from soil_pipeline.flux.validation.splits import Scheme, Splitter, TooLittleData
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model.folds import Result, train_results
from soil_pipeline.workflow.record.trace_store import present_traces

COLUMNS = ["variant", "seed", "scheme", "fold", "origin", "n", "r2", "rmse"]
AS_SET = "as set"


class Trial(NamedTuple):
    variant: str
    settings: ModelSettings
    splitter: Splitter
    results: list[Result]


def run_ablations(home: Home, tracker: Tracker) -> pd.DataFrame:
    """Trains what is not stored, logs each fold, and writes reports/ablations.csv."""
    stored = present_traces(home)
    for variant, settings, splitter, results in _trials(home):
        splits = []
        for result in (result for result in results if not result.exists):
            with suppress(TooLittleData):  # The scheme's own asset gives the reason.
                splits.append(splitter.split(cast(Scheme, result.scheme), result.fold))
        if splits:
            list(train_results(home, stored, splits, settings))
        for result in (result for result in results if result.exists):
            tracker.log(result.as_run(f"ablation: {variant}, {result.scheme} {result.fold}", stored))
    table = ablation_table(home)
    write_table(table, home.reports / "ablations.csv")
    return table


def ablation_table(home: Home) -> pd.DataFrame:
    origin = present_traces(home).traces.origin
    rows = [
        (trial.variant, trial.settings.seed, result.scheme, result.fold, origin, *result.scores["lstm"])
        for trial in _trials(home)
        for result in trial.results
        if result.exists
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def ablation_results(home: Home) -> list[Result]:
    """Where each fold of the present traces and settings belongs."""
    return [result for trial in _trials(home) for result in trial.results]


def _trials(home: Home) -> Iterator[Trial]:
    stored, plan = present_traces(home), home.settings.experiments
    for variant, settings in _variants(home).items():
        for seed in range(settings.seed, settings.seed + plan.seeds):
            seeded = replace(settings, seed=seed)
            splitter = Splitter(stored.traces, seeded)
            folds = [(scheme, fold) for scheme in plan.schemes for fold in splitter.folds(scheme)]
            yield Trial(variant, seeded, splitter, [Result.of(home, stored, *fold, seeded) for fold in folds])


def _variants(home: Home) -> dict[str, ModelSettings]:
    model, channels = home.settings.model, set(present_traces(home).traces.channels)
    variants: dict[str, ModelSettings] = {}
    for name in home.settings.experiments.ablations:
        if name == "input_mode":
            modes = [mode for mode in DRIVER_SETS if mode != model.input_mode and set(drivers_of(mode)) <= channels]
            variants |= {f"{mode} mode": replace(model, input_mode=mode) for mode in modes}
        else:
            changed: dict[str, Any] = {name: not getattr(model, name)}
            variants[f"{'with' if changed[name] else 'no'} {name.replace('_', ' ')}"] = replace(model, **changed)
    return {AS_SET: model} | variants if variants else {}
