"""The transformer. Each known value of a sample is a token, and so is each value that is asked for.

Tokens attend to the known ones only, so an answer does not depend on what else is asked.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

KNOTS = 9  # A number is embedded by interpolating between this many vectors, which span ±REACH deviations.
REACH = 3.0
CHANNELS = 7  # The numbers in a token, as `Network._embed` lists them.


@dataclass(frozen=True)
class Shape:
    width: int
    layers: int
    heads: int
    key_heads: int
    head_size: int
    neighbours: int = 12
    pair_width: int = 64


class Question(NamedTuple):
    values: Tensor  # [row, slot], NaN where blank or hidden.
    asked: Tensor  # [row, slot]
    neighbours: Tensor  # [row, neighbour, slot]
    photos: Tensor  # [row, width]


class Answer(NamedTuple):
    """For the asked cells in the order of `asked.nonzero()`."""

    quantiles: Tensor  # [cell, 3]: 5%, 50% and 95%. They mean nothing for a class.
    logits: Tensor  # [cell of a class, class]
    supported: Tensor  # [cell]: whether a neighbour has the value.


class Hints(NamedTuple):
    """What the neighbours say of each [row, slot]."""

    weights: Tensor  # [row, neighbour, slot]
    mean: Tensor
    estimate: Tensor  # The mean after each neighbour is corrected for how it differs from the row.
    scatter: Tensor
    evidence: Tensor  # From 0, where no neighbour has the value, to 1.


class NeighbourReader(nn.Module):
    """Weighs and corrects each neighbour's values, from its differences to the row in all that both have."""

    def __init__(self, slots: int, width: int) -> None:
        super().__init__()
        self.compare = nn.Sequential(
            nn.Linear(3 * slots, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 2 * slots)
        )
        self.sharpness = nn.Parameter(torch.ones(slots))

    def forward(self, question: Question, is_number: Tensor, within: Tensor) -> Hints:
        differences = question.values[:, None] - question.neighbours
        shared, has = differences == differences, question.neighbours == question.neighbours
        differences, theirs = differences.nan_to_num(), question.neighbours.nan_to_num() * is_number
        apart = (differences.abs() / within).sqrt().clamp(max=2)
        pairs = torch.cat([differences * is_number, apart, shared], dim=2)
        scores, shifts = self.compare(pairs).chunk(2, dim=2)
        distance = apart.sum(dim=2, keepdim=True) / shared.sum(dim=2, keepdim=True).clamp(min=1)
        strengths = (3 * scores - 4 * self.sharpness * distance + 2).clamp(-20, 20).exp() * has
        total = strengths.sum(dim=1)
        weights = strengths / (total[:, None] + 1e-12)
        corrected = (theirs + shifts) * is_number
        estimate = (weights * corrected).sum(dim=1)
        scatter = (weights * (corrected - estimate[:, None]).abs()).sum(dim=1)
        evidence = has.any(dim=1) * (0.5 + 0.5 * torch.tanh((total + 1e-12).log() / 6))
        return Hints(weights, (weights * theirs).sum(dim=1), estimate, scatter, evidence)


class Rows:
    """Tokens are kept in one flat list. This lays them out by row, with padding, for attention."""

    def __init__(self, *masks: Tensor) -> None:
        ranks, taken = [], masks[0].new_zeros((len(masks[0]), 1), dtype=torch.long)
        for mask in masks:
            ranks.append(taken + mask.cumsum(dim=1) - 1)
            taken = taken + mask.sum(dim=1, keepdim=True)
        self.count, self.longest = len(taken), int(taken.max())
        starts = self.longest * torch.arange(self.count, device=taken.device)[:, None]
        self.places = torch.cat([(starts + rank)[mask] for rank, mask in zip(ranks, masks, strict=True)])
        self.real = (torch.arange(self.longest, device=taken.device) < taken)[:, None, None]

    def pad(self, tokens: Tensor, head_size: int) -> Tensor:
        padded = tokens.new_zeros(self.count * self.longest, tokens.shape[1]).index_copy_(0, self.places, tokens)
        return padded.view(self.count, self.longest, -1, head_size).transpose(1, 2)

    def flatten(self, padded: Tensor) -> Tensor:
        return padded.transpose(1, 2).reshape(self.count * self.longest, -1).index_select(0, self.places)


