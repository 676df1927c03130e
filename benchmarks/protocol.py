"""The article's protocol: 300 simulated traces of 2,016 half-hour steps. Needs only torch and NumPy."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.reference import Reference
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.config.simulation import SimulationSettings
from soil_pipeline.device import best_device
from soil_pipeline.flux.fitting import lay_out
from soil_pipeline.flux.inference import infer
from soil_pipeline.flux.network.layers import FluxNetwork, Weights, stack_weights
from soil_pipeline.flux.network.passes import train_in_passes
from soil_pipeline.flux.network.training import Task, Watcher
from soil_pipeline.flux.validation.metrics import Score, mean_score, site_scores
from soil_pipeline.flux.validation.splits import Split
from soil_pipeline.simulation.demo_sites import demo_sites
from soil_pipeline.simulation.twin import generated_weather, simulate
from soil_pipeline.traces.traceset import TraceSet

SETTINGS = ModelSettings(input_mode="era5-extended")
# The network was tuned on the traces of seed 1. The benchmarks use seed 0, as the demo does.
SIMULATION = SimulationSettings(deployments_per_year=5)


class Mark(NamedTuple):
    """Validation R² at some moment of a training run."""

    seconds: float
    r2: float


def protocol_traces(seed: int = 0) -> TraceSet:
    settings = replace(SIMULATION, seed=seed)
    return simulate(generated_weather(demo_sites(), settings, step_minutes=30), settings)


def hardware() -> str:
    return torch.cuda.get_device_name() if torch.cuda.is_available() else f"{torch.get_num_threads()} CPU threads"


def scored(traces: TraceSet, flux: np.ndarray, steps: np.ndarray) -> Score:
    return mean_score(list(site_scores(traces, flux, steps).values()))


def scored_on(traces: TraceSet, steps: np.ndarray, flux_at_steps: np.ndarray) -> Score:
    flux = np.full(len(steps), np.nan, np.float32)
    flux[steps] = flux_at_steps
    return scored(traces, flux, steps)


class Ours:
    """Our networks alone on the protocol's traces, from the features on."""

    def __init__(self, traces: TraceSet, settings: ModelSettings) -> None:
        self.traces, self.settings = traces, settings
        _, self.examples, self.shape = lay_out(traces, settings)

    def fit(self, splits: Sequence[Split], watch: Watcher | None = None) -> list[Weights]:
        """An ensemble for each split."""
        members = range(self.settings.members)
        tasks = [
            Task(split.train, split.validation, 1000 * self.settings.seed + m) for split in splits for m in members
        ]
        weights = [
            trained.weights for _, trained in train_in_passes(self.examples, tasks, self.shape, self.settings, watch)
        ]
        return [stack_weights(weights[first : first + len(members)]) for first in range(0, len(tasks), len(members))]

    def outputs(self, weights: Weights, steps: np.ndarray) -> dict[str, np.ndarray]:
        return infer(FluxNetwork.of(self.shape, weights), self.examples, only=steps)

    def score(self, weights: Weights, steps: np.ndarray) -> Score:
        return scored(self.traces, self.outputs(weights, steps)["flux"], steps)


def our_marks(traces: TraceSet, split: Split) -> list[Mark]:
    """One network's progress under the default settings. The clock starts before the features are made."""
    started, seen = time.perf_counter(), []
    ours = Ours(traces, replace(SETTINGS, members=1))
    ours.fit([split], lambda network, _: seen.append((time.perf_counter() - started, network.weights(0))))
    return [Mark(seconds, ours.score(weights, split.validation).r2) for seconds, weights in seen]


def reference_marks(traces: TraceSet, split: Split, patience: int) -> Iterator[Mark]:
    for seconds, flux in list(Reference(traces, split, best_device()).epochs(patience)):
        yield Mark(seconds, scored_on(traces, split.validation, flux).r2)


def race(name: str, theirs: Sequence[Mark], ours: Sequence[Mark]) -> str:
    """How much sooner we reach the best validation R² of the peer's whole run."""
    best = max(theirs, key=lambda mark: mark.r2)
    peer = (
        f"{name} reached its best validation R², {best.r2:.4f}, after {best.seconds:.1f} s of {theirs[-1].seconds:.1f}."
    )
    end = f"We ended at {ours[-1].r2:.4f} after {ours[-1].seconds:.2f} s."
    if not (ahead := [mark for mark in ours if mark.r2 >= best.r2]):
        return f"{peer} We never reached it. {end}"
    return (
        f"{peer} We passed it after {ahead[0].seconds:.2f} s: {best.seconds / ahead[0].seconds:.1f} times sooner. {end}"
    )
