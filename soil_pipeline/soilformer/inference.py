"""Asks a trained network for values."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from soil_pipeline.soilformer.neighbours import Pool
from soil_pipeline.soilformer.network import Network, Question
from soil_pipeline.soilformer.samples import Samples

CELLS_AT_ONCE = 4000  # Few enough for a batch to stay in the processor's cache.
NARROW = 128
# What a cell's neighbours offer: there are none, one has the value, or all lack it.
SITUATIONS = ALONE, SUPPORTED, UNSUPPORTED = range(3)


class Estimates(NamedTuple):
    """NaN for what was not asked."""

    quantiles: np.ndarray  # [5%, 50% or 95%, row, slot] of the numbers, standardized.
    chances: np.ndarray  # [row, class]: the classes of all slots, side by side.
    situations: np.ndarray  # [row, slot]


@contextmanager
def shared_cores(jobs: int, network: Network) -> Iterator[ThreadPoolExecutor]:
    """Threads that share torch's cores. A narrow network gains nothing from splitting each operation as well."""
    cores = torch.get_num_threads()
    workers = max(min(cores, jobs), 1) if network.within.is_cpu else 1
    each = cores // workers if network.shape.width > NARROW else 1
    try:
        with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(each,)) as executor:
            yield executor
    finally:
        torch.set_num_threads(cores)


@torch.inference_mode()
def estimate(network: Network, samples: Samples, asked: np.ndarray) -> Estimates:
    """The answers for the [row, slot] cells that are asked, which must be blank."""
    classes, device = network.classes.cpu().numpy(), network.within.device
    estimates = Estimates(
        np.full((3, *asked.shape), np.nan, np.float32),
        np.full((len(asked), classes.sum()), np.nan, np.float32),
        np.full(asked.shape, ALONE, np.int8),
    )
    if not asked.any():
        return estimates
    pool = Pool(samples, classes > 0, network.within.cpu().numpy(), device)
    rows = torch.as_tensor(np.flatnonzero(asked[pool.order].any(axis=1)), device=device)
    visible, wanted = pool.values[rows], torch.as_tensor(asked[pool.order], device=device)[rows]
    found = pool.nearest(rows, visible, network.shape.neighbours)
    # Rows with like counts of tokens need less padding.
    order = (wanted.sum(dim=1) * asked.shape[1] + visible.isfinite().sum(dim=1)).argsort(stable=True)
    for batch in order.split(max(CELLS_AT_ONCE // asked.shape[1], 16)):
        question = Question(visible[batch], wanted[batch], _gather(pool, found[batch]), pool.photos[rows[batch]])
        answer = network(question)
        within_batch, slots = question.asked.nonzero().T.cpu().numpy()
        cell_rows, is_class = pool.order[rows[batch].cpu().numpy()][within_batch], classes[slots] > 0
        estimates.quantiles[:, cell_rows[~is_class], slots[~is_class]] = answer.quantiles.cpu().numpy()[~is_class].T
        cells, options = np.nonzero(np.arange(answer.logits.shape[1]) < classes[slots[is_class], None])
        places = cell_rows[is_class][cells], (classes.cumsum() - classes)[slots[is_class]][cells] + options
        estimates.chances[places] = answer.logits.softmax(dim=1).cpu().numpy()[cells, options]
        has_neighbours = (found[batch] >= 0).any(dim=1).cpu().numpy()[within_batch]
        estimates.situations[cell_rows, slots] = np.select(
            [answer.supported.cpu().numpy(), has_neighbours], [SUPPORTED, UNSUPPORTED], ALONE
        )
    return estimates


def _gather(pool: Pool, found: Tensor) -> Tensor:
    """The neighbours' values, less the places that no row of the batch fills."""
    return pool.gather(found[:, (found >= 0).any(dim=0)])


def likeliest(chances: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[row, slot] the likeliest class and its probability. NaN for a number, and for what was not asked."""
    index, probability = np.full((2, len(chances), len(classes)), np.nan)
    for slot, end in zip(np.flatnonzero(classes), classes.cumsum()[classes > 0], strict=True):
        own = chances[:, end - classes[slot] : end]
        probability[:, slot] = own.max(axis=1)
        index[:, slot] = np.where(np.isnan(probability[:, slot]), np.nan, own.argmax(axis=1))
    return index, probability
