"""Turns samples into exercises, by hiding known values in the ways that real tables lack them."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from soil_pipeline.soilformer.neighbours import Pool
from soil_pipeline.soilformer.network import Question
from soil_pipeline.soilformer.samples import Slots

# Shares of the exercises, by pattern. In the rest, single cells are hidden and the neighbours keep theirs.
WHOLE_SITE = 0.4  # What is hidden was measured nowhere at the site.
ALONE = 0.25  # The row has no neighbour.

# Shares of the exercises, in any pattern.
COPIED = 0.15  # The row also takes on the gaps of another.
SPARSE = 0.1  # Nearly everything may be hidden.
WHOLE_FAMILY = 0.7  # Values that follow from one another are hidden together.
WHOLE_ANALYSIS = 0.35  # A part of the above, in which all that one analysis gives is hidden together.
NO_PHOTO = 0.15

FEWEST_HIDDEN, MOST_HIDDEN = 0.1, 0.4  # Shares of a row's cells.
NEIGHBOUR_GAPS = 0.1
# A row and its neighbours are shifted together by noise of so many standard deviations, so that the network cannot
# know a site by its exact place or values and recite the rest.
PLACE_NOISE, LABORATORY_NOISE = 0.3, 0.1
SITE_BALANCE = 0.5  # A site is drawn in proportion to its rows to this power.
BATCHES_AT_ONCE = 32  # Neighbours are cheaper to find for many rows together.


class Exercise(NamedTuple):
    question: Question
    truth: Tensor  # [row, slot]


def exercises(pool: Pool, slots: Slots, rows: int, neighbours: int, rng: torch.Generator) -> Iterator[Exercise]:
    """Batches of `rows` rows, without end."""
    count = BATCHES_AT_ONCE * rows
    noise = PLACE_NOISE * (slots.of_place & (slots.classes == 0)) + LABORATORY_NOISE * slots.laboratory
    while True:
        drawn = _draw_rows(pool, count, rng)
        values, pattern = pool.values[drawn], _lots(rng, count, 1)
        hidden = _hide(values, slots, rng)
        visible, asked = values.masked_fill(hidden, torch.nan), hidden & values.isfinite()
        found = pool.nearest(drawn, visible, neighbours).masked_fill(pattern < ALONE, -1)
        everywhere = hidden & (pattern > 1 - WHOLE_SITE)
        shifts = torch.randn(values.shape, generator=rng, device=rng.device) * values.new_tensor(noise)
        visible, values = visible + shifts, values + shifts
        for batch in torch.randperm(count, generator=rng, device=rng.device).split(rows):
            gaps = everywhere[batch, None] | (_lots(rng, rows, neighbours, values.shape[1]) < NEIGHBOUR_GAPS)
            others = pool.gather(found[batch]).masked_fill_(gaps, torch.nan) + shifts[batch, None]
            photos = pool.photos[drawn[batch]] * (_lots(rng, rows, 1) > NO_PHOTO)
            if asked[batch].any():
                yield Exercise(Question(visible[batch], asked[batch], others, photos), values[batch])


def _draw_rows(pool: Pool, count: int, rng: torch.Generator) -> Tensor:
    """Ascending positions in the pool, drawn so that a few large sites do not drown the others."""
    odds = pool.site_sizes.float() ** (SITE_BALANCE - 1)
    return torch.multinomial(odds, count, replacement=True, generator=rng).sort().values


def _lots(rng: torch.Generator, *shape: int) -> Tensor:
    """Random numbers from 0 to 1."""
    return torch.rand(shape, generator=rng, device=rng.device)


def _hide(values: Tensor, slots: Slots, rng: torch.Generator) -> Tensor:
    kind, severity, together = _lots(rng, 3, len(values), 1)
    share = torch.where(kind < SPARSE, severity.sqrt(), FEWEST_HIDDEN + (MOST_HIDDEN - FEWEST_HIDDEN) * severity)
    drawn = _lots(rng, *values.shape)
    shared = torch.where(together < WHOLE_ANALYSIS, drawn[:, slots.analysis], drawn[:, slots.family])
    hidden = torch.where(together < WHOLE_FAMILY, shared, drawn[:, slots.feature]) < share
    others_gaps = values[torch.randperm(len(values), generator=rng, device=rng.device)].isnan()
    return hidden | (others_gaps & (kind > 1 - COPIED))
