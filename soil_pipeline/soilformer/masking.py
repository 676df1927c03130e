"""Turns samples into exercises, by hiding known values in the ways that real tables lack them."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from soil_pipeline.soilformer.neighbours import Pool
from soil_pipeline.soilformer.network import Question
from soil_pipeline.soilformer.samples import Slots

# Shares of the exercises.
COPIED = 0.15  # The row takes on the gaps of another.
SPARSE = 0.1  # Nearly everything may be hidden.
WHOLE_SITE = 0.15  # What is hidden was measured nowhere at the site.
ALONE = 0.1  # The row has no neighbour.
WHOLE_FAMILY = 0.7  # Values that follow from one another are hidden together.

HIDDEN = (0.1, 0.4)  # The range of a row's share of hidden cells.
NEIGHBOUR_GAPS = 0.1
SITE_SHIFT = 0.15
PLACE_SHIFT = 0.5
SITE_BALANCE = 0.5  # A site is drawn in proportion to its rows to this power.


class Exercise(NamedTuple):
    question: Question
    truth: Tensor  # [row, slot]


def exercises(
    pool: Pool, slots: Slots, within: Tensor, rows: int, neighbours: int, rng: torch.Generator
) -> Iterator[Exercise]:
    """Batches of `rows` rows, without end."""
    device = pool.values.device

    def chance(*shape: int) -> Tensor:
        return torch.rand(shape, generator=rng, device=device)

    features, families = (torch.as_tensor(codes, device=device) for codes in (slots.feature, slots.family))
    is_number, width = torch.as_tensor(slots.classes == 0, device=device), len(features)
    shift_sizes = is_number * (SITE_SHIFT + PLACE_SHIFT * (1 - within / 0.3).clamp(min=0))
    count = 32 * rows  # Neighbours are cheaper to find for many batches at once.
    while True:
        drawn = draw_rows(pool, count, rng)
        values, kind = pool.values[drawn], chance(count, 1)
        rate = torch.where(
            kind < SPARSE, chance(count, 1).sqrt(), HIDDEN[0] + (HIDDEN[1] - HIDDEN[0]) * chance(count, 1)
        )
        lots = chance(count, width)
        hidden = torch.where(chance(count, 1) < WHOLE_FAMILY, lots[:, families], lots[:, features]) < rate
        copied = kind > 1 - COPIED
        hidden |= copied & values[torch.randperm(count, generator=rng, device=device)].isnan()
        visible = values.masked_fill(hidden, torch.nan)
        found = pool.nearest(drawn, visible, neighbours).masked_fill(chance(count, 1) < ALONE, -1)
        everywhere = hidden & (chance(count, 1) < WHOLE_SITE)
        for batch in torch.randperm(count, generator=rng, device=device).split(rows):
            gaps = everywhere[batch, None] | (chance(rows, neighbours, width) < NEIGHBOUR_GAPS)
            # Moving a row and its neighbours together keeps the network from learning the sites by heart.
            shift = shift_sizes * torch.randn((rows, width), generator=rng, device=device)
            shift = shift * ~hidden[batch]
            question = Question(
                visible[batch] + shift,
                hidden[batch] & values[batch].isfinite(),
                pool.gather(found[batch]).masked_fill_(gaps, torch.nan) + shift[:, None],
                pool.photos[drawn[batch]] * (chance(rows, 1) > ALONE),
            )
            if question.asked.any():
                yield Exercise(question, values[batch] + shift)


def draw_rows(pool: Pool, count: int, rng: torch.Generator) -> Tensor:
    """Ascending positions in the pool, drawn so that a few large sites do not drown the others."""
    odds = pool.site_sizes.float() ** (SITE_BALANCE - 1)
    return torch.multinomial(odds, count, replacement=True, generator=rng).sort().values
