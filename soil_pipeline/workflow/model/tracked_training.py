"""The one way in which a home trains flux models: side by side, each under an MLflow run that shows its progress."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from functools import cache
from typing import TYPE_CHECKING

import pandas as pd

from soil_pipeline.errors import SoilError
from soil_pipeline.flux.network.features import require_channels
from soil_pipeline.flux.validation.splits import Splitter
from soil_pipeline.home import Home
from soil_pipeline.tracking import OpenRun, Run, Tracker
from soil_pipeline.workflow.model.folds import SITE_COLUMNS, Result, store_result
from soil_pipeline.workflow.model.hardware import trainer_for
from soil_pipeline.workflow.model.mlflow_runs import mean_curves, with_outcome
from soil_pipeline.workflow.record.trace_store import present_traces

if TYPE_CHECKING:
    from soil_pipeline.flux.network.training import Check

MOST_MASK_BYTES = 300_000_000  # A split holds three flags for each step, so many folds train in batches.


def train_and_log(home: Home, tracker: Tracker, runs: Mapping[Result, Run]) -> Iterator[tuple[Result, str]]:
    """Each result with its run's id: first those that are stored, and then the others as they finish."""
    due = []
    for result, run in runs.items():
        if result.exists:
            yield result, tracker.log(with_outcome(run, result))
        else:
            due.append(result)
    if due:
        at_once = max(2, MOST_MASK_BYTES // (3 * int(present_traces(home).traces.bounds[-1])))
        for alike in _by_layout(due):
            for first in range(0, len(alike), at_once):
                yield from _train(home, tracker, {result: runs[result] for result in alike[first : first + at_once]})


def _by_layout(results: Sequence[Result]) -> list[list[Result]]:
    """Those whose networks have the same inputs and shape can share a pass."""
    from soil_pipeline.flux.network.training import PER_MODEL

    groups = defaultdict(list)
    for result in results:
        groups[tuple(value for name, value in asdict(result.settings).items() if name not in PER_MODEL)].append(result)
    return list(groups.values())


def _train(home: Home, tracker: Tracker, runs: Mapping[Result, Run]) -> Iterator[tuple[Result, str]]:
    from soil_pipeline.flux.fitting import fit_variants
    from soil_pipeline.flux.validation.evaluation import evaluate

    stored, results = present_traces(home), list(runs)
    require_channels(stored.traces, results[0].settings.input_mode)
    sites = pd.DataFrame(stored.traces.about)[SITE_COLUMNS].groupby("site", as_index=False).last()
    splitter = cache(lambda settings: Splitter(stored.traces, settings))
    variants = [(result.split(splitter(result.settings)), result.settings) for result in results]
    with _Progress(tracker, runs) as progress:
        progress.run_at(0)  # So that a training which cannot even begin leaves a failed run.
        for position, model in fit_variants(stored.traces, variants, trainer_for(home), progress.hear):
            result, (split, _) = results[position], variants[position]
            evaluation = evaluate(model, stored.traces, split)
            store_result(result, replace(model, data_fingerprint=stored.fingerprint), evaluation, sites)
            yield result, progress.finish(position)


class _Progress(ExitStack):
    """Opens each result's run as its training begins, and streams the mean of its members' curves.

    A trainer may report from a thread of its own.
    """

    def __init__(self, tracker: Tracker, runs: Mapping[Result, Run]) -> None:
        super().__init__()
        self.tracker, self.planned = tracker, list(runs.items())
        self.opened: dict[int, OpenRun] = {}
        self.checks: dict[tuple[int, int], list[Check]] = defaultdict(list)  # By position and step.
        self.turn = threading.RLock()

    def run_at(self, position: int) -> OpenRun:
        with self.turn:
            if position not in self.opened:
                self.opened[position] = self.enter_context(self.tracker.open(self.planned[position][1]))
            return self.opened[position]

    def hear(self, position: int, check: "Check") -> None:
        with self.turn, suppress(SoilError):  # Training outlasts a lapse of MLflow, and `finish` logs what is missing.
            opened, (result, _) = self.run_at(position), self.planned[position]
            (members := self.checks[position, check.step]).append(check)
            if len(members) == result.settings.members:
                opened.stream(mean_curves([[member] for member in members]))

    def finish(self, position: int) -> str:
        with self.turn:
            opened, (result, run) = self.run_at(position), self.planned[position]
            opened.finish(with_outcome(run, result))
            return opened.id
