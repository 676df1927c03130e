"""Plans which chunk of which trace each lane of a batch reads at each step.

A lane reads a *piece* of a trace chunk by chunk, and the network's state is carried between the chunks.
So gradients span one chunk, and memory spans the piece.
"""

import heapq
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from soil_pipeline.flux.network.features import Examples

WARM_UP_STEPS = 192
LONGEST_PIECE = 2688
CREWS = 8  # Sets of lanes that take turns, so that neighbouring steps learn from different traces.
ANONYMOUS_SHARE = 0.5  # Pieces shown without their site, which trains the path for unknown sites.


class Column(IntEnum):
    """The last axis of a plan, which is [step, lane, column]. A chunk of length 0 is padding."""

    START = 0
    LENGTH = 1
    WARM_UP = 2  # How many of the chunk's first steps have their labels masked.
    CONTINUES = 3  # 0 where the lane's state is reset.
    TRACE = 4
    EMBEDDED = 5


class Pieces(NamedTuple):
    """Ranges of steps. Those before `scored` only warm the state up."""

    start: np.ndarray
    scored: np.ndarray
    stop: np.ndarray

    def take(self, chosen: np.ndarray) -> "Pieces":
        return Pieces(*(column[chosen] for column in self))


def whole_traces(examples: Examples) -> Pieces:
    return Pieces(examples.bounds[:-1], examples.bounds[:-1], examples.bounds[1:])


def pieces_of(examples: Examples, allowed: np.ndarray, labelled: np.ndarray) -> Pieces:
    """Pieces that score every allowed, labelled step and no step that is not allowed."""
    steps = np.flatnonzero(allowed & labelled)
    if not len(steps):
        return Pieces(steps, steps, steps)
    edges = np.union1d(examples.bounds, np.flatnonzero(allowed[1:] != allowed[:-1]) + 1)
    breaks = np.union1d(np.searchsorted(steps, edges), np.flatnonzero(np.diff(steps) > WARM_UP_STEPS) + 1)
    cuts = [np.arange(first, stop, LONGEST_PIECE) for first, stop in zip(breaks[:-1], breaks[1:], strict=True)]
    firsts = np.concatenate(cuts)
    scored, stop = steps[firsts], steps[np.append(firsts[1:], len(steps)) - 1] + 1
    trace = examples.trace_of(scored)
    # A young biosensor's state depends on all its past, so its pieces start at the deployment.
    young = examples.deployed[trace] & (scored - examples.bounds[trace] < LONGEST_PIECE)
    start = np.where(young, examples.bounds[trace], np.maximum(examples.bounds[trace], scored - WARM_UP_STEPS))
    return Pieces(start, scored, stop)


def training_plan(
    examples: Examples, pieces: Pieces, shape: tuple[int, int, int], rng: np.random.Generator
) -> np.ndarray:
    """A shuffled plan of `shape` (steps, lanes, chunk) in which each site gets equal time."""
    steps, lanes, chunk = shape
    turns, chunks = -(-steps // CREWS), _chunk_counts(pieces, chunk)
    sites = examples.site[examples.trace_of(pieces.start)]
    share = 1 / np.bincount(sites, weights=chunks)[sites]
    repeats = share * chunks.sum() / (share * chunks).sum()
    order, planned = [], 0
    while planned < turns * CREWS * lanes:
        epoch = np.repeat(np.arange(len(chunks)), (repeats + rng.random(len(chunks))).astype(int))
        order.append(rng.permutation(epoch))
        planned += chunks[epoch].sum()
    drawn = np.concatenate(order)
    rows, piece = _chunks(examples, pieces.take(drawn), chunk)
    rows[(rng.random(len(drawn)) < ANONYMOUS_SHARE)[piece], Column.EMBEDDED] = -1
    # Dealing the chunks lane by lane starts the lanes at different ages.
    dealt = rows[: turns * CREWS * lanes].reshape(CREWS, lanes, turns, -1)
    return dealt.transpose(2, 0, 1, 3).reshape(turns * CREWS, lanes, -1)[:steps]


def reading_plan(examples: Examples, pieces: Pieces, lanes: int, chunk: int) -> np.ndarray:
    """A plan that reads each piece once, from its start, in as few steps as the lanes allow."""
    counts = _chunk_counts(pieces, chunk)
    first_step, lane_of = np.zeros((2, len(counts)), int)
    free = [(0, lane) for lane in range(lanes)]
    for number in np.argsort(-counts, kind="stable"):
        first_step[number], lane_of[number] = free[0]
        heapq.heapreplace(free, (free[0][0] + counts[number], free[0][1]))
    rows, piece = _chunks(examples, pieces, chunk)
    plan = np.zeros((max(free)[0], lanes, len(Column)), np.int64)
    plan[first_step[piece] + _positions(counts), lane_of[piece]] = rows
    return plan


def stack_plans(plans: Sequence[np.ndarray]) -> np.ndarray:
    """The models' plans as [step, model, lane, column], the shorter ones padded."""
    stacked = np.zeros((max(map(len, plans)), len(plans), *plans[0].shape[1:]), np.int64)
    for model, plan in enumerate(plans):
        stacked[: len(plan), model] = plan
    return stacked


def _chunk_counts(pieces: Pieces, chunk: int) -> np.ndarray:
    return -((pieces.start - pieces.stop) // chunk)


def _positions(counts: np.ndarray) -> np.ndarray:
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def _chunks(examples: Examples, pieces: Pieces, chunk: int) -> tuple[np.ndarray, np.ndarray]:
    """The pieces' chunks in order, as rows of a plan, and the piece that each belongs to."""
    counts = _chunk_counts(pieces, chunk)
    piece, position = np.repeat(np.arange(len(counts)), counts), _positions(counts)
    start = pieces.start[piece] + position * chunk
    trace = examples.trace_of(pieces.start)[piece]
    rows = np.zeros((len(piece), len(Column)), np.int64)
    rows[:, Column.START] = start
    rows[:, Column.LENGTH] = np.minimum(pieces.stop[piece] - start, chunk)
    rows[:, Column.WARM_UP] = pieces.scored[piece] - start
    rows[:, Column.CONTINUES] = position > 0
    rows[:, Column.TRACE] = trace
    rows[:, Column.EMBEDDED] = examples.embedded[trace]
    return rows, piece