class Layer(nn.Module):
    """Pre-norm grouped-query attention, then SwiGLU."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.head_size, inner = shape.head_size, 3 * shape.width // 2
        self.norms = nn.ModuleList(nn.LayerNorm(shape.width) for _ in range(2))
        self.query = nn.Linear(shape.width, shape.heads * shape.head_size, bias=False)
        self.key_value = nn.Linear(shape.width, 2 * shape.key_heads * shape.head_size, bias=False)
        self.mix = nn.Linear(shape.heads * shape.head_size, shape.width, bias=False)
        self.gate, self.up = (nn.Linear(shape.width, inner, bias=False) for _ in range(2))
        self.down = nn.Linear(inner, shape.width, bias=False)

    def forward(self, tokens: Tensor, known: Rows, updated: Rows) -> Tensor:
        """The `known` tokens open the list and the `updated` ones close it. Returns the latter."""
        normed, first = self.norms[0](tokens), len(tokens) - len(updated.places)
        keys, values = known.pad(self.key_value(normed[: len(known.places)]), self.head_size).chunk(2, dim=1)
        queries = updated.pad(self.query(normed[first:]), self.head_size)
        attended = functional.scaled_dot_product_attention(queries, keys, values, known.real, enable_gqa=True)
        tokens = tokens[first:] + self.mix(updated.flatten(attended))
        normed = self.norms[1](tokens)
        return tokens + self.down(functional.silu(self.gate(normed)) * self.up(normed))


class Network(nn.Module):
    classes: Tensor
    within: Tensor

    def __init__(self, shape: Shape, classes: Tensor, within: Tensor, photo_width: int) -> None:
        super().__init__()
        self.shape, slots, width = shape, len(classes), shape.width
        self.register_buffer("classes", classes)
        self.register_buffer("within", within)
        self.reader = NeighbourReader(slots, shape.pair_width)
        self.levels = nn.Parameter(0.1 * torch.randn(int(classes.where(classes > 0, KNOTS).sum()), width))
        self.channels = nn.Parameter(0.3 * torch.randn(slots * CHANNELS, width))
        self.shared_channels = nn.Linear(CHANNELS, width, bias=False)
        self.summary = nn.Sequential(
            nn.Linear(4 * slots + photo_width, 2 * width), nn.SiLU(), nn.Linear(2 * width, width)
        )
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.norm = nn.LayerNorm(width)
        self.shared_head = nn.Linear(width, 4)
        self.number_heads = nn.Parameter(torch.zeros(slots, 4 * width))
        self.class_heads = nn.Parameter(torch.zeros(int(classes.sum()), width))

    def forward(self, question: Question) -> Answer:
        hints = self.reader(question, self.classes == 0, self.within)
        known, asked = question.values.isfinite(), question.asked
        tokens = self._embed(question, hints, known)
        summaries = known.new_ones(len(known), 1)
        keys, everything = Rows(summaries, known), Rows(summaries, known, asked)
        for layer in self.layers[:-1]:
            tokens = layer(tokens, keys, everything)
        return self._decode(self.norm(self.layers[-1](tokens, keys, Rows(asked))), question, hints)

    def _embed(self, question: Question, hints: Hints, known: Tensor) -> Tensor:
        """The tokens: each row's summary, which carries its photo, then the known cells, then the asked ones."""
        values, is_number = question.values.nan_to_num(), self.classes == 0
        numbers = values * is_number
        surprise = (numbers - hints.mean) * (known & (hints.evidence > 0))
        summary = self.summary(torch.cat([numbers, known, surprise, hints.mean, question.photos], dim=1))

        rows, slots = torch.cat([known.nonzero(), question.asked.nonzero()]).T
        cells = [known, ~known, numbers, surprise, hints.estimate, hints.scatter, hints.evidence]
        channels = torch.stack(cells, dim=2)[rows, slots]
        own = slots[:, None] * CHANNELS + torch.arange(CHANNELS, device=slots.device)
        tokens = functional.embedding_bag(own, self.channels, mode="sum", per_sample_weights=channels)

        sizes = self.classes.where(~is_number, KNOTS)
        knots = ((values / REACH + 1) / 2).clamp(0, 1) * (KNOTS - 1)
        level = (knots.where(is_number, values))[rows, slots]
        pair = torch.stack([level.floor(), level.ceil()], dim=1).long() + (sizes.cumsum(0) - sizes)[slots, None]
        shares = torch.stack([1 - level.frac(), level.frac()], dim=1) * known[rows, slots, None]
        tokens = tokens + functional.embedding_bag(pair, self.levels, mode="sum", per_sample_weights=shares)
        return torch.cat([summary, tokens + self.shared_channels(channels) + summary.index_select(0, rows)])

    def _decode(self, states: Tensor, question: Question, hints: Hints) -> Answer:
        rows, slots = question.asked.nonzero().T
        heads = self.number_heads.index_select(0, slots).unflatten(1, (4, -1))
        own, trust, below, above = (self.shared_head(states) + (heads * states[:, None]).sum(dim=2) / 4).T
        supported = hints.evidence[rows, slots] > 0
        trust = torch.sigmoid(trust + 1) * supported
        median = torch.lerp(own, hints.estimate[rows, slots], trust)
        widths = functional.softplus(torch.stack([below, above])) + 1e-3
        quantiles = torch.stack([median - widths[0], median, median + widths[1]], dim=1)

        chosen = self.classes[slots] > 0
        rows, slots = rows[chosen], slots[chosen]
        options = torch.arange(max(int(self.classes.max()), 1), device=slots.device)
        possible = options < self.classes[slots, None]
        index = ((self.classes.cumsum(0) - self.classes)[slots, None] + options) * possible
        logits = (states[chosen] @ self.class_heads.T).gather(1, index) / 2
        theirs = question.neighbours[rows, :, slots].nan_to_num().long()
        votes = torch.zeros_like(logits).scatter_add(1, theirs, hints.weights[rows, :, slots])
        logits = logits + 10 * trust[chosen, None] * votes
        return Answer(quantiles, logits.masked_fill(~possible, -torch.inf), supported)
