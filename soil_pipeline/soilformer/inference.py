"""Asks trained networks for values."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from soil_pipeline.soilformer.neighbours import Pool
from soil_pipeline.soilformer.network import Network, Question

CELLS_AT_ONCE = 4000  # Few enough for a batch to stay in the processor's cache.
NARROW = 128


class Estimates(NamedTuple):
    """One entry for each asked cell."""

    row: np.ndarray
    slot: np.ndarray
    low: np.ndarray
    value: np.ndarray  # A standardized number or a class's index.
    high: np.ndarray
    probability: np.ndarray  # Of the class; NaN for a number.
    supported: np.ndarray  # Whether a neighbour has the value.

    @classmethod
    def join(cls, parts: Sequence["Estimates"]) -> "Estimates":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, cells: np.ndarray) -> "Estimates":
        return Estimates(*(array[cells] for array in self))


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


def estimate(
    networks: Sequence[Network], pool: Pool, rows: Tensor, visible: Tensor, asked: Tensor, alone: bool = False
) -> Iterator[Estimates]:
    """The networks' mean answer, batch by batch, for ascending `rows` of the pool."""

    def answer(batch: Tensor) -> Estimates:
        question = Question(visible[batch], asked[batch], pool.gather(found[batch]), pool.photos[rows[batch]])
        return _mean_answer(networks, question, batch)

    counts, order = asked.sum(dim=1).sort(stable=True)  # Like rows together need less padding.
    batches = [batch for batch in order[counts > 0].split(max(CELLS_AT_ONCE // asked.shape[1], 16)) if len(batch)]
    with shared_cores(len(batches), networks[0]) as executor:
        found = executor.submit(pool.nearest, rows, visible, 0 if alone else networks[0].shape.neighbours).result()
        yield from executor.map(answer, batches)


@torch.inference_mode()
def _mean_answer(networks: Sequence[Network], question: Question, batch: Tensor) -> Estimates:
    answers = [network(question) for network in networks]
    rows, slots = question.asked.nonzero().T
    low, value, high = torch.stack([answer.quantiles for answer in answers]).mean(dim=0).T
    best = torch.stack([answer.logits.softmax(dim=1) for answer in answers]).mean(dim=0).max(dim=1)
    is_class, probability = networks[0].classes[slots] > 0, torch.full_like(value, torch.nan)
    value[is_class], probability[is_class] = best.indices.float(), best.values
    cells = (batch[rows], slots, low, value, high, probability, answers[0].supported)
    return Estimates(*(array.cpu().numpy() for array in cells))
