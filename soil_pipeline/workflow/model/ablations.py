"""Ablations: the model beside variants that differ from it in one setting, on the same folds."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from soil_pipeline.channels import DRIVER_SETS, drivers_of
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.export import write_table
from soil_pipeline.home import Home
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.model import scoreboard
from soil_pipeline.workflow.model.folds import Result
from soil_pipeline.workflow.model.mlflow_runs import run_of
from soil_pipeline.workflow.model.tracked_training import train_and_log
from soil_pipeline.workflow.model.validation import planned_folds, too_small
from soil_pipeline.workflow.record.trace_store import present_traces

COLUMNS = ["variant", "seed", "scheme", "fold", "origin", "n", "r2", "rmse", "network_r2", "network_rmse"]
AS_SET = "as set"


class Variant(NamedTuple):
    name: str
    seed: int
    results: list[Result]

    @property
    def label(self) -> str:
        return f"{self.name}, seed {self.seed}"


def run_ablations(home: Home, tracker: Tracker) -> pd.DataFrame:
    """Trains what is not stored, logs each fold, and writes reports/ablations.csv."""
    variants, seeds = list(_seeded_variants(home)), home.settings.experiments.seeds
    runs = {}
    for variant in variants:
        skipped = too_small(home, variant.results)  # The scheme's own asset gives the reasons.
        name = variant.label if seeds > 1 else variant.name
        for result in (result for result in variant.results if result not in skipped):
            runs[result] = run_of(home, result, f"ablation: {name}, {result.scheme} {result.fold}")
    done = {result for result, _ in train_and_log(home, tracker, runs)}
    for variant in variants:
        scoreboard.post(home, variant.results, done, variant.label)
    table = ablation_table(home)
    write_table(table, home.reports / "ablations.csv")
    return table


def ablation_table(home: Home) -> pd.DataFrame:
    tables = [
        scoreboard.latest(home, variant.results, variant.label).assign(variant=variant.name, seed=variant.seed)
        for variant in _seeded_variants(home)
    ]
    if not tables:
        return pd.DataFrame(columns=COLUMNS)
    # On measured flux the calibration can hide what a setting does to the network, so that is scored alone too.
    scores = pd.concat(tables).set_index(["variant", "seed", "scheme", "fold"])
    alone = scores.loc[scores["model"] == "network", ["r2", "rmse"]].add_prefix("network_")
    return scoreboard.shown(scores[scores["model"] == "lstm"].join(alone).reset_index(), COLUMNS)


def ablation_results(home: Home) -> list[Result]:
    """Where each fold of the present traces and settings belongs, and the folds that the table shows meanwhile."""
    return [
        result
        for variant in _seeded_variants(home)
        for result in (*variant.results, *scoreboard.behind(home, variant.results, variant.label))
    ]


def _seeded_variants(home: Home) -> Iterator[Variant]:
    plan = home.settings.experiments
    for name, settings in _variants(home).items():
        for seed in range(settings.seed, settings.seed + plan.seeds):
            yield Variant(name, seed, planned_folds(home, plan.schemes, replace(settings, seed=seed)))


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
