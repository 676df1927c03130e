"""Asks trained networks for values."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from soil_pipeline.soilformer.neighbours import Pool
from soil_pipeline.soilformer.network import Network, Question

CELLS_AT_ONCE = 12_000  # Few enough for a batch to stay in the processor's cache.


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


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@torch.inference_mode()
def estimate(
    networks: Sequence[Network], pool: Pool, rows: Tensor, visible: Tensor, asked: Tensor, alone: bool = False
) -> Iterator[Estimates]:
    """The networks' mean answer, batch by batch, for ascending `rows` of the pool."""
    found = pool.nearest(rows, visible, 0 if alone else networks[0].shape.neighbours)
    wanting = asked.any(dim=1).nonzero()[:, 0]
    for batch in wanting.split(max(CELLS_AT_ONCE // asked.shape[1], 16)) if len(wanting) else ():
        question = Question(visible[batch], asked[batch], pool.gather(found[batch]), pool.photos[rows[batch]])
        answers = [network(question) for network in networks]
        cell_rows, slots = question.asked.nonzero().T
        low, value, high = torch.stack([answer.quantiles for answer in answers]).mean(dim=0).T
        best = torch.stack([answer.logits.softmax(dim=1) for answer in answers]).mean(dim=0).max(dim=1)
        is_class, probability = networks[0].classes[slots] > 0, torch.full_like(value, torch.nan)
        value[is_class], probability[is_class] = best.indices.float(), best.values
        cells = (batch[cell_rows], slots, low, value, high, probability, answers[0].supported)
        yield Estimates(*(array.cpu().numpy() for array in cells))
