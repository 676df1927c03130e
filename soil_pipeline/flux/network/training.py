"""The training loop, for any number of models in one pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from soil_pipeline.config.model import ModelSettings
from soil_pipeline.flux.network.features import Examples
from soil_pipeline.flux.network.feed import Feed
from soil_pipeline.flux.network.layers import FluxNetwork, stack_weights, with_missing_flags
from soil_pipeline.flux.network.loss import loss_terms, term_weights, total_loss
from soil_pipeline.flux.network.replay import Replayed, tensor_cores
from soil_pipeline.flux.network.schedule import (
    CREWS,
    Column,
    Pieces,
    pieces_of,
    reading_plan,
    stack_plans,
    training_plan,
)
from soil_pipeline.flux.network.shape import Shape, Weights
from soil_pipeline.optimizer import Optimizer, one_cycle

LANES = 16
CHUNK = 64
FEWEST_CHECKS, MOST_CHECKS = 4, 8
STEPS_A_CHECK = 50  # Checks that are any closer cost more than they tell.
WEIGHT_DECAY = 0.01
SCALER_SAMPLE = 10_000
LEVEL_SAMPLE = 50_000
VALIDATION_LANES = 32
VALIDATION_STEPS = 50_000

# Is shown the network at each check, with the share of the training done since the last.
Watcher = Callable[[FluxNetwork, float], object]

# The settings in which the models of one pass may differ. The others decide its inputs or its shape.
PER_MODEL = ("members", "steps", "learning_rate", "colonization_weight", "biomass_weight", "soc_weight", "seed")


class Check(NamedTuple):
    step: int
    train_loss: float
    validation_loss: float


START = Check(0, np.nan, np.nan)

# Is told a task's position with `START` as its training begins, and then with each of its checks.
Listener = Callable[[int, Check], object]


@dataclass(frozen=True)
class Task:
    """One model to train. `train` and `validation` flag the steps whose labels it may see."""

    train: np.ndarray
    validation: np.ndarray
    seed: int
    start_from: Weights | None = None  # For fine-tuning: the scaler is kept too.
    settings: ModelSettings | None = None  # Its own, which may differ from the pass's in `PER_MODEL`.


class Trained(NamedTuple):
    """The weights of the check with the least validation loss, or the last if nothing validates."""

    weights: Weights
    curve: list[Check]


def default_steps(labelled_steps: int, simulated: bool) -> int:
    """Grows with the square root of the data, because neighbouring hours say much the same.

    Simulated flux has no noise to overfit, and repays longer training. Rounding lets most folds of a pass
    end together.
    """
    return 200 * int(np.clip((3 if simulated else 0.5) * labelled_steps**0.5 / 200, 1, 40))


def unheard(position: int, check: Check) -> None:
    """The listener of those who wait for the result."""


def renumbered(listen: Listener, positions: Sequence[int]) -> Listener:
    """The listener of a pass that trains only the tasks at these positions."""
    return lambda model, check: listen(positions[model], check)


@tensor_cores()
def train(
    examples: Examples,
    tasks: Sequence[Task],
    shape: Shape,
    settings: ModelSettings,
    device: torch.device,
    watch: Watcher | None = None,
    listen: Listener = unheard,
) -> list[Trained]:
    """Trains one model for each task."""
    for model in range(len(tasks)):
        listen(model, START)
    labelled = ~np.isnan(examples.labels).all(axis=1)
    courses = [_Course.of(examples, labelled, task, shape, task.settings or settings) for task in tasks]
    network = FluxNetwork.of(shape, stack_weights([course.weights for course in courses])).to(device)
    learner = _Learner(network, Feed(examples, CHUNK, device), courses)
    plan = stack_plans([course.plan for course in courses])
    rates = np.stack([np.pad(course.rates, (0, len(plan) - len(course.rates))) for course in courses], axis=1)
    validation_plan = stack_plans([course.validation_plan for course in courses])
    curves: list[list[Check]] = [[] for _ in courses]
    done = 0
    for stop in sorted({step for course in courses for step in course.checks}):
        learner.learn(plan[done:stop], rates[done:stop])
        due = [stop in course.checks for course in courses]
        for model, losses in enumerate(learner.check(validation_plan, due)):
            if due[model]:
                curves[model].append(Check(stop, *losses))
                listen(model, curves[model][-1])
        if watch:
            watch(network, (stop - done) / len(plan))
        done = stop
    learner.optimizer.flat.copy_(learner.best)
    network.cpu()
    return [Trained(network.weights(model), curve) for model, curve in enumerate(curves)]


class _Course(NamedTuple):
    """All that is decided about a model before it trains. It follows from the model's own task alone."""

    weights: Weights
    levels: np.ndarray
    plan: np.ndarray
    rates: np.ndarray
    validation_plan: np.ndarray
    checks: set[int]
    term_weights: list[float]

    @classmethod
    def of(
        cls, examples: Examples, labelled: np.ndarray, task: Task, shape: Shape, settings: ModelSettings
    ) -> "_Course":
        rng = np.random.default_rng(task.seed)
        rows = np.flatnonzero(task.train & labelled)
        pieces = pieces_of(examples, task.train, labelled)
        steps = settings.steps or default_steps(len(rows), examples.simulated)
        plan = training_plan(examples, pieces, (steps, LANES, CHUNK), rng)
        validation = _thinned(pieces_of(examples, task.validation, labelled), rng)
        count = int(np.clip(steps // STEPS_A_CHECK, FEWEST_CHECKS, MOST_CHECKS))
        checks = {-(-steps * number // count) for number in range(1, count + 1)}
        return cls(
            task.start_from or _first_weights(examples, rows, pieces, shape, task.seed),
            _site_levels(examples, rows[:: 1 + len(rows) // LEVEL_SAMPLE]),
            plan,
            one_cycle(settings.learning_rate, steps),
            reading_plan(examples, validation, VALIDATION_LANES, CHUNK),
            checks,
            term_weights(settings),
        )


def _first_weights(examples: Examples, rows: np.ndarray, pieces: Pieces, shape: Shape, seed: int) -> Weights:
    network = FluxNetwork(shape, 1)
    network.randomize(0, seed)
    inputs = torch.from_numpy(examples.inputs[np.random.default_rng(seed).choice(rows, SCALER_SAMPLE)])
    labels = torch.from_numpy(examples.labels[rows])  # All of them, since a sample would miss a few lab values.
    traces = np.unique(examples.trace_of(pieces.start))
    network.input_scaler.fit(0, inputs)
    network.label_scaler.fit(0, labels)
    network.static_scaler.fit(0, with_missing_flags(torch.from_numpy(examples.statics[traces])))
    network.trained_heads[0] = ~labels.isnan().all(dim=0)
    network.trained_sites[0, examples.embedded[traces]] = 1
    network.trained_sites[0, -1] = 0
    return network.weights(0)


def _site_levels(examples: Examples, rows: np.ndarray) -> np.ndarray:
    """For each trace, its site's mean flux in the training rows; the overall mean where it has none."""
    flux, sites = examples.labels[rows, 0], examples.site
    known = ~np.isnan(flux)
    site = np.repeat(sites, np.diff(np.searchsorted(rows, examples.bounds)))[known]
    sums, counts = (np.bincount(site, weights, sites.max() + 1) for weights in (flux[known], None))
    overall = max(sums.sum() / max(counts.sum(), 1), 1e-3)
    return np.maximum((sums + overall) / (counts + 1), 0.02 * overall)[sites].astype(np.float32)


def _thinned(pieces: Pieces, rng: np.random.Generator) -> Pieces:
    order = rng.permutation(len(pieces.start))
    lengths = (pieces.stop - pieces.start)[order]
    return pieces.take(order[np.cumsum(lengths) - lengths < VALIDATION_STEPS])


class _Learner:
    """The tensors of a pass. Nothing here waits for the device, except `check`."""

    def __init__(self, network: FluxNetwork, feed: Feed, courses: list[_Course]) -> None:
        self.network, self.feed = network, feed
        self.optimizer = Optimizer(network, network.hidden_matrices(), WEIGHT_DECAY, network.models)
        self.levels = torch.from_numpy(np.stack([course.levels for course in courses])).to(feed.device)
        self.term_weights = torch.tensor([course.term_weights for course in courses], device=feed.device)
        self.train_state, self.validation_state = (
            network.zero_state(CREWS * LANES),
            network.zero_state(VALIDATION_LANES),
        )
        self.train_tally, self.validation_tally = torch.zeros(2, 2, len(courses), device=feed.device)
        self.learn_step, self.validation_step = Replayed(self._learn_step), Replayed(self._validation_step)
        self.best = self.optimizer.flat.clone()
        self.least_loss = torch.full((len(courses),), torch.inf, device=feed.device)

    def learn(self, plan: np.ndarray, rates: np.ndarray) -> None:
        device_rates = torch.from_numpy(rates).to(self.feed.device)
        for (entry, rows), rate in zip(self.feed.batches(plan), device_rates, strict=True):
            self.learn_step(entry, rows, rate)

    def check(self, plan: np.ndarray, due: list[bool]) -> list[list[float]]:
        """Each model's training and validation loss. Keeps the weights of the due models that improved."""
        for entry, rows in self.feed.batches(plan):
            self.validation_step(entry, rows)
        losses = torch.stack([sums / counts for sums, counts in (self.train_tally, self.validation_tally)], 1)
        is_due = torch.tensor(due, device=self.feed.device)
        improved = is_due & ~(losses[:, 1] >= self.least_loss)
        self.best = torch.where(improved[:, None], self.optimizer.flat, self.best)
        self.least_loss = torch.where(improved, losses[:, 1], self.least_loss)
        self.train_tally.masked_fill_(is_due, 0)
        self.validation_tally.zero_()
        return losses.tolist()

    def _learn_step(self, entry: Tensor, rows: Tensor, rate: Tensor) -> None:
        outputs, labels = self.feed.run(self.network, entry, rows, self.train_state)
        sums, counts = loss_terms(self.network, outputs, labels, self.levels.gather(1, entry[..., Column.TRACE]))
        self.optimizer.step(total_loss(sums, counts, self.term_weights), rate)
        self.train_tally += torch.stack([sums.detach()[:, 0], counts[:, 0]])

    @torch.no_grad()
    def _validation_step(self, entry: Tensor, rows: Tensor) -> None:
        outputs, labels = self.feed.run(self.network, entry, rows, self.validation_state)
        sums, counts = loss_terms(self.network, outputs, labels, self.levels.gather(1, entry[..., Column.TRACE]))
        self.validation_tally += torch.stack([sums[:, 0], counts[:, 0]])
