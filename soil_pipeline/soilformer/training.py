"""Trains an ensemble of networks. Each member is checked on sites of its own that it never sees."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from threading import Event
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from soil_pipeline.device import best_device
from soil_pipeline.optimizer import Optimizer, one_cycle
from soil_pipeline.soilformer.inference import Estimates, estimate, shared_cores
from soil_pipeline.soilformer.masking import Exercise, draw_rows, exercises, lots
from soil_pipeline.soilformer.neighbours import Pool
from soil_pipeline.soilformer.network import Network, Shape
from soil_pipeline.soilformer.samples import PLACE_LIKE, Samples, Slots, spread_within_sites

HELD_OUT_SHARE = 0.125
FEWEST_SITES = 4  # With fewer, rows are held out in place of sites.
CHECK_ROWS = 4000
CHECK_HIDDEN = 0.15
TOKENS_PER_STEP = 2000
ROWS_PER_STEP = (16, 256)
FEWEST_STEPS_PER_PASS = 12  # Keeps a small table from being learned by heart.
WEIGHT_DECAY = 0.05


@dataclass(frozen=True)
class Recipe:
    shape: Shape
    learning_rate: float
    steps: int
    members: int = 1
    seed: int = 0


class Member(NamedTuple):
    network: Network
    losses: list[float]
    check: Estimates  # For cells hidden at its held-out sites.
    truth: np.ndarray
    sites: np.ndarray


def train(samples: Samples, slots: Slots, recipe: Recipe) -> list[Member]:
    """The members, trained side by side on one core each, or on the GPU."""
    device, within = best_device(), spread_within_sites(samples)
    shape = replace(recipe.shape, neighbours=min(recipe.shape.neighbours, _neighbours_at_hand(samples.sites)))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        networks = [
            Network(shape, torch.tensor(slots.classes), torch.tensor(within), samples.photos.shape[1]).to(device)
            for _ in range(recipe.members)
        ]
    stop = Event()  # Lets an interrupt end the members' threads.

    def fit(number: int, held_out: np.ndarray) -> Member:
        rng = torch.Generator(device).manual_seed(1000 * recipe.seed + number)
        seen, unseen = (Pool(samples[rows], slots.classes > 0, within, device) for rows in (~held_out, held_out))
        losses = []
        for loss in _descend(networks[number], seen, slots, recipe, rng):
            if stop.is_set():
                break
            losses.append(loss)
            progress.update()
        return Member(networks[number], losses, *_check(networks[number], unseen, slots, rng))

    with (
        tqdm(total=recipe.members * recipe.steps, desc="SoilFormer", disable=None, leave=False) as progress,
        shared_cores(recipe.members, networks[0]) as executor,
    ):
        try:
            return list(executor.map(fit, range(recipe.members), held_out_rows(samples.sites, recipe)))
        finally:
            stop.set()


def held_out_rows(sites: np.ndarray, recipe: Recipe) -> list[np.ndarray]:
    """For each member, a mask of whole sites. No site is held out twice while others have not been."""
    units = sites if len(np.unique(sites)) >= FEWEST_SITES else np.arange(len(sites))
    shuffled = np.random.default_rng(recipe.seed).permutation(np.unique(units))
    each = math.ceil(HELD_OUT_SHARE * len(shuffled))
    return [np.isin(units, np.roll(shuffled, -member * each)[:each]) for member in range(recipe.members)]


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


def _check(
    network: Network, pool: Pool, slots: Slots, rng: torch.Generator
) -> tuple[Estimates, np.ndarray, np.ndarray]:
    """Estimates of hidden cells, made once with neighbours and once without; their true values; their sites."""
    rows = draw_rows(pool, CHECK_ROWS, rng)
    values = pool.values[rows]
    hidden = (lots(rng, *values.shape)[:, slots.family] < CHECK_HIDDEN) & values.isfinite()
    visible = values.masked_fill(hidden, torch.nan)
    check = Estimates.join(
        [part for alone in (False, True) for part in estimate([network], pool, rows, visible, hidden, alone)]
    )
    return check, values.cpu().numpy()[check.row, check.slot], pool.sites[rows].cpu().numpy()[check.row]
