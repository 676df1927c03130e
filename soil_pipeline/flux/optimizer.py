"""Muon for the hidden matrices and AdamW for the rest. Each model has its own rate and gradient clipping.

Muon steps along the nearest orthogonal matrix to the momentum (Jordan et al. 2024), which the network's
strongly correlated inputs reward. Its steps are scaled to AdamW's size (Liu et al. 2025), so one rate serves.
"""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from soil_pipeline.flux.network import FluxNetwork

BETAS = (0.9, 0.98)
WEIGHT_DECAY = 0.01
MAX_GRADIENT_NORM = 1.0
WARM_UP_SHARE = 0.05
ADAM_STEP_SIZE = 0.2  # The root mean square of a usual AdamW direction.


def one_cycle(peak: float, steps: int) -> np.ndarray:
    """The rate at each step: a short linear rise, then a linear fall."""
    progress = (np.arange(steps) + 0.5) / steps
    return peak * np.minimum(progress / WARM_UP_SHARE, (1 - progress) / (1 - WARM_UP_SHARE))


def orthogonalized(matrices: Tensor) -> Tensor:
    """Moves the singular values of each of a batch of matrices near 1, by a Newton-Schulz iteration."""
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrices.mT @ matrices
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, matrices, polynomial, beta=3.4445)
    return matrices


class Optimizer:
    """Makes the network's parameters views of one [model, parameter] tensor, and updates that."""

    def __init__(self, network: FluxNetwork) -> None:
        # Matrices of one shape lie side by side, so that they are orthogonalized as one batch.
        shapes = network.hidden_matrices()
        groups = defaultdict(list)
        for parameter in network.parameters():
            groups[shapes.get(parameter)].append(parameter)
        self.parameters = [parameter for group in groups.values() for parameter in group]
        self.groups = {shape: sum(parameter[0].numel() for parameter in group) for shape, group in groups.items()}
        self.flat = torch.cat([parameter.data.flatten(1) for parameter in self.parameters], dim=1)
        views = self.flat.split([parameter[0].numel() for parameter in self.parameters], dim=1)
        for parameter, view in zip(self.parameters, views, strict=True):
            parameter.data = view.view_as(parameter)
        self.momentum = torch.zeros_like(self.flat)
        self.square = self.flat.new_zeros(network.models, self.groups[None])
        self.count = self.flat.new_zeros(())

    def step(self, losses: Tensor, rates: Tensor) -> None:
        """One update, from each model's loss and rate. A model whose rate is 0 stays as it is."""
        gradient = torch.cat([part.flatten(1) for part in torch.autograd.grad(losses.sum(), self.parameters)], dim=1)
        gradient *= (MAX_GRADIENT_NORM / gradient.norm(dim=1, keepdim=True)).clamp(max=1)
        self.count += 1
        self.momentum.lerp_(gradient, 1 - BETAS[0])
        sizes = list(self.groups.values())
        directions = [
            self._muon(own, momentum, shape) if shape else self._adam(own, momentum)
            for shape, own, momentum in zip(
                self.groups, gradient.split(sizes, 1), self.momentum.split(sizes, 1), strict=True
            )
        ]
        self.flat -= rates[:, None] * torch.cat(directions, dim=1).add_(self.flat, alpha=WEIGHT_DECAY)

    def _muon(self, gradient: Tensor, momentum: Tensor, shape: tuple[int, int]) -> Tensor:
        ahead = gradient.lerp(momentum, BETAS[0]).reshape(-1, *shape)
        return orthogonalized(ahead).view_as(gradient) * (ADAM_STEP_SIZE * max(shape) ** 0.5)

    def _adam(self, gradient: Tensor, momentum: Tensor) -> Tensor:
        self.square.lerp_(gradient.square(), 1 - BETAS[1])
        spread = (self.square / (1 - BETAS[1] ** self.count)).sqrt_().add_(1e-8)
        return momentum / (spread * (1 - BETAS[0] ** self.count))
