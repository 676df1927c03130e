"""Trains the members of an ensemble, each on rows of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from threading import Event
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from soil_pipeline.device import best_device
from soil_pipeline.optimizer import Optimizer, one_cycle
from soil_pipeline.soilformer.gaussian_process import Process, fit_processes
from soil_pipeline.soilformer.inference import shared_cores
from soil_pipeline.soilformer.masking import Exercise, exercises
from soil_pipeline.soilformer.neighbours import Pool
from soil_pipeline.soilformer.network import Network, Shape
from soil_pipeline.soilformer.samples import PLACE_LIKE, Samples, Slots, spread_within_sites

TOKENS_PER_STEP = 2000
ROWS_PER_STEP = (16, 256)
FEWEST_STEPS_PER_PASS = 12  # Keeps a small table from being learned by heart.
WEIGHT_DECAY = 0.05
PROCESS_STEPS = 80
Item = TypeVar("Item")


@dataclass(frozen=True)
class Recipe:
    shape: Shape
    learning_rate: float
    steps: int
    seed: int = 0


class Lesson(NamedTuple):
    """What one member learns from."""

    samples: Samples
    slots: Slots


class Trained(NamedTuple):
    network: Network
    processes: list[Process]
    losses: list[float]


def train(lessons: Sequence[Lesson], recipe: Recipe) -> list[Trained]:
    """The members, trained side by side on one core each, or on the GPU."""
    at_hand = min(_neighbours_at_hand(lesson.samples.sites) for lesson in lessons)
    shape, device = replace(recipe.shape, neighbours=min(recipe.shape.neighbours, at_hand)), best_device()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        networks = [
            Network(
                shape, torch.tensor(slots.classes), torch.tensor(spread_within_sites(samples)), samples.photos.shape[1]
            )
            for samples, slots in lessons
        ]
    stop = Event()  # Lets an interrupt end the members' threads.

    def until_stopped(work: Iterator[Item]) -> Iterator[Item]:
        return takewhile(lambda _: not stop.is_set(), work)

    def fit(number: int) -> Trained:
        (samples, slots), network, seed = lessons[number], networks[number].to(device), 1000 * recipe.seed + number
        pool, losses = Pool(samples, slots.classes > 0, network.within.cpu().numpy(), device), []
        for loss in until_stopped(_descend(network, pool, slots, recipe, torch.Generator(device).manual_seed(seed))):
            losses.append(loss)
            progress.update()
        processes = fit_processes(samples, slots, min(recipe.steps, PROCESS_STEPS), np.random.default_rng(seed))
        return Trained(network, list(until_stopped(processes)), losses)

    with (
        tqdm(total=len(lessons) * recipe.steps, desc="SoilFormer", disable=None, leave=False) as progress,
        shared_cores(len(lessons), networks[0]) as executor,
    ):
        try:
            return list(executor.map(fit, range(len(lessons))))
        finally:
            stop.set()


def _neighbours_at_hand(sites: np.ndarray) -> int:
    """How many neighbours a tenth of the rows have. A network must not be shown more than it could practise on."""
    return int(np.quantile(np.bincount(sites)[sites], 0.9)) - 1


def _descend(network: Network, pool: Pool, slots: Slots, recipe: Recipe, rng: torch.Generator) -> Iterator[float]:
    """Takes the recipe's steps, and yields the loss of each."""
    tokens_per_row = float(pool.values.isfinite().sum()) / len(pool)
    rows = int(np.clip(min(TOKENS_PER_STEP / tokens_per_row, len(pool) / FEWEST_STEPS_PER_PASS), *ROWS_PER_STEP))
    batches = exercises(pool, slots, rows, network.shape.neighbours, rng)
    loss_of = Loss(slots, pool.values, network.within)
    layers = [module for module in network.modules() if isinstance(module, torch.nn.Linear)]
    optimizer = Optimizer(
        network, {layer.weight: (layer.out_features, layer.in_features) for layer in layers}, WEIGHT_DECAY
    )
    rates = pool.values.new_tensor(one_cycle(recipe.learning_rate, recipe.steps))
    for rate, exercise in zip(rates[:, None], batches, strict=False):
        loss = loss_of(network, exercise)
        optimizer.step(loss, rate)
        yield loss.item()


class Loss:
    """Pinball loss for numbers, whose median then minimizes absolute error, and cross-entropy for classes."""

    def __init__(self, slots: Slots, values: Tensor, within: Tensor) -> None:
        self.centre, self.spread = (values.new_tensor(array) for array in (slots.centre, slots.spread))
        self.levels, self.level_weights = values.new_tensor([0.05, 0.5, 0.95]), values.new_tensor([0.7, 2, 0.7])
        self.is_class = torch.as_tensor(slots.classes > 0, device=values.device)
        # Rare slots count for more, and those that a site's other rows give away for less.
        weights = values.isfinite().float().mean(dim=0).clamp(min=0.02) ** -0.5 * (within / PLACE_LIKE).clamp(0.2, 1)
        typical = self._stretch(values[:: 1 + len(values) // 5000], slice(None)).nanmean(dim=0).nan_to_num(1)
        self.weights = torch.where(self.is_class, 0.2 * weights, weights / typical)

    def __call__(self, network: Network, exercise: Exercise) -> Tensor:
        answer, asked = network(exercise.question), exercise.question.asked
        truth, slots = exercise.truth[asked], asked.nonzero()[:, 1]
        is_class, errors = self.is_class[slots], truth[:, None] - answer.quantiles
        pinball = torch.maximum(self.levels * errors, (self.levels - 1) * errors) @ self.level_weights
        numbers = pinball * self._stretch(answer.quantiles[:, 1].detach().clamp(-3, 3), slots) * self.weights[slots]
        classes = functional.cross_entropy(answer.logits, truth[is_class].long(), reduction="none")
        return (numbers[~is_class].sum() + classes @ self.weights[slots[is_class]]) / len(slots)

    def _stretch(self, values: Tensor, slots: Tensor | slice) -> Tensor:
        """Errors are judged in the column's own unit, so those of large values weigh more. The root steadies it."""
        return torch.cosh(values * self.spread[slots] + self.centre[slots]).sqrt()
