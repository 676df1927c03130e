"""The attention LSTM.

Every tensor has a leading model axis, and no operation mixes along it. So one network object is a single
model, an ensemble, or twenty folds in training, each with its own weights and scaler.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from soil_pipeline.flux.network.features import HEADS
from soil_pipeline.flux.network.recurrence import lstm_layer
from soil_pipeline.flux.network.shape import Shape, Weights

EMBEDDING = 4
ATTENDED = 15
HEAD_WIDTH = 32
SCORE_BOUND = 4.0


class Outputs(NamedTuple):
    """Each is [model, step, lane]."""

    log_flux: Tensor
    colonization_logit: Tensor
    mbc: Tensor  # Standardized, like `soc`.
    soc: Tensor
    log_sigma: Tensor
    attention: Tensor  # A step's weight, before it is divided by the sum over a window.


class State(NamedTuple):
    """What a chunk hands to the next. Each is [model, ..., lane, feature], and zero at a trace's start."""

    hidden: Tensor
    cell: Tensor
    attended: Tensor


class Linear(nn.Module):
    def __init__(self, models: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(models, inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(models, 1, outputs))

    def forward(self, values: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, values.flatten(1, -2), self.weight).unflatten(1, values.shape[1:-1])

    def randomize(self, model: int, generator: torch.Generator, gain: float = 1) -> None:
        bound = gain / self.weight.shape[1] ** 0.5
        self.weight.data[model].uniform_(-bound, bound, generator=generator)


class LstmLayer(nn.Module):
    def __init__(self, models: int, inputs: int, width: int) -> None:
        super().__init__()
        self.input_weight = nn.Parameter(torch.zeros(models, 4 * width, inputs))
        self.hidden_weight = nn.Parameter(torch.zeros(models, 4 * width, width))
        self.bias = nn.Parameter(torch.zeros(models, 4 * width))

    def forward(self, inputs: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        return lstm_layer(inputs, self.input_weight, self.hidden_weight, self.bias, hidden, cell)

    def randomize(self, model: int, generator: torch.Generator) -> None:
        """Gives the units memories from one step to hundreds (Tallec and Ollivier 2018, arXiv:1804.11188)."""
        for weight in (self.input_weight, self.hidden_weight):
            bound = weight.shape[-1] ** -0.5
            weight.data[model].uniform_(-bound, bound, generator=generator)
        input_gate, forget_gate, _, _ = self.bias.data[model].chunk(4)
        forget_gate.copy_(torch.linspace(-2, 6, len(forget_gate)))
        input_gate.copy_(-forget_gate)


class PastAttention(nn.Module):
    """A softmax over the last `window` steps, each of which scores its own importance."""

    def __init__(self, models: int, width: int, window: int) -> None:
        super().__init__()
        self.window = window
        self.score_and_value = Linear(models, width, 1 + ATTENDED)

    def forward(self, hidden: Tensor, past: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The attended values, each step's weight, and the `past` of the next chunk."""
        score, value = self.score_and_value(hidden).split([1, ATTENDED], dim=-1)
        weight = torch.exp(SCORE_BOUND * torch.tanh(score / SCORE_BOUND))
        terms = torch.cat([past, torch.cat([weight, weight * value], dim=-1)], dim=1)
        steps = hidden.shape[1]
        band = hidden.new_ones(steps, terms.shape[1]).triu().tril(self.window - 1)
        sums = torch.bmm(band.expand(len(terms), -1, -1), terms.flatten(2)).unflatten(2, terms.shape[2:])
        total, weighted = sums.split([1, ATTENDED], dim=-1)
        return weighted / total, weight.squeeze(-1), terms[:, steps:]


class Scaler(nn.Module):
    """Standardizes. A column that was constant or absent in training has gain 0, and so is ignored."""

    mean: Tensor
    gain: Tensor

    def __init__(self, models: int, columns: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(models, 1, 1, columns))
        self.register_buffer("gain", torch.zeros(models, 1, 1, columns))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) * self.gain

    def fit(self, model: int, sample: Tensor) -> None:
        values = sample.double()
        mean = values.nanmean(0)
        spread = (values - mean).square().nanmean(0).sqrt()
        self.mean[model] = mean.nan_to_num()
        self.gain[model] = torch.where(spread > 1e-6, 1 / spread, 0)


class FluxNetwork(nn.Module):
    trained_sites: Tensor
    trained_heads: Tensor

    def __init__(self, shape: Shape, models: int) -> None:
        super().__init__()
        self.shape, self.models = shape, models
        context = 2 * shape.statics + EMBEDDING + 1
        self.input_scaler = Scaler(models, shape.inputs)
        self.static_scaler = Scaler(models, 2 * shape.statics)
        self.label_scaler = Scaler(models, len(HEADS))
        # One entry more than there are sites: the last, which -1 points at, is the unknown site's.
        self.register_buffer("trained_sites", torch.zeros(models, shape.sites + 1))
        self.register_buffer("trained_heads", torch.zeros(models, len(HEADS)))
        self.embedding = nn.Parameter(torch.zeros(models, shape.sites + 1, EMBEDDING))
        sizes = [shape.inputs + context] + [shape.width] * (shape.depth - 1)
        self.layers = nn.ModuleList(LstmLayer(models, size, shape.width) for size in sizes)
        self.attention = PastAttention(models, shape.width, shape.attention_steps) if shape.attention_steps else None
        self.trunk = Linear(models, shape.width + (ATTENDED if self.attention else 0), HEAD_WIDTH)
        self.heads = Linear(models, HEAD_WIDTH, len(HEADS))
        self.scale_shift = Linear(models, context, 2 * len(HEADS))
        self.variance = Linear(models, HEAD_WIDTH, 1)
        self.context_variance = Linear(models, context, 1)

    def forward(self, inputs: Tensor, statics: Tensor, site: Tensor, state: State) -> tuple[Outputs, State]:
        """Takes `inputs` [model, step, lane, input], `statics` [model, lane, static], `site` [model, lane]."""
        context = self._context(statics, site)
        scaled = self.input_scaler(inputs).nan_to_num().clamp(-8, 8)
        values = torch.cat([scaled, context.expand(-1, inputs.shape[1], -1, -1)], dim=-1)
        hidden, cells = [], []
        for number, layer in enumerate(self.layers):
            values, cell = layer(values, state.hidden[:, number], state.cell[:, number])
            hidden.append(values.detach()[:, -1])
            cells.append(cell.detach())
        weight, past = values.new_zeros(values.shape[:-1]), state.attended
        if self.attention:
            attended, weight, past = self.attention(values, past)
            values = torch.cat([values, attended], dim=-1)
        features = functional.silu(self.trunk(values))
        scale, shift = self.scale_shift(context).chunk(2, dim=-1)
        log_flux, colonization, mbc, soc = torch.addcmul(shift, self.heads(features), 1 + scale).unbind(-1)
        # Detached, so that a well-fitted step's small variance does not drown the other steps' gradients.
        log_sigma = self.variance(features.detach()) + self.context_variance(context.detach())
        outputs = Outputs(log_flux + self.typical_flux.log(), colonization, mbc, soc, log_sigma.squeeze(-1), weight)
        return outputs, State(torch.stack(hidden, dim=1), torch.stack(cells, dim=1), past.detach())

    def _context(self, statics: Tensor, site: Tensor) -> Tensor:
        scaled = self.static_scaler(with_missing_flags(statics)[:, None])
        rows = site.remainder(self.shape.sites + 1)
        trained = self.trained_sites.gather(1, rows)[..., None]
        embedding = self.embedding.gather(1, rows[..., None].expand(-1, -1, EMBEDDING)) * trained
        return torch.cat([scaled.nan_to_num().clamp(-4, 4), embedding[:, None], trained[:, None]], -1)

    @property
    def typical_flux(self) -> Tensor:
        """The mean flux of each model's training data, as [model, 1, 1]."""
        return self.label_scaler.mean[..., 0].clamp(min=1e-3)

    def hidden_matrices(self) -> dict[Tensor, tuple[int, int]]:
        """The weights that feed hidden units, each with the shape of the matrices that it holds: one a gate."""
        gated = [weight for layer in self.layers for weight in layer.parameters() if weight.ndim == 3]
        shapes: dict[Tensor, tuple[int, int]] = {weight: (self.shape.width, weight.shape[2]) for weight in gated}
        return {**shapes, self.trunk.weight: (self.trunk.weight.shape[1], HEAD_WIDTH)}

    def zero_state(self, lanes: int) -> State:
        zeros = self.embedding.new_zeros
        return State(
            zeros(self.models, self.shape.depth, lanes, self.shape.width),
            zeros(self.models, self.shape.depth, lanes, self.shape.width),
            zeros(self.models, max(self.shape.attention_steps - 1, 0), lanes, 1 + ATTENDED),
        )

    def randomize(self, model: int, seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)
        for module in self.modules():
            if isinstance(module, LstmLayer):
                module.randomize(model, generator)
        self.trunk.randomize(model, generator, gain=2)
        self.heads.randomize(model, generator)
        self.heads.bias.data[model, 0, HEADS.index("colonization")] = -2
        if self.attention:
            self.attention.score_and_value.randomize(model, generator)

    def weights(self, model: int) -> Weights:
        """One model's parameters and scaler, with a model axis of length one."""
        return {name: values[model : model + 1].cpu().numpy().copy() for name, values in self.state_dict().items()}

    @classmethod
    def of(cls, shape: Shape, weights: Mapping[str, np.ndarray]) -> "FluxNetwork":
        network = cls(shape, len(weights["embedding"]))
        network.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
        return network


def with_missing_flags(statics: Tensor) -> Tensor:
    """A missing property counts as the training mean, and its flag tells the network so."""
    return torch.cat([statics, statics.isnan()], dim=-1)


def stack_weights(members: Sequence[Weights]) -> Weights:
    return {name: np.concatenate([member[name] for member in members]) for name in members[0]}
